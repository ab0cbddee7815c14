#include "ascend/native/resumable.h"

#include <utility>

#include "analysis/effects.h"
#include "ir/traverse.h"
#include "language/ascend/program.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

bool awaits_cores(const Stmt& statement) { return command_of(statement) == Command::AwaitCores; }

class Cutter {
 public:
  Cutter(FunctionRef<Block(const Stmt&)> attempt, Location where) : attempt_(attempt), where_(std::move(where)) {}

  Resumable run(const Block& program) {
    next_piece_ = lasting("piece", DType::Int32);
    start_.push_back(go_to(current_ = new_piece()));
    end_ = new_piece();
    pieces_[end_].push_back(stmt(Jump{Jump::Kind::Break}, where_));
    cut(program, current_, end_);

    Block choices;
    for (int piece = 0; piece < std::ssize(pieces_); ++piece)
      choices.push_back(stmt(If{eq(load(next_piece_), piece), pieces_[piece]}, where_));
    return {start_, stmt(Loop{choices}, where_), eq(load(next_piece_), end_)};
  }

 private:
  struct Exits {
    int on_break = 0;
    int on_continue = 0;
  };

  Element lasting(const std::string& name, DType type) {
    const Buffer buffer = make_buffer(name, Memory::Local, type, {1}, where_);
    start_.push_back(stmt(Allocate{buffer}, where_));
    return {buffer, {0}};
  }

  int new_piece() {
    pieces_.push_back(in_scope_);
    return static_cast<int>(pieces_.size()) - 1;
  }
  Stmt go_to(const Expr& piece) const { return stmt(Store{next_piece_, piece}, where_); }
  void emit(const Stmt& statement) { pieces_[current_].push_back(statement); }

  void cut(const Block& block, int first, int after) {
    const size_t outer = in_scope_.size();
    current_ = first;
    for (const Stmt& statement : block) cut(statement);
    emit(go_to(after));
    in_scope_.resize(outer);
    current_ = after;
  }

  void cut(const Stmt& statement) {
    if (statement->is<Allocate>()) return start_.push_back(statement);
    if (!contains({statement}, awaits_cores) && !analysis::jumps_out({statement})) return keep_whole(statement);
    const int after = new_piece();
    if (const auto* branch = statement->as<If>()) {
      const int taken = new_piece(), not_taken = new_piece();
      emit(go_to(select(branch->condition, taken, not_taken)));
      cut(branch->then_body, taken, after);
      cut(branch->else_body, not_taken, after);
    } else if (const auto* counted = statement->as<For>()) {
      cut_counted(*counted, after);
    } else if (const auto* loop = statement->as<Loop>()) {
      const int body = new_piece();
      emit(go_to(body));
      cut_body(loop->body, body, {after, body});
    } else if (const auto* jump = statement->as<Jump>()) {
      using enum Jump::Kind;
      emit(go_to(jump->kind == Break ? exits_.on_break : jump->kind == Continue ? exits_.on_continue : end_));
    } else {
      emit(go_to(after));
      append(pieces_[after], attempt_(statement));
    }
    current_ = after;
  }

  // Later pieces compute a name's value again, or load it if it came from memory.
  void keep_whole(const Stmt& statement) {
    emit(statement);
    const Var name = result_of(statement);
    if (!name.defined()) return;
    if (const auto* let = statement->as<Let>(); let && !let->value->reads) return in_scope_.push_back(statement);
    const Element kept = lasting(name->name, name->type);
    emit(stmt(Store{kept, name}, statement->where));
    in_scope_.push_back(stmt(Let{name, load(kept)}, statement->where));
  }

  void cut_counted(const For& loop, int after) {
    const Element counter = lasting(loop.var->name, loop.var->type);
    const int step = new_piece();
    const size_t outer = in_scope_.size();
    append(in_scope_, {stmt(Let{loop.var, load(counter)}, where_),
                       stmt(Assume{loop.begin <= loop.var && loop.var < loop.end}, where_)});
    const int body = new_piece();
    const auto round = [&](const Expr& index) {
      return Block{stmt(Store{counter, index}, where_), go_to(select(load(counter) < loop.end, body, after))};
    };
    append(pieces_[current_], round(loop.begin));
    append(pieces_[step], round(load(counter) + 1));
    cut_body(loop.body, body, {after, step});
    in_scope_.resize(outer);
  }

  void cut_body(const Block& body, int first, Exits exits) {
    const Exits outer = std::exchange(exits_, exits);
    cut(body, first, exits.on_continue);
    exits_ = outer;
  }

  FunctionRef<Block(const Stmt&)> attempt_;
  Location where_;
  Block start_;
  Element next_piece_;
  std::vector<Block> pieces_;
  Block in_scope_;  // what a new piece starts with
  int current_ = 0;
  int end_ = 0;
  Exits exits_;
};

}  // namespace

Resumable make_resumable(const Block& program, FunctionRef<Block(const Stmt&)> attempt, const Location& where) {
  return Cutter(attempt, where).run(program);
}

}  // namespace tilewright::ascend
