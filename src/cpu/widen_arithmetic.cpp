#include <bit>

#include "cpu/passes.h"
#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::cpu {

using namespace ir;

namespace {

bool is_narrow(DType type) { return bits(type) < 32; }

// A conversion, in steps that the prelude has.
Expr convert(const Expr& value, DType to) {
  const DType from = value->type;
  if (from == to || value.is(Op::Constant)) return cast(value, to);
  if (from == DType::Bool) return select(value, integer(1, to), integer(0, to));
  if (is_float(from) && is_narrow(from)) return convert(cast(value, DType::Float32), to);
  if (to == DType::Bool) return ne(cast(value, computed_as(from)), integer(0, computed_as(from)));
  if (is_float(from) && is_integer(to) && is_narrow(to)) {
    return cast(cast(value, is_signed(to) ? DType::Int32 : DType::UInt32), to);
  }
  if (is_float(to) && is_narrow(from)) return convert(cast(value, DType::Int32), to);
  if (!is_float(to) || !is_narrow(to) || from == DType::Float32) return cast(value, to);

  // Rounding twice is harmless if the first is exact, or happens only where the second overflows anyway.
  constexpr int64_t exact = int64_t{1} << 24;
  const analysis::Range values = analysis::Facts().range(value);
  const bool is_safe = !is_float(from) && (largest_finite(to) < exact || (values.min >= -exact && values.max <= exact));
  return cast(is_safe ? cast(value, DType::Float32) : foreign("tw_round_to_odd", DType::Float32, {value}), to);
}

// An operation on operands of 32 bits or more, in the form that the printer spells.
Expr spelled(Op op, const Exprs& operands) {
  const Expr& a = operands.front();
  const int64_t number = as_integer(operands.back()).value_or(0);
  switch (op) {
    case Op::IsNan: return ne(a, a);
    case Op::IsInf: return eq(make(Op::Abs, {a}), identity_of(Combiner::Min, a->type));
    case Op::Rsqrt: return integer(1, a->type) / make(Op::Sqrt, {a});
    case Op::Exp10:
      if (a->type == DType::Float32) break;
      return make(Op::Pow, {10, a});
    case Op::FloorDiv:
      if (!is_power_of_two(number)) break;
      return make(Op::Shr, {a, integer(std::countr_zero<uint64_t>(number), a->type)});
    case Op::FloorMod:
      if (!is_power_of_two(number)) break;
      return make(Op::BitAnd, {a, integer(number - 1, a->type)});
    default: break;
  }
  return make(op, operands);
}

Expr widened(const Expr& expr) {
  if (expr.is(Op::Cast)) return convert(expr[0], expr->type);
  if (expr.is(Op::Bitcast) && (expr->type == DType::Bool || expr[0]->type == DType::Bool)) {
    const Expr byte = expr[0]->type == DType::Bool ? convert(expr[0], DType::UInt8) : bitcast(expr[0], DType::UInt8);
    return expr->type == DType::Bool ? convert(byte, DType::Bool) : bitcast(byte, expr->type);
  }
  if (expr.is(Op::InBounds)) return expr[0];
  if (info(expr->op).domain == Domain::Special || info(expr->op).domain == Domain::Bools) return expr;

  const DType type = expr[0]->type;
  Exprs operands;
  for (const Expr& operand : expr->operands) operands.push_back(convert(operand, computed_as(type)));
  if (is_narrow(type) && (expr.is(Op::Popcount) || expr.is(Op::Clz))) {
    const Expr count = make(expr->op, {make(Op::BitAnd, {operands[0], (1 << bits(type)) - 1})});
    return convert(expr.is(Op::Clz) ? count - (32 - bits(type)) : count, type);
  }
  if (type == DType::Bool && expr.is(Op::BitNot)) return !expr[0];
  return convert(spelled(expr->op, operands), expr->type);
}

// The type that printf takes.
Expr printed(const Expr& value) {
  if (value->type == DType::Bool || value->type == DType::UInt64) return value;
  return convert(value, is_float(value->type) ? DType::Float64 : DType::Int64);
}

}  // namespace

DType computed_as(DType type) { return !is_narrow(type) ? type : is_float(type) ? DType::Float32 : DType::Int32; }

Expr widen_arithmetic(const Expr& expr) { return rewrite(expr, widened); }

Block widen_arithmetic(const Block& body, const Context& /*context*/) {
  return rewrite(rewrite_exprs(body, widened), [](const Stmt& statement) {
    return Block{statement->is<Print>() ? map_exprs(statement, printed) : statement};
  });
}

}  // namespace tilewright::cpu
