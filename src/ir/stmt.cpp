#include "ir/stmt.h"

#include <limits>

#include "support/numbers.h"

namespace tilewright::ir {

template <class Kind>
Stmt stmt(Kind what, const Location& where) {
  auto node = std::make_shared<StmtNode>();
  node->what.emplace<Kind>(std::move(what));
  node->where = where;
  return node;
}

template Stmt stmt(Let, const Location&);
template Stmt stmt(Allocate, const Location&);
template Stmt stmt(Store, const Location&);
template Stmt stmt(If, const Location&);
template Stmt stmt(For, const Location&);
template Stmt stmt(Loop, const Location&);
template Stmt stmt(Jump, const Location&);
template Stmt stmt(ThreadScope, const Location&);
template Stmt stmt(Parallel, const Location&);
template Stmt stmt(Gemm, const Location&);
template Stmt stmt(Reduce, const Location&);
template Stmt stmt(Scan, const Location&);
template Stmt stmt(Accumulate, const Location&);
template Stmt stmt(FinalizeReducer, const Location&);
template Stmt stmt(Atomic, const Location&);
template Stmt stmt(WarpOp, const Location&);
template Stmt stmt(Barrier, const Location&);
template Stmt stmt(Print, const Location&);
template Stmt stmt(Assert, const Location&);
template Stmt stmt(Assume, const Location&);
template Stmt stmt(Call, const Location&);
template Stmt stmt(Move, const Location&);
template Stmt stmt(AsyncCopy, const Location&);
template Stmt stmt(MoveMatrix, const Location&);
template Stmt stmt(Mma, const Location&);
template Stmt stmt(Wgmma, const Location&);
template Stmt stmt(BulkCopy, const Location&);
template Stmt stmt(Commit, const Location&);
template Stmt stmt(Await, const Location&);
template Stmt stmt(Fence, const Location&);
template Stmt stmt(Mbarrier, const Location&);
template Stmt stmt(SetRegisters, const Location&);
template Stmt stmt(Distributed, const Location&);
template Stmt stmt(ReleaseStage, const Location&);

void append(Block& block, const Block& more) { block.insert(block.end(), more.begin(), more.end()); }

Block when(const Expr& condition, Block body, const Location& where) {
  if (is_constant(condition, 1)) return body;
  if (is_constant(condition, 0) || body.empty()) return {};
  return {stmt(If{condition, std::move(body)}, where)};
}

Var result_of(const Stmt& statement) {
  if (const auto* let = statement->as<Let>()) return let->var;
  if (const auto* atomic = statement->as<Atomic>()) return atomic->result;
  if (const auto* exchange = statement->as<WarpOp>()) return exchange->result;
  if (const auto* call = statement->as<Call>()) return call->result;
  return {};
}

Var variable_of(const Stmt& statement) {
  return statement->is<For>() ? statement->as<For>()->var : result_of(statement);
}

Storage allocated_by(const Stmt& statement) {
  const auto* allocation = statement->as<Allocate>();
  return allocation ? allocation->buffer->storage : nullptr;
}

Block serial_nest(const Parallel& loop, LoopKind kind, const Location& where) {
  Block nest = loop.body;
  for (size_t axis = loop.vars.size(); axis-- > 0;)
    nest = {stmt(For{loop.vars[axis], 0, loop.extents[axis], nest, kind}, where)};
  return nest;
}

Region whole(const Buffer& buffer) { return {{buffer, Exprs(buffer->rank(), 0)}, known(buffer->shape)}; }

namespace {

// Signed arithmetic of these widths is taken not to overflow, but a sum of data may.
Expr wrapping_sum(const Expr& a, const Expr& b) {
  const DType type = common_type(a->type, b->type);
  if (type != DType::Int32 && type != DType::Int64) return a + b;
  const DType natural = type == DType::Int32 ? DType::UInt32 : DType::UInt64;
  return cast(cast(a, natural) + cast(b, natural), type);
}

}  // namespace

Expr combine(Combiner combiner, const Expr& a, const Expr& b) {
  const auto keeping_nan = [&](const Expr& result) {
    return is_float(result->type) ? select(make(Op::IsNan, {a}) || make(Op::IsNan, {b}), a + b, result) : result;
  };
  switch (combiner) {
    case Combiner::Sum: return wrapping_sum(a, b);
    case Combiner::Max: return maximum(a, b);
    case Combiner::Min: return minimum(a, b);
    case Combiner::BitAnd: return make(Op::BitAnd, {a, b});
    case Combiner::BitOr: return make(Op::BitOr, {a, b});
    case Combiner::BitXor: return a ^ b;
    case Combiner::MaxOrNan: return keeping_nan(maximum(a, b));
    case Combiner::MinOrNan: return keeping_nan(minimum(a, b));
  }
  internal_error("unknown combiner");
}

Expr identity_of(Combiner combiner, DType type) {
  const bool lowest = combiner == Combiner::Max || combiner == Combiner::MaxOrNan;
  const bool highest = combiner == Combiner::Min || combiner == Combiner::MinOrNan;
  if (!lowest && !highest) return integer(combiner == Combiner::BitAnd ? -1 : 0, type);
  if (is_float(type)) return real((lowest ? -1 : 1) * std::numeric_limits<double>::infinity(), type);
  const int64_t bottom = is_signed(type) ? std::numeric_limits<int64_t>::min() >> (64 - bits(type)) : 0;
  return integer(lowest ? bottom : ~bottom, type);
}

}  // namespace tilewright::ir
