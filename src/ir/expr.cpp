#include "ir/expr.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <tuple>

#include "support/numbers.h"

namespace tilewright::ir {
namespace {

Expr finish(ExprNode node) {
  const auto mix = [&](size_t value) { node.hash = (std::rotl(node.hash, 23) ^ value) * 0x9E3779B97F4A7C15; };
  mix(static_cast<size_t>(node.op) << 8 | static_cast<size_t>(node.type));
  mix(node.value.integer ^ std::bit_cast<int64_t>(node.value.real) ^ node.newest);
  mix(std::hash<Buffer>()(node.buffer));
  node.reads = node.op == Op::Load;
  for (const Expr& operand : node.operands) {
    mix(operand->hash);
    node.newest = std::max(node.newest, operand->newest);
    node.size = std::min(node.size + operand->size, int64_t{1} << 60);
    node.reads |= operand->reads;
  }
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

// The operation, or its value if the operands are constants.
Expr folded(Op op, DType type, Exprs operands) {
  if (std::all_of(operands.begin(), operands.end(), [](const Expr& operand) { return operand.is(Op::Constant); })) {
    std::vector<Scalar> values;
    for (const Expr& operand : operands) values.push_back(operand->value);
    const std::optional<Scalar> result = apply(op, type, values);
    // A constant cannot hold a NaN's payload.
    if (result && !(op == Op::Bitcast && std::isnan(result->real))) return constant(*result);
  }
  return finish({op, type, std::move(operands)});
}

// What an integer or boolean operation comes to because one operand is neutral or absorbing.
Expr shortcut(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::Add:
    case Op::BitOr:
    case Op::BitXor: return is_constant(a, 0) ? b : is_constant(b, 0) ? a : Expr();
    case Op::Sub:
    case Op::Shl:
    case Op::Shr: return is_constant(b, 0) ? a : Expr();
    case Op::And:
    case Op::Mul:
      if (is_constant(a, 1) || is_constant(b, 0)) return b;
      return is_constant(b, 1) || is_constant(a, 0) ? a : Expr();
    case Op::Or:
      if (is_constant(a, 0) || is_constant(b, 1)) return b;
      return is_constant(b, 0) || is_constant(a, 1) ? a : Expr();
    case Op::FloorDiv:
    case Op::TruncDiv: return is_constant(b, 1) ? a : Expr();
    case Op::FloorMod:
    case Op::TruncMod: return is_constant(b, 1) ? integer(0, a->type) : Expr();
    case Op::Not: return a.is(Op::Not) ? a[0] : Expr();
    default: return {};
  }
}

template <class Value>
int order(const Value& a, const Value& b) {
  return a < b ? -1 : b < a ? 1 : 0;
}

}  // namespace

Expr Expr::literal(int64_t value) {
  return integer(value, wrap_integer(value, DType::Int32) == value ? DType::Int32 : DType::Int64);
}

bool same(const Expr& a, const Expr& b) {
  if (a.get() == b.get()) return true;
  if (!a.defined() || !b.defined() || a->hash != b->hash) return false;
  return a->op == b->op && a->type == b->type && !a.is(Op::Variable) && a->buffer == b->buffer && a->name == b->name &&
         a->value.integer == b->value.integer &&
         std::bit_cast<uint64_t>(a->value.real) == std::bit_cast<uint64_t>(b->value.real) &&
         same(a->operands, b->operands);
}

bool same(const Exprs& a, const Exprs& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end(), ExprSame()); }

int compare(const Expr& a, const Expr& b) {
  if (same(a, b)) return 0;
  const auto key = [](const Expr& e) { return std::tuple(e->newest, e->op, e->operands.size(), e->value.integer); };
  if (const int result = order(key(a), key(b))) return result;
  for (size_t i = 0; i < a->operands.size(); ++i) {
    if (const int result = compare(a[i], b[i])) return result;
  }
  return a->buffer ? order(a->buffer->name, b->buffer->name) : 0;
}

Var variable(std::string name, DType type) {
  static std::atomic<int64_t> serial = 0;
  return finish({.op = Op::Variable, .type = type, .name = std::move(name), .newest = ++serial});
}

Expr constant(Scalar value) {
  // Small indices are most of what the simplifier makes, so each thread shares its own.
  thread_local std::array<Expr, 257> shared;
  const auto fresh = [&] { return finish({Op::Constant, value.type, {}, value}); };
  if (value.type != DType::Int32 || static_cast<uint64_t>(value.integer) >= shared.size()) return fresh();
  Expr& kept = shared[value.integer];
  if (!kept.defined()) kept = fresh();
  return kept;
}

Expr integer(int64_t value, DType type) {
  return is_float(type) ? cast(integer(value, DType::Int64), type) : constant({type, wrap_integer(value, type)});
}

Expr real(double value, DType type) { return cast(constant({DType::Float64, 0, value}), type); }

Expr boolean(bool value) { return integer(value ? 1 : 0, DType::Bool); }

Expr load(const Element& element) {
  return finish({Op::Load, element.buffer->type, element.indices, {}, element.buffer});
}

Expr address_of(const Element& element) {
  return finish({Op::Address, DType::Int64, element.indices, {}, element.buffer});
}

Expr foreign(std::string name, DType type, Exprs arguments) {
  return finish({Op::Foreign, type, std::move(arguments), {}, {}, std::move(name)});
}

Expr cast(const Expr& value, DType type) { return value->type == type ? value : folded(Op::Cast, type, {value}); }

Expr bitcast(const Expr& value, DType type) { return value->type == type ? value : folded(Op::Bitcast, type, {value}); }

Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  const DType type = common_type(a->type, b->type);
  const Expr test = cast(condition, DType::Bool);
  if (test.is(Op::Constant) || same(a, b)) return cast(is_constant(test, 0) ? b : a, type);
  return finish({Op::Select, type, {test, cast(a, type), cast(b, type)}});
}

DType common_type(DType a, DType b) {
  // The enumeration lists floats last, in the order that they win.
  if (!is_integer(a) || !is_integer(b) || bits(a) == bits(b)) return std::max(a, b);
  return bits(a) > bits(b) ? a : b;
}

Expr make(Op op, Exprs operands) {
  const OpInfo& row = info(op);
  require(row.domain != Domain::Special && row.arity == operands.size(), "wrong operands for an operation");
  DType type = DType::Bool;
  if (row.domain != Domain::Bools) {
    for (const Expr& operand : operands) type = common_type(type, operand->type);
  }
  require(row.domain != (is_float(type) ? Domain::Integers : Domain::Floats), "operands outside an operation's domain");
  for (Expr& operand : operands) operand = cast(operand, type);
  if (!is_float(type)) {
    if (Expr result = shortcut(op, operands.front(), operands.back()); result.defined()) return result;
  }
  return folded(op, row.gives_bool ? DType::Bool : type, std::move(operands));
}

Expr with_operands(const Expr& expr, Exprs operands) {
  switch (expr->op) {
    case Op::Constant:
    case Op::Variable: return expr;
    case Op::Load:
    case Op::Address:
    case Op::Foreign: return finish({expr->op, expr->type, std::move(operands), {}, expr->buffer, expr->name});
    case Op::Cast: return cast(operands[0], expr->type);
    case Op::Bitcast: return bitcast(operands[0], expr->type);
    case Op::Select: return select(operands[0], operands[1], operands[2]);
    default: return make(expr->op, std::move(operands));
  }
}

std::optional<int64_t> as_integer(const Expr& expr) {
  if (!expr.defined() || !expr.is(Op::Constant) || is_float(expr->type)) return std::nullopt;
  return expr->value.integer;
}

int64_t known(const Expr& expr) {
  require(as_integer(expr).has_value(), "expected a constant");
  return expr->value.integer;
}

std::vector<int64_t> known(const Exprs& exprs) {
  std::vector<int64_t> values;
  values.reserve(exprs.size());
  for (const Expr& expr : exprs) values.push_back(known(expr));
  return values;
}

Expr operator+(const Expr& a, const Expr& b) { return make(Op::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return make(Op::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return make(Op::Mul, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) {
  return make(is_float(common_type(a->type, b->type)) ? Op::Div : Op::FloorDiv, {a, b});
}
Expr operator%(const Expr& a, const Expr& b) { return make(Op::FloorMod, {a, b}); }
Expr operator^(const Expr& a, const Expr& b) { return make(Op::BitXor, {a, b}); }
Expr operator<(const Expr& a, const Expr& b) { return make(Op::Lt, {a, b}); }
Expr operator<=(const Expr& a, const Expr& b) { return make(Op::Le, {a, b}); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr operator&&(const Expr& a, const Expr& b) { return make(Op::And, {a, b}); }
Expr operator||(const Expr& a, const Expr& b) { return make(Op::Or, {a, b}); }
Expr operator!(const Expr& a) { return make(Op::Not, {a}); }
Expr eq(const Expr& a, const Expr& b) { return make(Op::Eq, {a, b}); }
Expr ne(const Expr& a, const Expr& b) { return make(Op::Ne, {a, b}); }
Expr minimum(const Expr& a, const Expr& b) { return make(Op::Min, {a, b}); }
Expr maximum(const Expr& a, const Expr& b) { return make(Op::Max, {a, b}); }
Expr ceil_divide(const Expr& a, const Expr& b) { return (a + (b - 1)) / b; }

Expr product(const Exprs& factors) {
  Expr result = 1;
  for (const Expr& factor : factors) {
    const bool constants = result.is(Op::Constant) && factor.is(Op::Constant);
    // A constant product widens if it must.
    result = constants ? Expr(known(cast(result, DType::Int64) * factor)) : result * factor;
  }
  return result;
}

std::optional<Scalar> evaluate(const Expr& expr, const ExprMap<Scalar>& values) {
  if (expr.is(Op::Constant)) return expr->value;
  if (expr.is(Op::Variable)) {
    const auto found = values.find(expr);
    return found == values.end() ? std::nullopt : std::optional(found->second);
  }
  if (expr->buffer || expr.is(Op::Foreign)) return std::nullopt;

  Scalar operands[3];
  for (size_t i = 0; i < expr->operands.size(); ++i) {
    const std::optional<Scalar> operand = evaluate(expr[i], values);
    if (!operand) return std::nullopt;
    if (expr.is(Op::Select)) return evaluate(expr[operand->integer != 0 ? 1 : 2], values);
    if (expr.is(operand->integer != 0 ? Op::Or : Op::And)) return operand;
    operands[i] = *operand;
  }
  return apply(expr->op, expr->type, {operands, expr->operands.size()});
}

}  // namespace tilewright::ir
