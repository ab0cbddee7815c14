#include "analysis/agreement.h"

#include "analysis/uniformity.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

class Agreement {
 public:
  Agreement(const Block& body, const Var& thread)
      : thread_(thread), uniformity_(body, thread), opaque_(body, variable("no_thread")) {}

  // `in_tile_loop`: a jump here could make only some threads miss tile operations. Those that return are not missed.
  Block run(const Block& block, int first, bool in_tile_loop) const {
    Block result;
    for (const Stmt& statement : block) {
      const bool holds_tiles = !statement->is<Parallel>() && contains({statement}, is_tile_operation);
      if (!holds_tiles && !(in_tile_loop && jumps_out({statement}))) {
        result.push_back(statement);
        continue;
      }
      const auto agree = [&](const Expr& value) { return agreed(value, first, statement->where, result); };
      const Stmt steered = statement->is<If, For>() ? map_exprs(statement, agree) : statement;
      const auto* scope = statement->as<ThreadScope>();
      const bool may_part = statement->is<For, Loop>() && uniformity_.diverges(statement);
      result.push_back(map_blocks(steered, [&](const Block& body) {
        return run(body, scope ? scope->first : first, in_tile_loop || may_part);
      }));
    }
    return result;
  }

 private:
  Expr agreed(const Expr& value, int first, const Location& where, Block& before) const {
    if (!uniformity_.varies(value) || !opaque_.varies(value)) return value;
    const Element cell{make_buffer("agreed", Memory::Fragment, value->type, {1}, where), {0}};
    const Var common = variable("common", value->type);
    before.push_back(stmt(Allocate{cell.buffer}, where));
    append(before, when(eq(thread_, first), {stmt(Store{cell, value}, where)}, where));
    before.push_back(stmt(Let{common, load(cell)}, where));
    before.push_back(stmt(Assert{eq(common, value), "threads that share a tile operation disagree on this"}, where));
    return common;
  }

  Var thread_;
  Uniformity uniformity_;
  Uniformity opaque_;  // finds what varies for some other reason than the thread's index
};

}  // namespace

Block agree_on_steering(const Block& body, const Var& thread) {
  if (!contains(body, [](const Stmt& s) { return s->is<WarpOp, Call>(); })) return body;
  return Agreement(body, thread).run(body, 0, false);
}

}  // namespace tilewright::analysis
