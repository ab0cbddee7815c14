#include <algorithm>
#include <cctype>

#include "language/builder.h"
#include "language/math.h"
#include "language/threads.h"

namespace tilewright::language {
namespace {

using ir::Op;
using Warp = ir::WarpOp::Kind;
using enum DType;

// CUDA functions that are one of the language's own, on operands of one type.
struct Synonym {
  std::string_view cuda;
  std::string_view function;
  DType type;
};
constexpr Synonym synonyms[] = {
    {"__popc", "popcount", UInt32},    {"__popcll", "popcount", UInt64},  {"__clz", "clz", UInt32},
    {"__clzll", "clz", UInt64},        {"__ffs", "ffs", UInt32},          {"__ffsll", "ffs", UInt64},
    {"__fmaf_rn", "fma", Float32},     {"__fmul_rn", "fmul", Float32},    {"fabsf", "abs", Float32},
    {"fmaxf", "max", Float32},         {"fminf", "min", Float32},         {"rintf", "round", Float32},
    {"nearbyintf", "round", Float32},  {"roundf", "round_away", Float32}, {"__fdividef", "div", Float32},
    {"__frsqrt_rn", "rsqrt", Float32}, {"__hmax", "max", Float16},        {"__hmin", "min", Float16},
};

struct Conversion {
  std::string_view cuda;
  DType from;
  DType to;
  enum { Nearest, TowardZero, Bits } mode;
};
constexpr Conversion conversions[] = {
    {"__float_as_int", Float32, Int32, Conversion::Bits},
    {"__float_as_uint", Float32, UInt32, Conversion::Bits},
    {"__int_as_float", Int32, Float32, Conversion::Bits},
    {"__uint_as_float", UInt32, Float32, Conversion::Bits},
    {"__half2float", Float16, Float32, Conversion::Nearest},
    {"__bfloat162float", BFloat16, Float32, Conversion::Nearest},
    {"__float2half", Float32, Float16, Conversion::Nearest},
    {"__float2half_rn", Float32, Float16, Conversion::Nearest},
    {"__float2half_rz", Float32, Float16, Conversion::TowardZero},
    {"__float2bfloat16", Float32, BFloat16, Conversion::Nearest},
    {"__float2bfloat16_rn", Float32, BFloat16, Conversion::Nearest},
    {"__float2bfloat16_rz", Float32, BFloat16, Conversion::TowardZero},
    {"__float2int_rn", Float32, Int32, Conversion::Nearest},
    {"__float2int_rz", Float32, Int32, Conversion::TowardZero},
    {"__int2float_rn", Int32, Float32, Conversion::Nearest},
};

constexpr std::pair<std::string_view, Warp> shuffles[] = {{"__shfl_sync", Warp::Shuffle},
                                                          {"__shfl_xor_sync", Warp::ShuffleXor},
                                                          {"__shfl_up_sync", Warp::ShuffleUp},
                                                          {"__shfl_down_sync", Warp::ShuffleDown}};
constexpr std::pair<std::string_view, Warp> votes[] = {{"__ballot_sync", Warp::Ballot},
                                                       {"__any_sync", Warp::Any},
                                                       {"__all_sync", Warp::All},
                                                       {"__match_any_sync", Warp::MatchAny}};
constexpr std::pair<std::string_view, ir::Combiner> warp_reductions[] = {
    {"__reduce_add_sync", ir::Combiner::Sum},  {"__reduce_max_sync", ir::Combiner::Max},
    {"__reduce_min_sync", ir::Combiner::Min},  {"__reduce_and_sync", ir::Combiner::BitAnd},
    {"__reduce_or_sync", ir::Combiner::BitOr}, {"__reduce_xor_sync", ir::Combiner::BitXor}};

Value converted(const Conversion& conversion, const Value& argument) {
  const Value value = convert(argument, conversion.from);
  if (conversion.mode == Conversion::Bits) return reinterpret(value, conversion.to);
  if (is_integer(conversion.to))
    return convert(conversion.mode == Conversion::Nearest ? compute(Op::Round, {value}) : value, conversion.to);
  const Value nearest = convert(value, conversion.to);
  if (conversion.mode == Conversion::Nearest) return nearest;
  // Where the nearest value lies farther from zero, the one before it is wanted.
  const Value overshot =
      compute(Op::Lt, {compute(Op::Abs, {value}), compute(Op::Abs, {convert(nearest, conversion.from)})});
  return reinterpret(compute(Op::Sub, {reinterpret(nearest, UInt16), convert(overshot, UInt16)}), conversion.to);
}

Value call_on(std::string_view function, DType type, Values arguments) {
  for (Value& argument : arguments) argument = convert(argument, type);
  return call(function, arguments);
}

Value permute_bytes(const Values& x) {
  const auto wide = [](const Value& word) { return convert(convert(word, UInt32), UInt64); };
  const Value bytes = compute(Op::BitOr, {wide(x[0]), compute(Op::Shl, {wide(x[1]), 32})});
  Values picked;
  for (int i = 0; i < 4; ++i) {
    const Value selector = compute(Op::BitAnd, {compute(Op::Shr, {convert(x[2], UInt32), 4 * i}), 7});
    picked.push_back(compute(Op::Shr, {bytes, compute(Op::Mul, {selector, 8})}));
  }
  return pack(picked, {UInt8, 4}).expr;
}

// Absent for a function that has no value, and nothing for one that is not built in.
std::optional<Value> built_in(std::string_view name, const Values& x) {
  for (const Synonym& synonym : synonyms) {
    if (synonym.cuda == name)
      return call_on(synonym.function, name.starts_with("__h") && !x.empty() ? x[0].type.element : synonym.type, x);
  }
  for (const Conversion& conversion : conversions) {
    if (conversion.cuda == name && x.size() == 1) return converted(conversion, x[0]);
  }
  for (const auto& [cuda, kind] : shuffles) {
    if (cuda != name || x.size() < 3) continue;
    return shuffle(kind, x[1], x[2], x.size() > 3 ? static_cast<int>(static_integer(x[3], "a shuffle's width")) : 32,
                   x[0]);
  }
  for (const auto& [cuda, kind] : votes) {
    if (cuda == name && x.size() == 2) return vote(kind, x[1], x[0]);
  }
  for (const auto& [cuda, combiner] : warp_reductions) {
    if (cuda == name && x.size() == 2 && ir::is_constant(convert(x[0], UInt32).expr, 0xFFFFFFFF))
      return warp_reduce(combiner, x[1]);
  }
  if (name == "__activemask") return vote(Warp::ActiveMask, {});
  if (name == "__byte_perm" && x.size() == 3) return permute_bytes(x);
  if (name == "__umulhi" && x.size() == 2) {
    return compute(Op::Shr, {compute(Op::Mul, {convert(convert(x[0], UInt32), UInt64), convert(x[1], UInt32)}), 32});
  }
  if (name == "__syncthreads" || name == "__syncwarp") {
    name == "__syncwarp" ? sync_warp(x.empty() ? Value() : x[0]) : sync_threads();
    return Value();
  }
  // expf, __expf and the rest of the float32 library.
  if (name.starts_with("__")) name.remove_prefix(2);
  if (!name.ends_with('f')) return {};
  name.remove_suffix(1);
  const auto op = ir::op_named(name);
  if (op && ir::info(*op).domain == ir::Domain::Floats && ir::info(*op).arity == std::ssize(x))
    return call_on(name, Float32, x);
  return {};
}

// The name is written into device code.
void check_name(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("_:<>, ").find(c) != std::string_view::npos;
  };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    refuse("'", name, "' is not the name of a function\nhelp: put code in T.import_source, and call it by name");
  }
}

}  // namespace

Value call_extern(std::optional<Type> type, std::string_view function, const Values& arguments, bool pure) {
  Builder& b = builder();
  const bool in_prelude =
      b.kernel().prelude.find(concat(" ", function, "(")) != std::string::npos && !function.starts_with("__");
  if (const auto result = in_prelude ? std::nullopt : built_in(function, arguments)) {
    return type && result->defined() ? convert(*result, *type) : Value();
  }
  check_name(function);
  ir::Exprs exprs;
  for (const Value& argument : arguments) {
    exprs.push_back(argument.expr);
    pure = pure && !argument.expr.is(Op::Address);
  }
  if (pure && type) return {ir::foreign(std::string(function), type->stored(), std::move(exprs)), *type};
  const ir::Var result = type ? b.provisional(ir::variable("result", type->stored())) : ir::Var();
  b.emit(ir::Call{std::string(function), std::move(exprs), result});
  return type ? Value(result, *type) : Value();
}

}  // namespace tilewright::language
