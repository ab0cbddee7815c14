#include "analysis/guards.h"

#include <algorithm>

#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

bool is_global(const Element& element) { return element.buffer->memory() == Memory::Global; }

Expr guard_loads(const Expr& expr, const Kernel& kernel, const Facts& facts) {
  if (!expr->reads) return expr;
  if (expr.is(Op::Select) || expr.is(Op::And) || expr.is(Op::Or)) {
    Exprs operands = {guard_loads(expr[0], kernel, facts)};
    for (size_t i = 1; i < expr->operands.size(); ++i) {
      Facts inner = facts;
      if (expr[i]->reads) inner.assume(i == 1 && !expr.is(Op::Or) ? expr[0] : !expr[0]);
      operands.push_back(guard_loads(expr[i], kernel, inner));
    }
    return with_operands(expr, operands);
  }
  const Expr result = map_operands(expr, [&](const Expr& operand) { return guard_loads(operand, kernel, facts); });
  if (!result.is(Op::Load) || !is_global(result->element())) return result;
  return select(in_bounds(result->element(), facts), result, safe_value(result->buffer, kernel));
}

}  // namespace

Expr in_bounds(const Element& element, const Facts& facts) {
  Expr condition = boolean(true);
  for (size_t axis = 0; axis < element.indices.size(); ++axis) {
    const Expr& given = element.indices[axis];
    const Expr index = is_index_type(given->type) ? given : cast(given, DType::Int64);
    condition = condition && facts.simplify(0 <= index) && facts.simplify(index < element.buffer->shape[axis]);
  }
  return condition;
}

Expr safe_value(const Buffer& buffer, const Kernel& kernel) {
  for (const auto& [storage, value] : kernel.safe_values) {
    if (storage == buffer->storage) return cast(value, buffer->type);
  }
  return integer(0, buffer->type);
}

Block only_if(const Expr& condition, const Stmt& statement, const Expr& otherwise) {
  const Location& where = statement->where;
  const Var result = result_of(statement);
  if (!result.defined() || is_constant(condition, 1)) return when(condition, {statement}, where);
  const Element held{make_buffer(result->name, Memory::Local, result->type, {1}, where), {0}};
  Block guarded = {stmt(Allocate{held.buffer}, where), stmt(Store{held, cast(otherwise, result->type)}, where)};
  append(guarded, when(condition, {statement, stmt(Store{held, result}, where)}, where));
  guarded.push_back(stmt(Let{result, load(held)}, where));
  return guarded;
}

Block make_guards_explicit(const Block& block, const Kernel& kernel, const Facts& facts) {
  return rewrite_with_facts(block, facts, [&](const Stmt& original, const Facts& here) -> Block {
    const Stmt statement = map_exprs(original, [&](const Expr& expr) { return guard_loads(expr, kernel, here); });
    if (const auto* store = statement->as<Store>(); store && is_global(store->target)) {
      return when(in_bounds(store->target, here), {statement}, statement->where);
    }
    if (const auto* atomic = statement->as<Atomic>(); atomic && is_global(atomic->target)) {
      return only_if(in_bounds(atomic->target, here), statement, safe_value(atomic->target.buffer, kernel));
    }
    return {statement};
  });
}

DType offset_type(const Buffer& buffer, const Function& function, Assumptions assumptions) {
  if (buffer->memory() != Memory::Global) return DType::Int32;
  Expr last = integer(0, DType::Int64);
  for (size_t axis = 0; axis < buffer->rank(); ++axis) {
    last = last + (cast(buffer->shape[axis], DType::Int64) - 1) * buffer->strides[axis];
  }
  if (last.is(Op::Constant)) return known(last) < std::numeric_limits<int32_t>::max() ? DType::Int32 : DType::Int64;

  // A view that is no finer than its tensor spans no more elements.
  const bool checked = std::any_of(function.parameters.begin(), function.parameters.end(), [&](const Parameter& p) {
    return p.tensor && p.tensor->storage == buffer->storage && bits(p.tensor->type) <= bits(buffer->type) &&
           !product(p.tensor->shape).is(Op::Constant);
  });
  return checked && assumptions.small ? DType::Int32 : DType::Int64;
}

}  // namespace tilewright::analysis
