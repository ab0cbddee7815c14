#include "ir/verify.h"

#include <unordered_set>

#include "ir/print.h"
#include "ir/traverse.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::ir {
namespace {

bool is_index(const Expr& expr) { return expr->type == DType::Int32 || expr->type == DType::Int64; }
bool is_condition(const Expr& expr) { return expr.defined() && expr->type == DType::Bool; }
bool lies_in(const Element& element, Memory memory) { return element.buffer->memory() == memory; }

bool is_legal(const Stmt& statement, Stage stage) {
  switch (stage) {
    case Stage::Tile: return !statement->is<Move, MoveMatrix, Mma, Wgmma, BulkCopy, Distributed, ReleaseStage>();
    case Stage::Mixed: return true;
    default:
      return !is_tile_operation(statement) &&
             !statement->is<ThreadScope, Accumulate, Assume, Distributed, ReleaseStage>();
  }
}

bool in_domain(DType type, Domain domain) {
  switch (domain) {
    case Domain::Integers: return !is_float(type);
    case Domain::Floats: return is_float(type);
    case Domain::Bools: return type == DType::Bool;
    default: return true;
  }
}

class Verifier {
 public:
  Verifier(const Block& body, const Given& given, Stage stage, std::string_view pass)
      : body_(body), stage_(stage), pass_(pass) {
    for (const Var& var : given.vars) visible_.insert(var.get());
    for (const Storage& storage : given.storages) visible_.insert(storage.get());
  }

  void block(const Block& statements) {
    const size_t outer = declared_.size();
    for (const Stmt& each : statements) statement(each);
    forget_since(outer);
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    const Location& where = current_->where;
    internal_error(concat("after pass '", pass_, "': ", problem, where ? concat(", from line ", where->line) : "",
                          ", in\n\n", Block{current_}, "\nof\n\n", body_));
  }
  void expect(bool holds, std::string_view problem) const {
    if (!holds) reject(problem);
  }

  void declare(const void* thing, const std::string& name) {
    if (!visible_.insert(thing).second) reject(name + " is declared again within its scope");
    declared_.push_back(thing);
  }
  void declare(const Var& var) { declare(var.get(), var->name); }
  void forget_since(size_t count) {
    for (; declared_.size() > count; declared_.pop_back()) visible_.erase(declared_.back());
  }

  void access(const Buffer& buffer, const Exprs& indices, bool keeps_axes) const {
    if (!visible_.contains(buffer->storage.get())) reject(buffer->name + " is used where it is not allocated");
    const bool flat = stage_ == Stage::Thread && !keeps_axes;
    if (indices.size() != (flat ? 1 : buffer->rank())) reject(buffer->name + " has the wrong number of indices");
    for (const Expr& index : indices) {
      if (flat ? !is_index(index) : !is_integer(index->type)) reject(concat("an index is ", index->type));
    }
    expect(!flat || buffer->memory() != Memory::Fragment, "a fragment was not lowered");
    const bool splits_bytes = bits(buffer->type) < 8 && buffer->memory() != Memory::Local;
    expect(!flat || !splits_bytes, "an access to four bits was not lowered");
  }

  void expression(const Expr& expr) {
    // Large expressions may share subtrees; small ones are quicker to check again than to remember.
    if (expr->size > 64 && !checked_.insert(expr.get()).second) return;
    for (const Expr& operand : expr->operands) expression(operand);
    switch (expr->op) {
      case Op::Constant:
      case Op::Cast:
      case Op::Foreign: return;
      case Op::Variable:
        if (!visible_.contains(expr.get())) reject(expr->name + " is used where it is not declared");
        return;
      case Op::Load:
      case Op::Address: return access(expr->buffer, expr->operands, false);
      case Op::Bitcast: return expect(bits(expr->type) == bits(expr[0]->type), "a bitcast changes the size");
      case Op::InBounds: return expect(expr->type == expr[0]->type, "a checked index changes its type");
      case Op::Select:
        return expect(is_condition(expr[0]) && expr[1]->type == expr->type && expr[2]->type == expr->type,
                      "the types of a select disagree");
      default: return operation(expr);
    }
  }

  void operation(const Expr& expr) const {
    const OpInfo& op = info(expr->op);
    bool valid = expr->operands.size() == op.arity && in_domain(expr[0]->type, op.domain) &&
                 expr->type == (op.gives_bool ? DType::Bool : expr[0]->type);
    for (const Expr& operand : expr->operands) valid = valid && operand->type == expr[0]->type;
    if (!valid) reject(concat("the types in ", expr, " disagree"));
  }

  void statement(const Stmt& statement) {
    current_ = statement;
    checked_.clear();
    expect(is_legal(statement, stage_), "this statement is not legal at this stage");
    expect(!in_parallel_ || !is_tile_operation(statement), "a parallel loop holds a tile operation");
    for_each_expr(statement, [&](const Expr& expr) { expression(expr); });
    const auto* bulk = statement->as<BulkCopy>();
    for_each_element(statement, [&](const Element& element) {
      access(element.buffer, element.indices, bulk != nullptr && element.buffer == bulk->global.buffer);
    });
    std::visit([&](const auto& what) { check(what); }, statement->what);

    if (const Var result = result_of(statement); result.defined()) declare(result);
    if (const auto* allocate = statement->as<Allocate>())
      declare(allocate->buffer->storage.get(), allocate->buffer->name);
    nested(statement);
  }

  void nested(const Stmt& statement) {
    const size_t outer = declared_.size();
    const bool was_in_loop = in_loop_;
    const bool was_in_parallel = in_parallel_;
    in_loop_ |= statement->is<For, Loop>();
    if (const auto* loop = statement->as<For>()) declare(loop->var);
    if (const auto* loop = statement->as<Parallel>()) {
      for (const Var& var : loop->vars) declare(var);
      in_loop_ = false;
      in_parallel_ = true;
    }
    for_each_block(statement, [&](const Block& body) { block(body); });
    in_loop_ = was_in_loop;
    in_parallel_ = was_in_parallel;
    forget_since(outer);
  }

  void check(const auto& /*statement with no rules of its own*/) const {}
  void check(const Let& let) const { expect(let.var->type == let.value->type, "a value differs from its name's type"); }
  void check(const Allocate& allocate) const {
    const Memory memory = allocate.buffer->memory();
    expect((memory == Memory::Global) == allocate.address.defined(), "only a global allocation has an address");
    expect(stage_ != Stage::Thread || memory == Memory::Global || memory == Memory::Local, "a tile was not placed");
  }
  void check(const Store& store) const { stored(store.target, store.value); }
  void check(const Accumulate& update) const { stored(update.target, update.value); }
  void check(const If& branch) const { expect(is_condition(branch.condition), "a condition is not a bool"); }
  void check(const Assert& assertion) const { expect(is_condition(assertion.condition), "a condition is not a bool"); }
  void check(const For& loop) const {
    expect(loop.begin->type == loop.var->type && loop.end->type == loop.var->type, "a loop's types disagree");
    expect(!loop.begin->reads && !loop.end->reads, "a loop's bounds read memory");
  }
  void check(const Jump& jump) const {
    expect(jump.kind == Jump::Kind::Return ? !in_parallel_ : in_loop_, "a jump has no serial loop to leave");
  }
  void check(const Parallel& loop) const { expect(loop.vars.size() == loop.extents.size(), "an extent is missing"); }
  void check(const Gemm& gemm) const {
    for (const Region* operand : {&gemm.a, &gemm.b, &gemm.c}) {
      region(*operand);
      expect(operand->extents.size() >= 2, "an operand is not a matrix");
    }
    const auto b = gemm.b.extents.end();
    expect(gemm.a.extents.end()[gemm.transpose_a ? -1 : -2] == gemm.m() && b[gemm.transpose_b ? -1 : -2] == gemm.k() &&
               b[gemm.transpose_b ? -2 : -1] == gemm.n(),
           "the operands' shapes disagree");
  }
  void check(const Reduce& reduce) const {
    region(reduce.source, reduce.axis);
    region(reduce.target);
  }
  void check(const Scan& scan) const { region(scan.region, scan.axis); }
  void check(const Atomic& atomic) const {
    if (atomic.kind != Atomic::Kind::Load) stored(atomic.target, atomic.value);
    if (atomic.result.defined()) stored(atomic.target, atomic.result);
  }
  void check(const Print& print) const { expect(print.text.size() == print.values.size() + 1, "a text is missing"); }
  void check(const Move& move) const {
    expect(move.to.buffer->type == move.from.buffer->type, "a move changes the type");
    expect(is_power_of_two(move.bytes) && move.bytes <= 16, "no instruction moves this many bytes");
  }
  void check(const AsyncCopy& copy) const {
    expect(lies_in(copy.to, Memory::Shared) && lies_in(copy.from, Memory::Global), "an operand is in the wrong memory");
    expect(copy.bytes == 4 || copy.bytes == 8 || copy.bytes == 16, "no instruction copies this many bytes");
  }
  void check(const MoveMatrix& move) const {
    expect(lies_in(move.row, Memory::Shared), "an operand is in the wrong memory");
    expect(move.count == 1 || move.count == 2 || move.count == 4, "no instruction moves this many matrices");
  }
  void check(const Wgmma& wgmma) const {
    expect(lies_in(wgmma.b.start, Memory::Shared), "an operand is in the wrong memory");
    expect(wgmma.n % 8 == 0 && wgmma.n >= 8 && wgmma.n <= 256, "no instruction has this N");
  }
  void check(const Mbarrier& operation) const {
    expect(lies_in(operation.barrier, Memory::Shared) && operation.barrier.buffer->type == DType::UInt64,
           "an mbarrier is not a uint64 in shared memory");
  }

  void stored(const Element& target, const Expr& value) const {
    expect(value.defined() && value->type == target.buffer->type, "a value differs from its buffer's type");
  }
  void region(const Region& box, int axis = 0) const {
    expect(box.extents.size() == box.buffer()->rank(), "a region has the wrong number of extents");
    expect(axis == 0 || (axis > 0 && axis < box.extents.size()), "an axis is out of range");
  }

  const Block& body_;
  Stage stage_;
  std::string_view pass_;
  Stmt current_;
  bool in_loop_ = false;
  bool in_parallel_ = false;
  std::unordered_set<const void*> visible_;  // variables and storages
  std::vector<const void*> declared_;
  std::unordered_set<const ExprNode*> checked_;
};

}  // namespace

void verify(const Block& body, const Given& given, Stage stage, std::string_view pass) {
  Verifier(body, given, stage, pass).block(body);
}

void verify(const Function& function, std::string_view pass) {
  Given arguments{.vars = function.sizes};
  for (const Parameter& parameter : function.parameters) {
    if (parameter.tensor) arguments.storages.push_back(parameter.tensor->storage);
    if (parameter.scalar.defined()) arguments.vars.push_back(parameter.scalar);
  }
  for (const Buffer& buffer : function.scratch) arguments.storages.push_back(buffer->storage);
  for (const Kernel& kernel : function.kernels) {
    Given given = arguments;
    given.vars.insert(given.vars.end(), kernel.block.begin(), kernel.block.end());
    given.vars.push_back(kernel.thread);
    verify(kernel.body, given, Stage::Tile, pass);
  }
}

}  // namespace tilewright::ir
