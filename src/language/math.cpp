#include "language/math.h"

#include <limits>

#include "language/builder.h"
#include "support/numbers.h"

namespace tilewright::language {
namespace {

using ir::Op;

Value like(const Value& model, double number) { return convert(number, model.type); }
Value as_float(const Value& value) { return is_float(value.type.element) ? value : convert(value, DType::Float32); }

Value sigmoid(const Values& x) {
  const Value given = as_float(x[0]);
  const Value wide = bits(given.type.element) < 32 ? convert(given, {DType::Float32, given.type.lanes}) : given;
  const Value decay = compute(Op::Exp, {compute(Op::Neg, {wide})});
  return convert(compute(Op::Div, {1, compute(Op::Add, {1, decay})}), given.type);
}

Value ceildiv(const Values& x) {
  if (ir::as_integer(x[1].expr).value_or(1) < 0)
    return compute(Op::Neg, {compute(Op::FloorDiv, {compute(Op::Neg, {x[0]}), x[1]})});
  for (const Value& operand : x) as_index(operand, "an operand of T.ceildiv");
  const auto a = ir::as_integer(x[0].expr), b = ir::as_integer(x[1].expr);
  // Near the top of int32, the sum below would wrap.
  if (a && b && *b > 0) return ir::integer(floor_div(*a, *b) + (*a % *b != 0), common_type(x[0], x[1]).element);
  return compute(Op::FloorDiv, {compute(Op::Add, {x[0], compute(Op::Sub, {x[1], convert(1, x[1].type)})}), x[1]});
}

Value is_finite(const Values& x) {
  return compute(Op::Not, {compute(Op::Or, {compute(Op::IsNan, x), compute(Op::IsInf, x)})});
}

Value first_set_bit(const Values& x) {
  const Value word = convert(x[0], bits(x[0].type.element) == 64 ? DType::UInt64 : DType::UInt32);
  const Value lowest = compute(Op::BitAnd, {word, compute(Op::Sub, {like(word, 0), word})});
  return compute(Op::Sub, {bits(word.type.element), convert(compute(Op::Clz, {lowest}), DType::Int32)});
}

Value round_away(const Values& x) {
  if (!is_float(x[0].type.element)) return x[0];
  const Value whole = compute(Op::Trunc, x);
  const Value up = compute(Op::Le, {like(whole, 0.5), compute(Op::Abs, {compute(Op::Sub, {x[0], whole})})});
  return select(up, compute(Op::Add, {whole, compute(Op::Copysign, {like(whole, 1), x[0]})}), whole);
}

// A small whole exponent means repeated products, which are exact for integers.
Value power(const Values& x) {
  const auto exponent = ir::as_integer(x[1].expr);
  if (!exponent || *exponent < 0 || *exponent > 8) {
    if (is_float(common_type(x[0], x[1]).element)) return compute(Op::Pow, x);
    if (ir::is_constant(x[0].expr, 2)) return compute(Op::Shl, {like(x[0], 1), x[1]});
    refuse(
        "a power of integers needs a constant exponent from 0 to 8, or a base of 2\nhelp: convert the base to a float "
        "type");
  }
  Value product = *exponent == 0 ? like(x[0], 1) : x[0];
  for (int i = 1; i < *exponent; ++i) product = compute(Op::Mul, {product, x[0]});
  return product;
}

struct Function {
  std::string_view name;
  size_t arity;
  Value (*make)(const Values&);
};
constexpr Function functions[] = {
    {"sigmoid", 1, sigmoid},
    {"clamp", 3, [](const Values& x) { return compute(Op::Min, {compute(Op::Max, {x[0], x[1]}), x[2]}); }},
    {"ceildiv", 2, ceildiv},
    {"align_up", 2, [](const Values& x) { return compute(Op::Mul, {ceildiv(x), x[1]}); }},
    {"isfinite", 1, is_finite},
    {"clz", 1, [](const Values& x) { return convert(compute(Op::Clz, x), DType::Int32); }},
    {"ffs", 1, first_set_bit},
    {"round_away", 1, round_away},
    {"pow", 2, power},
};

DType unpacked(Type type, std::string_view function) {
  if (type.lanes > 1) refuse(function, " does not work on ", type);
  return type.element;
}

}  // namespace

Value call(std::string_view name, const Values& arguments) {
  for (const Function& function : functions) {
    if (function.name != name) continue;
    if (arguments.size() != function.arity)
      refuse(name, " takes ", function.arity, " operands, not ", arguments.size());
    return function.make(arguments);
  }
  const auto op = ir::op_named(name);
  if (!op || ir::info(*op).domain == ir::Domain::Special) refuse("there is no function named ", name);
  return compute(*op, arguments);
}

Value rounded(std::string_view operation, std::string_view rounding, const Values& arguments) {
  if (rounding != "rn" && rounding != "rz" && rounding != "ru" && rounding != "rd") {
    refuse("there is no rounding mode named '", rounding, "'\nhelp: use rn, rz, ru or rd");
  }
  const Value x = as_float(arguments.at(0));
  if (rounding == "rn") {
    if (operation == "add") return compute(Op::Fma, {x, like(x, 1), arguments.at(1)});
    if (operation == "sub") return compute(Op::Fma, {arguments.at(1), like(x, -1), x});
    if (operation == "rcp") return compute(Op::Div, {like(x, 1), x});
    return operation == "mul" ? compute(Op::MulUnfused, arguments) : call(operation, arguments);
  }
  const bool wide = x.type == Type(DType::Float64);
  if (!wide && x.type != Type(DType::Float32))
    refuse("rounding_mode='", rounding, "' needs float32 or float64, not ", x.type);
  Values converted;
  for (const Value& argument : arguments) converted.push_back(convert(argument, x.type));
  const std::string name = operation == "fma" ? (wide ? "fma" : "fmaf") : concat(wide ? "d" : "f", operation);
  return call_extern(x.type, concat("__", name, "_", rounding), converted, true);
}

Value infinity(Type type) {
  if (!is_float(unpacked(type, "T.infinity"))) refuse(type, " has no infinity\nhelp: use T.max_value");
  // Formats that have no infinity give their largest value.
  const ir::Scalar endless{type.element, 0, std::numeric_limits<double>::infinity()};
  return ir::constant(ir::Scalar::from_bits(endless.to_bits(), type.element));
}

Value max_value(Type type) {
  const DType element = unpacked(type, "T.max_value");
  return is_float(element) ? ir::real(largest_finite(element), element) : ir::identity_of(ir::Combiner::Min, element);
}

Value min_value(Type type) {
  const DType element = unpacked(type, "T.min_value");
  if (element == DType::Float8E8M0) return ir::constant(ir::Scalar::from_bits(0, element));
  return is_float(element) ? ir::real(-largest_finite(element), element) : ir::identity_of(ir::Combiner::Max, element);
}

}  // namespace tilewright::language
