// Scalar operations, with the meaning that ir::apply gives them. Each expression has exactly the C type of its dtype.
#include <bit>
#include <cmath>

#include "cuda/printer/kernel_printer.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::cuda {

using codegen::call;
using codegen::Code;
using codegen::infix;
using codegen::is_narrow_float;
using ir::Op;

namespace {

Code number(int64_t value) { return {concat(value)}; }

// Where rounding the result once is the same as rounding it to float32 first.
bool has_narrow_instruction(const ir::Expr& expr) {
  const bool is_basic =
      expr.is(Op::Add) || expr.is(Op::Sub) || expr.is(Op::Mul) || expr.is(Op::Min) || expr.is(Op::Max);
  return is_basic && bits(expr->type) == 16;
}

// The shift in a 16-bit float's `bitcast(cast(word >> n * 16))`, if the expression is that.
ir::Expr half_of_word(const ir::Expr& expr) {
  if (bits(expr->type) != 16 || !is_float(expr->type) || !expr[0].is(Op::Cast)) return {};
  const ir::Expr& shift = expr[0][0];
  const bool matches =
      shift.is(Op::Shr) && bits(shift->type) == 32 && shift[1].is(Op::Mul) && ir::is_constant(shift[1][1], 16);
  return matches ? shift : ir::Expr();
}

std::string math_function(Op op, bool is_double, bool fast) {
  const std::string_view suffix = is_double ? "" : "f";
  const std::string_view name = ir::info(op).name;
  switch (op) {
    case Op::IsNan:
    case Op::IsInf: return std::string(name);
    case Op::MulUnfused: return is_double ? "__dmul_rn" : "__fmul_rn";
    case Op::Round: return concat("rint", suffix);
    case Op::Abs:
    case Op::Min:
    case Op::Max: return concat('f', name, suffix);
    case Op::Exp:
    case Op::Exp2: return fast && !is_double ? concat("tw_fast_", name) : concat(name, suffix);
    default: return concat(name, suffix);
  }
}

}  // namespace

std::string KernelPrinter::type_name(DType type) const {
  switch (type) {
    case DType::Int4: return Printer::type_name(DType::Int8);
    case DType::Float4E2M1: return "tw_float4_e2m1";
    case DType::Float8E4M3: return "tw_float8_e4m3";
    case DType::Float8E5M2: return "tw_float8_e5m2";
    case DType::Float8E8M0: return "tw_float8_e8m0";
    case DType::BFloat16: return "tw_bfloat16";
    case DType::Float16: return "tw_half";
    default: return Printer::type_name(type);
  }
}

Code KernelPrinter::expression(const ir::Expr& expr) {
  switch (expr->op) {
    case Op::Constant: return constant(expr->value);
    case Op::Cast: return cast(expr[0], expr->type);
    case Op::Bitcast:
      if (const ir::Expr shift = half_of_word(expr); shift.defined())
        return call(concat("tw_half_at<", type_name(expr->type), '>'), {expression(shift[0]), expression(shift[1])});
      return bitcast(expression(expr[0]), expr[0]->type, expr->type);
    case Op::Foreign: return foreign_call(expr->name, expr->operands, expr->type);
    case Op::Load:
      if (!is_packed(expr->element())) break;
      return call(concat("tw_get<", type_name(expr->type), '>'),
                  {array(expr->buffer->storage, DType::UInt32), expression(expr[0])});
    default:
      if (ir::info(expr->op).domain == ir::Domain::Special || expr.is(Op::InBounds)) break;
      return is_float(expr[0]->type) ? float_operation(expr) : integer_operation(expr);
  }
  return Printer::expression(expr);
}

// Wraps or rounds the result of arithmetic that was done on ints or floats.
Code KernelPrinter::narrowed(const Code& value, DType type) const {
  if (type == DType::Int4) return call("tw_int4", {value});
  return bits(type) < 32 ? converted(value, type) : value;
}

// A narrow float as a float; anything else as it is.
Code KernelPrinter::widened(const ir::Expr& expr) {
  if (!is_narrow_float(expr->type)) return expression(expr);
  if (expr.is(Op::Constant)) return constant({DType::Float32, 0, expr->value.real});
  return converted(expression(expr), DType::Float32);
}

Code KernelPrinter::constant(const ir::Scalar& value) const {
  const DType type = value.type;
  if (!is_float(type)) return type == DType::Bool ? codegen::literal(value) : wrapped(codegen::literal(value), type);
  if (std::isfinite(value.real)) return narrowed(codegen::literal(value), type);
  if (type == DType::Float8E5M2 && std::isinf(value.real)) {  // which a conversion would saturate
    return bitcast(constant({DType::UInt8, value.real < 0 ? 0xFC : 0x7C}), DType::UInt8, type);
  }
  Code special{std::isnan(value.real) ? "tw_nan" : "tw_infinity"};
  if (value.real < 0) special = codegen::prefix("-", special);
  return type == DType::Float32 ? special : converted(special, type);
}

Code KernelPrinter::cast(const ir::Expr& value, DType type) {
  const DType from = value->type;
  const Code source = widened(value);
  if (type == DType::Bool) return infix(source, "!=", number(0));
  if (is_narrow_float(type)) {
    // Large integers do lose bits in a float, but only these two formats reach that far.
    const bool has_range = type == DType::BFloat16 || type == DType::Float8E8M0;
    const bool rounds_twice = from == DType::Float64 || (has_range && is_integer(from) && bits(from) >= 32);
    return converted(rounds_twice ? call("tw_round_to_odd", {source}) : source, type);
  }
  if (is_float(from) && !is_float(type)) {
    return narrowed(call(concat(is_signed(type) ? "tw_to_int" : "tw_to_uint", bits(type) == 64 ? 64 : 32), {source}),
                    type);
  }
  if (is_narrow_float(from) && type == DType::Float32) return source;
  return bits(type) < 32 ? narrowed(source, type) : converted(source, type);
}

Code KernelPrinter::bitcast(const Code& value, DType from, DType type) const {
  const auto reinterpreted = [&](const Code& source, DType result) {
    return call(concat("tw_bitcast<", type_name(result), '>'), {source});
  };
  if (type == DType::Int4 || type == DType::Bool) return narrowed(reinterpreted(value, DType::UInt8), type);
  if (from == DType::Int4) return reinterpreted(converted(infix(value, "&", number(15)), DType::UInt8), type);
  return is_float(from) || is_float(type) ? reinterpreted(value, type) : converted(value, type);
}

Code KernelPrinter::foreign_call(const std::string& name, const ir::Exprs& arguments, std::optional<DType> result) {
  std::vector<Code> codes = expressions(arguments);
  for (size_t index = 0; index < codes.size(); ++index) {
    const ir::Expr& argument = arguments[index];
    const bool is_address = argument.is(Op::Address);
    const std::string_view theirs = module_.imports.type_name(is_address ? argument->buffer->type : argument->type);
    if (theirs.empty()) continue;
    codes[index] = is_address ? codegen::prefix(concat('(', theirs, "*)"), codes[index])
                              : call(concat("tw_bitcast<", theirs, '>'), {codes[index]});
  }
  const Code value = call(name, codes);
  return result ? converted(is_narrow_float(*result) ? converted(value, DType::Float32) : value, *result) : value;
}

void KernelPrinter::print(const ir::Call& foreign) {
  const std::optional type = foreign.result.defined() ? std::optional(foreign.result->type) : std::nullopt;
  define(foreign.result, foreign_call(foreign.name, foreign.arguments, type));
}

Code KernelPrinter::integer_operation(const ir::Expr& expr) {
  const DType type = expr[0]->type;
  const int width = bits(type);
  const int64_t right = expr->operands.size() == 2 ? ir::as_integer(expr[1]).value_or(-1) : -1;
  const auto helper = [&](std::string_view name) { return narrowed(call(name, expressions(expr->operands)), type); };
  const auto binary = [&](std::string_view symbol, const Code& b) {
    return narrowed(infix(expression(expr[0]), symbol, b), type);
  };
  const auto bit_count = [&](std::string_view name) {
    if (width == 64) return call(concat(name, "ll"), {expression(expr[0])});
    return call(name, {width == 32 ? expression(expr[0]) : infix(expression(expr[0]), "&", number((1 << width) - 1))});
  };

  switch (expr->op) {
    case Op::Min: return helper("min");
    case Op::Max: return helper("max");
    case Op::Abs: return is_signed(type) ? helper(width == 64 ? "llabs" : "abs") : expression(expr[0]);
    case Op::FloorDiv:
      if (!is_signed(type)) return binary("/", expression(expr[1]));
      if (!is_power_of_two(right)) return helper("tw_floor_div");
      return binary(">>", number(std::countr_zero(static_cast<uint64_t>(right))));
    case Op::FloorMod:
      if (!is_signed(type)) return binary("%", expression(expr[1]));
      return is_power_of_two(right) ? binary("&", number(right - 1)) : helper("tw_floor_mod");
    case Op::Shl: return right >= 0 && right < width ? binary("<<", number(right)) : helper("tw_shift_left");
    case Op::Shr: return right >= 0 && right < width ? binary(">>", number(right)) : helper("tw_shift_right");
    case Op::Popcount: return converted(bit_count("__popc"), type);
    case Op::Clz:
      return width < 32 ? narrowed(infix(bit_count("__clz"), "-", number(32 - width)), type)
                        : converted(bit_count("__clz"), type);
    default: {
      const Code result = Printer::expression(expr);
      return expr->type == DType::Int4 ? narrowed(result, type) : result;
    }
  }
}

Code KernelPrinter::float_operation(const ir::Expr& expr) {
  const DType type = expr[0]->type;
  if (has_narrow_instruction(expr)) {
    return call(module_.wrappers.narrow_arithmetic(expr->op, type, architecture()), expressions(expr->operands));
  }
  std::vector<Code> operands;
  for (const ir::Expr& operand : expr->operands) operands.push_back(widened(operand));

  const ir::OpInfo& op = ir::info(expr->op);
  Code result;
  if (op.infix.empty()) {
    result =
        call(math_function(expr->op, type == DType::Float64, module_.program.function.options.fast_math), operands);
  } else {
    result = op.arity == 1 ? codegen::prefix(op.infix, operands[0]) : infix(operands[0], op.infix, operands[1]);
  }
  return op.gives_bool ? result : narrowed(result, type);
}

}  // namespace tilewright::cuda
