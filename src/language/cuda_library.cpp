#include "language/cuda_library.h"

#include <algorithm>
#include <utility>

#include "analysis/stand_ins.h"
#include "language/builder.h"
#include "language/math.h"
#include "language/threads.h"
#include "support/text.h"

namespace tilewright::language {
namespace {

using ir::Op;
using Warp = ir::WarpOp::Kind;
using enum DType;

using Names = std::initializer_list<std::string_view>;
bool is_among(std::string_view name, Names names) { return std::find(names.begin(), names.end(), name) != names.end(); }

bool take_suffix(std::string_view& name, std::string_view suffix) {
  const bool found = name.ends_with(suffix);
  if (found) name.remove_suffix(suffix.size());
  return found;
}

// Functions that are one of the language's own, on operands of one type. Float16 stands for either 16-bit float.
struct Synonym {
  std::string_view cuda;
  std::string_view function;
  DType type;
};
constexpr Synonym synonyms[] = {
    {"__popc", "popcount", UInt32},    {"__popcll", "popcount", UInt64},   {"__clz", "clz", UInt32},
    {"__clzll", "clz", UInt64},        {"__ffs", "ffs", UInt32},           {"__ffsll", "ffs", UInt64},
    {"__fmaf_rn", "fma", Float32},     {"__fmaf_ieee_rn", "fma", Float32}, {"__fmul_rn", "fmul", Float32},
    {"__frsqrt_rn", "rsqrt", Float32}, {"__hmax", "max", Float16},         {"__hmin", "min", Float16},
    {"__habs", "abs", Float16},        {"__hneg", "neg", Float16},         {"__hadd", "add", Float16},
    {"__hsub", "sub", Float16},        {"__hmul", "mul", Float16},         {"__hfma", "fma", Float16},
};

constexpr std::pair<std::string_view, std::string_view> c_names[] = {{"fabs", "abs"},        {"fmax", "max"},
                                                                     {"fmin", "min"},        {"rint", "round"},
                                                                     {"nearbyint", "round"}, {"round", "round_away"}};

// As conversions spell them.
constexpr std::pair<std::string_view, DType> c_types[] = {
    {"float", Float32}, {"double", Float64}, {"half", Float16}, {"bfloat16", BFloat16},
    {"int", Int32},     {"uint", UInt32},    {"short", Int16},  {"ushort", UInt16},
    {"ll", Int64},      {"longlong", Int64}, {"ull", UInt64}};

constexpr std::pair<std::string_view, Op> roundings[] = {
    {"_rn", Op::Round}, {"_rz", Op::Trunc}, {"_rd", Op::Floor}, {"_ru", Op::Ceil}};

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

Values all_as(DType type, Values arguments) {
  for (Value& argument : arguments) argument = convert(argument, type);
  return arguments;
}

Value call_on(std::string_view function, DType type, const Values& x) { return call(function, all_as(type, x)); }

Value permute_bytes(const Values& x) {
  const Value bytes = pack({x[0], x[1]}, {UInt32, 2}).expr;
  Values picked;
  for (int i = 0; i < 4; ++i) {
    const Value selector = compute(Op::BitAnd, {compute(Op::Shr, {convert(x[2], UInt32), 4 * i}), 7});
    picked.push_back(compute(Op::Shr, {bytes, compute(Op::Mul, {selector, 8})}));
  }
  return pack(picked, {UInt8, 4}).expr;
}

Value reverse_bits(const Value& given) {
  Value word = convert(given, UInt32);
  for (const auto& [shift, mask] :
       {std::pair{1, 0x55555555}, {2, 0x33333333}, {4, 0x0F0F0F0F}, {8, 0x00FF00FF}, {16, 0x0000FFFF}}) {
    word = compute(Op::BitOr, {compute(Op::Shl, {compute(Op::BitAnd, {word, mask}), shift}),
                               compute(Op::BitAnd, {compute(Op::Shr, {word, shift}), mask})});
  }
  return word;
}

// Where the nearest 16-bit float lies farther from zero, the one before it is wanted.
Value toward_zero(const Value& value, DType type) {
  const Value nearest = convert(value, type);
  const Value overshot = compute(Op::Lt, {compute(Op::Abs, {value}), compute(Op::Abs, {convert(nearest, value.type)})});
  return reinterpret(compute(Op::Sub, {reinterpret(nearest, UInt16), convert(overshot, UInt16)}), type);
}

// __float_as_int, __half2float, __float2int_rd and so on.
std::optional<Value> conversion(std::string_view name, const Value& argument) {
  Op rounding = Op::Round;
  for (const auto& [suffix, op] : roundings) {
    if (take_suffix(name, suffix)) rounding = op;
  }
  for (const auto& [source, from] : c_types) {
    for (const auto& [target, to] : c_types) {
      if (name == concat("__", source, "_as_", target)) return reinterpret(convert(argument, from), to);
      if (name != concat("__", source, '2', target)) continue;
      const Value value = convert(argument, from);
      if (is_integer(to) && bits(to) >= 32) return convert(compute(rounding, {value}), to);
      if (is_float(to) && rounding == Op::Round) return convert(value, to);
      if (is_float(to) && rounding == Op::Trunc && from == Float32 && bits(to) == 16) return toward_zero(value, to);
    }
  }
  return {};
}

// __vmaxu2, __vcmpeq4 and so on: the bytes or halves of a word, each on its own.
std::optional<Value> within_word(std::string_view name, const Values& x) {
  const int lanes = take_suffix(name, "2") ? 2 : take_suffix(name, "4") ? 4 : 0;
  if (lanes == 0 || x.size() != 2 || !take_prefix(name, "__v")) return {};
  const bool has_sign = !take_suffix(name, "u") && take_suffix(name, "s");
  const bool compares = take_prefix(name, "cmp");
  if (!is_among(name, {"add", "sub", "max", "min", "eq", "ne", "lt", "le", "gt", "ge"})) return {};
  const Type type(has_sign ? (lanes == 2 ? Int16 : Int8) : unsigned_type(32 / lanes), lanes);
  const bool mirrored = take_prefix(name, "g");
  Values results;
  for (int i = 0; i < lanes; ++i) {
    const auto part = [&](const Value& word) { return lane(reinterpret(convert(word, UInt32), type), i); };
    const Value result =
        mirrored ? call(concat('l', name), {part(x[1]), part(x[0])}) : call(name, {part(x[0]), part(x[1])});
    results.push_back(compares ? select(result, -1, 0) : result);
  }
  return pack(results, type).expr;
}

std::optional<Value> on_integers(std::string_view name, const Values& x) {
  if (name == "__brev" && x.size() == 1) return reverse_bits(x[0]);
  if (name == "__byte_perm" && x.size() == 3) return permute_bytes(x);
  if (is_among(name, {"__umulhi", "__mulhi"}) && x.size() == 2) {
    const DType word = name == "__mulhi" ? Int32 : UInt32, wide = name == "__mulhi" ? Int64 : UInt64;
    const Value product = compute(Op::Mul, {convert(convert(x[0], word), wide), convert(convert(x[1], word), wide)});
    return convert(compute(Op::Shr, {product, 32}), word);
  }
  if (is_among(name, {"__funnelshift_l", "__funnelshift_r"}) && x.size() == 3) {
    const Value shift = compute(Op::BitAnd, {convert(x[2], Int32), 31});
    const Value both = pack({x[0], x[1]}, {UInt32, 2}).expr;
    return convert(compute(Op::Shr, {both, name.ends_with('r') ? shift : compute(Op::Sub, {32, shift})}), UInt32);
  }
  return within_word(name, x);
}

// exp, expf, __expf and the rest of C's library; __fadd_rn and its kin.
std::optional<Value> on_floats(std::string_view name, const Values& x) {
  if (const auto op = analysis::approximated_by(name)) {
    const ir::Expr exact = compute(*op, all_as(Float32, x)).expr;
    const bool on_device = exact.is(*op) && builder().inside(Scope::Kind::Kernel);
    return on_device ? ir::foreign(std::string(name), Float32, exact->operands) : exact;
  }
  if (name == "__saturatef" && x.size() == 1) return call_on("clamp", Float32, {x[0], 0, 1});
  if (is_among(name, {"__fadd_rn", "__fsub_rn", "__fdiv_rn", "__frcp_rn", "__fsqrt_rn"})) {
    if (x.size() != (is_among(name, {"__frcp_rn", "__fsqrt_rn"}) ? 1 : 2)) return {};
    return rounded(name.substr(3, name.size() - 6), "rn", all_as(Float32, x));
  }
  take_prefix(name, "__");
  const bool is_single = name != "erf" && take_suffix(name, "f");
  // C++ overloads the plain names for floats of either width.
  const DType type =
      is_single || (!x.empty() && x[0].type != Type(Float64) && is_float(x[0].type.element)) ? Float32 : Float64;
  for (const auto& [in_c, ours] : c_names) {
    if (name == in_c) return call_on(ours, type, x);
  }
  if (is_among(name, {"asinh", "acosh", "atanh", "hypot", "ldexp", "nextafter"})) return call_on(name, type, x);
  const auto op = ir::op_named(name);
  if (op && ir::info(*op).domain == ir::Domain::Floats && ir::info(*op).arity == std::ssize(x))
    return call_on(name, type, x);
  return {};
}

std::optional<Value> among_threads(std::string_view name, const Values& x) {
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
  if (name == "__syncthreads" || name == "__syncwarp") {
    name == "__syncwarp" ? sync_warp(x.empty() ? Value() : x[0]) : sync_threads();
    return Value();
  }
  return {};
}

}  // namespace

std::optional<Value> call_cuda_library(std::string_view name, const Values& arguments) {
  for (const Synonym& synonym : synonyms) {
    if (synonym.cuda != name || arguments.empty()) continue;
    if (synonym.type != Float16) return call_on(synonym.function, synonym.type, arguments);
    if (is_float(arguments[0].type.element)) return call_on(synonym.function, arguments[0].type.element, arguments);
  }
  if (const auto result = arguments.size() == 1 ? conversion(name, arguments[0]) : std::nullopt) return result;
  for (const auto family : {among_threads, on_integers, on_floats}) {
    if (const auto result = family(name, arguments)) return result;
  }
  return {};
}

}  // namespace tilewright::language
