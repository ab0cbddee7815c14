#include "language/value.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "language/builder.h"

namespace tilewright::language {
namespace {

using ir::Domain;
using ir::Op;

// Passes recurse over expressions, so this also bounds their depth.
constexpr int64_t max_expression_size = 10'000;

Value limited(Value value) {
  if (value.expr->size > max_expression_size) {
    refuse("an expression may have at most ", max_expression_size, " parts\n",
           "help: name parts of it with assignments, or use a loop");
  }
  return value;
}

const ir::Expr& unpacked(const Value& value) {
  if (value.type.lanes > 1) refuse("a single number is needed here, not a ", value.type);
  return value.promoted.defined() ? value.promoted : value.expr;
}

std::string_view spelling(Op op) {
  if (op == Op::FloorDiv) return "//";
  if (op == Op::FloorMod) return "%";
  return ir::info(op).infix.empty() ? ir::info(op).name : ir::info(op).infix;
}

// The type in which `op` computes, given its operands' common type.
DType working_type(Op op, DType common) {
  switch (ir::info(op).domain) {
    case Domain::Bools: return DType::Bool;
    case Domain::Floats:
      if (is_float(common)) return common;
      if (op == Op::Div) refuse("/ is ambiguous on integers\nhelp: use //, or convert one side to a float type");
      return DType::Float32;
    case Domain::Integers:
      if (is_float(common)) {
        refuse(spelling(op), " needs integers, not ", common,
               op == Op::FloorDiv   ? "\nhelp: use T.floor(a / b)"
               : op == Op::FloorMod ? "\nhelp: use T.fmod(a, b)"
                                    : "");
      }
      break;
    default: break;
  }
  const bool keeps_bools = ir::info(op).gives_bool && op != Op::Lt && op != Op::Le;
  return common == DType::Bool && !keeps_bools ? DType::Int32 : common;
}

// Analyses understand logical operations, so bools use those.
std::optional<Op> logical_form(Op op) {
  switch (op) {
    case Op::BitAnd:
    case Op::Min: return Op::And;
    case Op::BitOr:
    case Op::Max: return Op::Or;
    case Op::BitXor: return Op::Ne;
    case Op::BitNot: return Op::Not;
    default: return {};
  }
}

Value compute_lanes(Op op, const Values& operands, Type type) {
  if (ir::info(op).gives_bool) refuse(spelling(op), " does not work on ", type);
  Values results;
  for (int i = 0; i < type.lanes; ++i) {
    Values lanes;
    for (const Value& operand : operands) lanes.push_back(lane(convert(operand, type), i));
    results.push_back(compute(op, lanes));
  }
  return pack(results, type);
}

bool is_narrow_integer(DType type) { return is_integer(type) && type != DType::Bool && bits(type) < 32; }

// The type that a mask or shift by a literal keeps: `byte >> 4` is a byte, and `word & 0xFFFF0000` a word.
std::optional<DType> type_kept(Op op, const Values& operands) {
  if (op != Op::BitAnd && op != Op::BitOr && op != Op::BitXor && op != Op::Shl && op != Op::Shr) return {};
  const auto is_literal = [](const Value& value) { return value.literal && ir::as_integer(value.expr); };
  if (is_literal(operands[0]) == is_literal(operands[1])) return {};
  const bool on_left = is_literal(operands[0]);
  const DType type = operands[on_left ? 1 : 0].type.element;
  if (type != DType::UInt32 && !is_narrow_integer(type)) return {};
  const double limit = std::ldexp(1, bits(type) - is_signed(type)), number = *operands[on_left ? 0 : 1].literal;
  return -limit <= number && number < limit ? std::optional(type) : std::nullopt;
}

// Computes in int32, and calls the result a `type`.
Value compute_promoted(Op op, Values operands, DType type) {
  for (Value& operand : operands) operand = convert(operand, DType::Int32);
  const Value wide = compute(op, operands);
  if (wide.type != Type(DType::Int32)) return wide;
  Value result = convert(wide, type);
  result.promoted = wide.expr;
  return result;
}

}  // namespace

Type Type::named(std::string_view name) {
  if (name == "handle") return DType::Int64;
  if (const auto element = dtype_named(name)) return *element;
  for (const int lanes : {2, 4, 8, 16}) {
    const std::string suffix = concat("x", lanes);
    if (!name.ends_with(suffix)) continue;
    const auto element = dtype_named(name.substr(0, name.size() - suffix.size()));
    if (!element) break;
    if (bits(*element) * lanes > 64) {
      refuse(name, " is not supported: packed types hold at most 64 bits\nhelp: use a T.vectorized loop");
    }
    return {*element, lanes};
  }
  refuse("there is no dtype named '", name, "'");
}

DType Type::stored() const { return lanes == 1 ? element : unsigned_type(bits(element) * lanes); }

std::string to_text(Type type) {
  return type.lanes == 1 ? concat(type.element) : concat(type.element, "x", type.lanes);
}

DType unsigned_type(int bits) {
  return bits <= 8 ? DType::UInt8 : bits == 16 ? DType::UInt16 : bits == 32 ? DType::UInt32 : DType::UInt64;
}

Value::Value(double number) : literal(number) {
  const bool too_big = std::isfinite(number) && std::isinf(static_cast<float>(number));
  type = too_big ? DType::Float64 : DType::Float32;
  expr = ir::real(number, type.element);
}

Value convert(const Value& value, Type type) {
  if (value.type == type) return {value.expr, type};
  if (value.promoted.defined()) return convert(value.promoted, type);
  if (type.lanes > 1 && (value.type.lanes == 1 || value.type.lanes == type.lanes)) {
    Values lanes;
    for (int i = 0; i < type.lanes; ++i) lanes.push_back(value.type.lanes == 1 ? value : lane(value, i));
    return pack(lanes, type);
  }
  if (value.type.lanes > 1) refuse("cannot convert ", value.type, " to ", type, "\nhelp: T.reinterpret keeps the bits");
  if (type.element == DType::Bool) return truth(value);
  if (value.literal && type.element == DType::Float64) return ir::real(*value.literal, DType::Float64);
  return limited(ir::cast(value.expr, type.element));
}

Value reinterpret(const Value& value, Type type) {
  const int from = bits(value.expr->type), to = bits(type.stored());
  if (from == to) return limited({ir::bitcast(value.expr, type.stored()), type});
  // There is no four-bit unsigned type, so those bits stand in the low half of a byte.
  if (from == 4 && type.stored() == DType::UInt8) {
    const ir::Expr byte = ir::cast(ir::bitcast(value.expr, DType::Int4), DType::UInt8);
    return {ir::make(Op::BitAnd, {byte, ir::integer(15, DType::UInt8)}), type};
  }
  if (to == 4 && value.expr->type == DType::UInt8) return ir::bitcast(ir::cast(value.expr, DType::Int4), type.element);
  refuse("cannot reinterpret ", value.type, " (", from, " bits) as ", type, " (", to, " bits)\n",
         "help: first convert it to a type of ", to, " bits with T.cast");
}

Value pack(const Values& lanes, Type type) {
  if (std::ssize(lanes) != type.lanes) refuse(type, " is made of ", type.lanes, " values, not ", lanes.size());
  if (type.lanes == 1) return convert(lanes[0], type);
  const int width = bits(type.element);
  ir::Expr packed;
  for (int i = 0; i < type.lanes; ++i) {
    const Value raw = reinterpret(convert(lanes[i], type.element), unsigned_type(width));
    const ir::Expr part = ir::cast(raw.expr, type.stored());
    packed =
        i == 0 ? part : ir::make(Op::BitOr, {packed, ir::make(Op::Shl, {part, ir::integer(i * width, part->type)})});
  }
  return limited({packed, type});
}

Value lane(const Value& packed, int index) {
  if (index < 0 || index >= packed.type.lanes) refuse(packed.type, " has no lane ", index);
  if (packed.type.lanes == 1) return packed;
  const int width = bits(packed.type.element);
  const ir::Expr shifted = ir::make(Op::Shr, {packed.expr, ir::integer(index * width, packed.expr->type)});
  return reinterpret(ir::cast(shifted, unsigned_type(width)), packed.type.element);
}

Type common_type(const Value& a, const Value& b) {
  if (a.type.lanes > 1) return a.type;
  if (b.type.lanes > 1) return b.type;
  return ir::common_type(a.type.element, b.type.element);
}

Value compute(Op op, const Values& operands) {
  if (std::ssize(operands) != ir::info(op).arity) {
    refuse(spelling(op), " takes ", ir::info(op).arity, " operands, not ", operands.size());
  }
  DType common = operands[0].type.element;
  for (const Value& operand : operands) {
    if (operand.type.lanes > 1) return compute_lanes(op, operands, operand.type);
    common = ir::common_type(common, operand.type.element);
  }
  const std::optional<DType> kept = type_kept(op, operands);
  common = kept.value_or(common);
  const bool was_promoted =
      std::any_of(operands.begin(), operands.end(), [](const Value& v) { return v.promoted.defined(); });
  if (is_narrow_integer(common) && (kept || was_promoted)) return compute_promoted(op, operands, common);
  if (const auto logical = logical_form(op); logical && common == DType::Bool) return compute(*logical, operands);
  if (!is_float(common) && (op == Op::Floor || op == Op::Ceil || op == Op::Trunc || op == Op::Round))
    return operands[0];
  const bool divides = op == Op::FloorDiv || op == Op::FloorMod || op == Op::TruncDiv || op == Op::TruncMod;
  if (divides && ir::is_constant(operands[1].expr, 0)) refuse("division by zero");

  const DType type = working_type(op, common);
  ir::Exprs converted;
  for (const Value& operand : operands) converted.push_back(convert(operand, type).expr);
  if ((op == Op::Lt || op == Op::Le) && (may_be_huge(operands[0].expr) || may_be_huge(operands[1].expr)) &&
      type == DType::Int64) {
    for (ir::Expr& side : converted) side = widened(side);
  }
  return limited(ir::make(op, std::move(converted)));
}

Value select(const Value& condition, const Value& a, const Value& b) {
  const Type type = common_type(a, b);
  return limited({ir::select(truth(condition), convert(a, type).expr, convert(b, type).expr), type});
}

ir::Expr truth(const Value& value) {
  const ir::Expr& expr = unpacked(value);
  if (expr->type == DType::Float8E8M0) return ir::boolean(true);  // it has no zero
  // Analyses can use what `i < n and Mask[i]` says only as a logical operation.
  if (expr.is(Op::Select) && expr->type != DType::Bool && expr[2].is(Op::Constant)) {
    return ir::is_constant(truth(expr[2]), 0) ? ir::make(Op::And, {expr[0], truth(expr[1])})
                                              : ir::make(Op::Or, {!expr[0], truth(expr[1])});
  }
  return expr->type == DType::Bool ? expr : ir::ne(expr, ir::integer(0, expr->type));
}

ir::Expr as_index(const Value& value, std::string_view role) {
  const ir::Expr& expr = unpacked(value);
  if (is_float(expr->type)) {
    refuse(role, " must be an integer, but ", expr, " is ", expr->type, "\nhelp: use // to divide, or T.cast");
  }
  return ir::cast(expr, bits(expr->type) == 64 ? DType::Int64 : DType::Int32);
}

ir::Expr widened(const ir::Expr& given) {
  const auto widen = [](const auto& self, const ir::Expr& expr) -> ir::Expr {
    if (expr.is(Op::Cast) && expr->type == DType::Int64 && expr[0]->type == DType::Int32) return self(self, expr[0]);
    if (expr.is(Op::Select) && is_signed(expr->type))
      return ir::select(expr[0], self(self, expr[1]), self(self, expr[2]));
    constexpr Op exact[] = {Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max, Op::FloorDiv, Op::FloorMod, Op::Shl};
    const bool is_index = expr->type == DType::Int32 || expr->type == DType::Int64;
    if (!is_index || !std::count(std::begin(exact), std::end(exact), expr->op)) return ir::cast(expr, DType::Int64);
    return ir::make(expr->op, {self(self, expr[0]), self(self, expr[1])});
  };
  return widen(widen, Builder::active() ? builder().expand(given) : given);
}

bool may_be_huge(const ir::Expr& size) {
  if (size->type != DType::Int64) return false;
  if (const auto count = ir::as_integer(size)) return *count > std::numeric_limits<int32_t>::max();
  return Builder::active() && builder().is_host_value(builder().expand(size));
}

ir::Exprs as_indices(const Values& values, std::string_view role) {
  ir::Exprs indices;
  for (const Value& value : values) indices.push_back(as_index(value, role));
  return indices;
}

}  // namespace tilewright::language
