#include "language/math.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "language/builder.h"
#include "support/numbers.h"

namespace tilewright::language {
namespace {

using ir::Op;

Value like(const Value& model, double number) { return convert(number, model.type); }
Value as_float(const Value& value) { return is_float(value.type.element) ? value : convert(value, DType::Float32); }

// What is made of sizes alone, as in a parameter's shape, is taken not to be.
bool may_be_negative(const ir::Expr& divisor) {
  if (const auto number = ir::as_integer(divisor)) return *number < 0;
  if (!is_signed(divisor->type) || !Builder::active()) return false;
  Builder& b = builder();
  return (b.inside(Scope::Kind::Kernel) || b.uses_scalar_parameter(divisor)) && !b.proves(divisor >= 0);
}

// The usual sum rounds up only for a positive divisor, and would wrap in a narrow type or near the top of int32.
Value ceildiv(const Values& x) {
  for (const Value& operand : x) as_index(operand, "an operand of T.ceildiv");
  const Type type = common_type(x[0], x[1]);
  const auto a = ir::as_integer(x[0].expr), b = ir::as_integer(x[1].expr);
  if (a && b > 0) return ir::integer(floor_div(*a, *b) + (*a % *b != 0), type.element);
  if (may_be_negative(x[1].expr) || bits(type.element) < 32)
    return compute(Op::Add, {compute(Op::FloorDiv, x), convert(truth(compute(Op::FloorMod, x)), type)});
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

// Narrow floats compute as float32 does, and are rounded once.
template <Value (*function)(const Values&)>
Value in_full_precision(const Values& given) {
  const Type type = as_float(convert(given[0], common_type(given[0], given.back()))).type;
  Values wide;
  for (const Value& operand : given)
    wide.push_back(convert(operand, bits(type.element) < 32 ? Type(DType::Float32, type.lanes) : type));
  return convert(function(wide), type);
}

Value add(const Value& a, const Value& b) { return compute(Op::Add, {a, b}); }
Value multiply(const Value& a, const Value& b) { return compute(Op::Mul, {a, b}); }
Value divide(const Value& a, const Value& b) { return compute(Op::Div, {a, b}); }
Value root(const Value& a) { return compute(Op::Sqrt, {a}); }

Value sigmoid(const Values& x) { return divide(1, add(1, compute(Op::Exp, {compute(Op::Neg, x)}))); }

// asinh and acosh are log(2x) to the last digit well before their formulas overflow.
Value unless_huge(const Value& x, const Value& usual) {
  return select(compute(Op::Lt, {1e9, x}), add(compute(Op::Log, {x}), std::numbers::ln2), usual);
}

Value inverse_sinh(const Values& x) {
  const Value size = compute(Op::Abs, x), square = multiply(size, size);
  const Value usual = compute(Op::Log1p, {add(size, divide(square, add(1, root(add(1, square)))))});
  return compute(Op::Copysign, {unless_huge(size, usual), x[0]});
}

Value inverse_cosh(const Values& x) {
  const Value excess = add(x[0], -1);
  return unless_huge(x[0], compute(Op::Log1p, {add(excess, multiply(root(excess), root(add(x[0], 1))))}));
}

Value inverse_tanh(const Values& x) {
  const Value size = compute(Op::Abs, x);
  const Value twice = compute(Op::Log1p, {divide(add(size, size), compute(Op::Sub, {1, size}))});
  return compute(Op::Copysign, {multiply(twice, 0.5), x[0]});
}

// Squares only the ratio of the sides, which cannot overflow. Their sum is right where one is zero or a NaN.
Value hypotenuse(const Values& x) {
  const Value a = compute(Op::Abs, {x[0]}), b = compute(Op::Abs, {x[1]});
  const Value longer = compute(Op::Max, {a, b}), ratio = divide(compute(Op::Min, {a, b}), longer);
  const Value usual = multiply(longer, root(compute(Op::Fma, {ratio, ratio, 1})));
  const Value has_area = compute(Op::And, {compute(Op::Lt, {0, a}), compute(Op::Lt, {0, b})});
  return select(compute(Op::IsInf, {longer}), longer, select(has_area, usual, add(a, b)));
}

// It takes three float64 powers of two to reach from any float64 to any other.
Value scale_by_power_of_two(const Values& x) {
  const auto power = [](const Value& exponent) {
    return reinterpret(compute(Op::Shl, {convert(add(exponent, 1023), DType::Int64), 52}), DType::Float64);
  };
  const Value exponent = convert(call("clamp", {x[1], -3000, 3000}), DType::Int32);
  const Value third = compute(Op::TruncDiv, {exponent, 3}), rest = compute(Op::Sub, {exponent, add(third, third)});
  return convert(multiply(multiply(multiply(x[0], power(third)), power(third)), power(rest)), as_float(x[0]).type);
}

Value next_after(const Values& x) {
  const Value from = as_float(x[0]), to = convert(x[1], from.type);
  const DType word = unsigned_type(bits(from.type.element));
  const auto moved = [&](const Value& start, int steps) {
    return reinterpret(add(reinterpret(start, word), convert(steps, word)), from.type);
  };
  const Value outward = compute(Op::Eq, {compute(Op::Lt, {from, to}), compute(Op::Lt, {0, from})});
  const Value next =
      select(from, select(outward, moved(from, 1), moved(from, -1)), moved(compute(Op::Copysign, {from, to}), 1));
  const Value differ = compute(Op::Or, {compute(Op::Lt, {from, to}), compute(Op::Lt, {to, from})});
  return select(differ, next, select(compute(Op::IsNan, {from}), from, to));
}

struct Function {
  std::string_view name;
  size_t arity;
  Value (*make)(const Values&);
};
constexpr Function functions[] = {
    {"sigmoid", 1, in_full_precision<sigmoid>},
    {"clamp", 3, [](const Values& x) { return compute(Op::Min, {compute(Op::Max, {x[0], x[1]}), x[2]}); }},
    {"ceildiv", 2, ceildiv},
    {"align_up", 2, [](const Values& x) { return compute(Op::Mul, {ceildiv(x), x[1]}); }},
    {"isfinite", 1, is_finite},
    {"clz", 1, [](const Values& x) { return convert(compute(Op::Clz, x), DType::Int32); }},
    {"ffs", 1, first_set_bit},
    {"round_away", 1, round_away},
    {"pow", 2, power},
    {"asinh", 1, in_full_precision<inverse_sinh>},
    {"acosh", 1, in_full_precision<inverse_cosh>},
    {"atanh", 1, in_full_precision<inverse_tanh>},
    {"hypot", 2, in_full_precision<hypotenuse>},
    {"ldexp", 2, scale_by_power_of_two},
    {"nextafter", 2, next_after},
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

Value round_stochastically(const Value& value, Type type, const Value& random_bits) {
  const DType narrow = unpacked(type, "stochastic rounding");
  if (!is_float(narrow) || bits(narrow) > 16 || narrow == DType::Float8E8M0)
    refuse("stochastic rounding goes to a signed float of 16 bits or fewer, not ", type);
  const double step = decode_float(encode_float(1, narrow) + 1, narrow) - 1;  // from 1 to the next number
  const int dropped = (1 << (23 + std::ilogb(step))) - 1;
  const double least_normal = decode_float(1, narrow) / step;

  // Subnormal numbers lie as far apart as the least normal ones, so they are rounded among those.
  const Value x = convert(value, DType::Float32);
  const Value size = compute(Op::Min, {compute(Op::Abs, {x}), largest_finite(narrow)});
  const Value lift = select(compute(Op::Lt, {size, least_normal}), least_normal, 0.0);
  const Value noise = compute(Op::BitAnd, {convert(random_bits, DType::UInt32), dropped});
  const Value kept = compute(Op::BitAnd, {add(reinterpret(add(size, lift), DType::UInt32), noise), ~dropped});
  const Value result = compute(Op::Copysign, {compute(Op::Sub, {reinterpret(kept, DType::Float32), lift}), x});
  return convert(select(compute(Op::IsNan, {x}), x, result), type);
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
