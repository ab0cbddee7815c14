#include "sim/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "support/numbers.h"

namespace tilewright::sim {
namespace {

using ir::Op;

constexpr uint64_t all_bits = ~uint64_t{0};

float as_float(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
uint64_t from_float(float value) { return std::bit_cast<uint32_t>(value); }

struct Computation {
  Op op;
  DType type;
  std::span<const Operand> operands;
  Lanes lanes;
  Value& result;
  Lanes undefined = 0;

  const Value& a() const { return *operands.front().value; }
  const Value& b() const { return *operands.back().value; }

  uint64_t by_reference(int lane) {
    std::array<ir::Scalar, 3> scalars;
    for (size_t i = 0; i < operands.size(); ++i) scalars[i] = scalar_of((*operands[i].value)[lane], operands[i].type);
    const std::optional<ir::Scalar> answer = ir::apply(op, type, std::span(scalars.data(), operands.size()));
    if (!answer) undefined |= only(lane);
    return answer ? bits_of(*answer) : 0;
  }

  template <class Function>
  bool each_integer(Function function) {
    const Extender extend(type);
    const Value& x = a();
    const Value& y = b();
    for (int lane : Each{lanes}) result.bits[lane] = extend(function(x[lane], y[lane]));
    return true;
  }

  // `overflows(x, y, &result)` computes in 64 bits.
  template <class Function>
  bool each_checked(Function overflows) {
    const Extender extend(type);
    const Value& x = a();
    const Value& y = b();
    Lanes lost = 0;
    for (int lane : Each{lanes}) {
      int64_t wide = 0;
      const bool exceeds = overflows(x.integer(lane), y.integer(lane), &wide);
      result.bits[lane] = extend(wide);
      if (exceeds || result.bits[lane] != static_cast<uint64_t>(wide)) lost |= only(lane);
    }
    if (type == DType::Int32 || type == DType::Int64) undefined = lost & ~x.tainted;
    return true;
  }

  template <class Function>
  bool each_float(Function function) {
    const Value& x = a();
    const Value& y = b();
    for (int lane : Each{lanes}) result.bits[lane] = function(as_float(x[lane]), as_float(y[lane]), lane);
    return true;
  }

  bool quick_division(int64_t divisor) {
    const int shift = std::countr_zero(static_cast<uint64_t>(divisor));
    if (op == Op::FloorDiv) {
      return is_power_of_two(divisor) ? each_integer([=](int64_t x, int64_t) { return x >> shift; })
                                      : each_integer([](int64_t x, int64_t y) { return floor_div(x, y); });
    }
    return is_power_of_two(divisor) ? each_integer([](int64_t x, int64_t y) { return x & (y - 1); })
                                    : each_integer([](int64_t x, int64_t y) { return (x % y + y) % y; });
  }

  // Every type but uint64 keeps its value in an int64.
  bool quick_integers() {
    const int64_t right = b().uniform() ? b().integer(0) : -1;
    const bool in_width = right >= 0 && right < bits(type);
    switch (op) {
      case Op::Add:
        return each_checked([](int64_t x, int64_t y, int64_t* z) { return __builtin_add_overflow(x, y, z); });
      case Op::Sub:
        return each_checked([](int64_t x, int64_t y, int64_t* z) { return __builtin_sub_overflow(x, y, z); });
      case Op::Mul:
        return each_checked([](int64_t x, int64_t y, int64_t* z) { return __builtin_mul_overflow(x, y, z); });
      case Op::Neg: return each_checked([](int64_t x, int64_t, int64_t* z) { return __builtin_sub_overflow(0, x, z); });
      case Op::BitAnd: return each_integer([](uint64_t x, uint64_t y) { return x & y; });
      case Op::BitOr: return each_integer([](uint64_t x, uint64_t y) { return x | y; });
      case Op::BitXor: return each_integer([](uint64_t x, uint64_t y) { return x ^ y; });
      case Op::Min: return each_integer([](int64_t x, int64_t y) { return std::min(x, y); });
      case Op::Max: return each_integer([](int64_t x, int64_t y) { return std::max(x, y); });
      case Op::Eq: return each_integer([](int64_t x, int64_t y) { return x == y; });
      case Op::Ne: return each_integer([](int64_t x, int64_t y) { return x != y; });
      case Op::Lt: return each_integer([](int64_t x, int64_t y) { return x < y; });
      case Op::Le: return each_integer([](int64_t x, int64_t y) { return x <= y; });
      case Op::Shl: return in_width && each_integer([](uint64_t x, uint64_t y) { return x << y; });
      case Op::Shr: return in_width && each_integer([](int64_t x, int64_t y) { return x >> y; });
      case Op::FloorDiv:
      case Op::FloorMod: return right > 0 && right <= INT32_MAX && quick_division(right);
      case Op::TruncDiv: return right > 0 && each_integer([](int64_t x, int64_t y) { return x / y; });
      case Op::TruncMod: return right > 0 && each_integer([](int64_t x, int64_t y) { return x % y; });
      case Op::Cast: return is_integer(type) && each_integer([](uint64_t x, uint64_t) { return x; });
      default: return false;
    }
  }

  bool quick_floats() {
    // NaNs and zeros of either sign are left to the reference.
    const auto extreme = [this](float x, float y, int lane) {
      if (!std::islessgreater(x, y)) return by_reference(lane);
      return from_float((x < y) == (op == Op::Min) ? x : y);
    };
    switch (op) {
      case Op::Add: return each_float([](float x, float y, int) { return from_float(x + y); });
      case Op::Sub: return each_float([](float x, float y, int) { return from_float(x - y); });
      case Op::Mul:
      case Op::MulUnfused: return each_float([](float x, float y, int) { return from_float(x * y); });
      case Op::Div: return each_float([](float x, float y, int) { return from_float(x / y); });
      case Op::Lt: return each_float([](float x, float y, int) { return x < y; });
      case Op::Le: return each_float([](float x, float y, int) { return x <= y; });
      case Op::Min:
      case Op::Max: return each_float(extreme);
      default: return false;
    }
  }

  bool quick() {
    const DType from = operands.front().type;
    if (op == Op::Bitcast) return each_integer([](uint64_t x, uint64_t) { return x; });
    if (op == Op::Not) return each_integer([](uint64_t x, uint64_t) { return x == 0; });
    if (op == Op::Cast && type == DType::Float32 && is_float(from) && bits(from) <= 16) {
      return each_integer([table = decoding_table(from)](uint64_t x, uint64_t) { return from_float(table[x]); });
    }
    if (from == DType::Float32) return quick_floats();
    return is_integer(from) && from != DType::UInt64 && quick_integers();
  }

  // Bit operations are followed exactly, so that a word can be assembled from its parts in unwritten memory.
  uint64_t unknown_bits(const Datum& x, const Datum& y) const {
    const bool in_width = y.unknown == 0 && y.bits < static_cast<uint64_t>(bits(type));
    const uint64_t either = x.unknown | y.unknown;
    switch (op) {
      case Op::BitAnd: return either & (x.bits | x.unknown) & (y.bits | y.unknown);
      case Op::BitOr: return either & (~x.bits | x.unknown) & (~y.bits | y.unknown);
      case Op::BitXor:
      case Op::BitNot:
      case Op::Bitcast: return either;
      case Op::Add:
      case Op::Sub:
      case Op::Mul:
      case Op::Neg: return is_integer(type) ? either | -either : all_bits;  // carries go only up
      case Op::Shl: return in_width ? x.unknown << y.bits : all_bits;
      case Op::Shr: return in_width ? static_cast<int64_t>(x.unknown) >> y.bits : all_bits;
      case Op::Cast: return is_integer(type) && is_integer(operands.front().type) ? either : all_bits;
      default: return all_bits;
    }
  }

  void spread_taint() {
    const Extender extend(type);
    for (const Operand& operand : operands) {
      for (int lane : Each{operand.value->tainted & lanes & ~result.tainted}) {
        const uint64_t unknown = extend(unknown_bits(a().get(lane), b().get(lane)));
        result.set(lane, {result.bits[lane], unknown, operand.value->origin[lane]});
      }
    }
  }
};

}  // namespace

uint64_t bits_of(const ir::Scalar& scalar) { return is_float(scalar.type) ? scalar.to_bits() : scalar.integer; }

ir::Scalar scalar_of(uint64_t bits, DType type) {
  if (type == DType::Float32) return {type, 0, as_float(bits)};
  return is_float(type) ? ir::Scalar::from_bits(bits, type) : ir::Scalar{type, static_cast<int64_t>(bits)};
}

Lanes compute(Op op, DType type, std::span<const Operand> operands, Lanes lanes, Value& result) {
  bool uniform = true;
  for (const Operand& operand : operands) uniform &= operand.value->uniform();
  uniform ? result.set_uniform(0) : result.vary();
  Computation computation{op, type, operands, uniform ? only(0) : lanes, result};
  if (!computation.quick()) {
    for (int lane : Each{computation.lanes}) result.bits[lane] = computation.by_reference(lane);
  }
  if (uniform) return computation.undefined != 0 ? lanes : 0;
  computation.spread_taint();
  return computation.undefined & ~computation.b().tainted;
}

Datum combine(ir::Combiner combiner, DType type, const Datum& old, const Datum& value) {
  const Extender extend(type);
  const std::array scalars = {scalar_of(extend(old.bits), type), scalar_of(extend(value.bits), type)};
  const auto apply = [&](Op op) { return bits_of(ir::apply(op, type, scalars).value_or(ir::Scalar{type})); };
  const auto unless_nan = [&](Op op) {
    return std::isnan(scalars[0].real) ? old.bits : std::isnan(scalars[1].real) ? value.bits : apply(op);
  };
  Datum result{0, (old.unknown | value.unknown) != 0 ? all_bits : 0, value.unknown != 0 ? value.origin : old.origin};
  switch (combiner) {
    case ir::Combiner::Sum: result.bits = apply(Op::Add); break;
    case ir::Combiner::Max: result.bits = apply(Op::Max); break;
    case ir::Combiner::Min: result.bits = apply(Op::Min); break;
    case ir::Combiner::MaxOrNan: result.bits = unless_nan(Op::Max); break;
    case ir::Combiner::MinOrNan: result.bits = unless_nan(Op::Min); break;
    case ir::Combiner::BitXor: result.bits = apply(Op::BitXor); break;
    case ir::Combiner::BitAnd: result.bits = apply(Op::BitAnd); break;
    case ir::Combiner::BitOr:
      result.bits = apply(Op::BitOr);
      result.unknown = (old.unknown | value.unknown) & (~old.bits | old.unknown) & (~value.bits | value.unknown);
      break;
  }
  return result;
}

const float* decoding_table(DType type) {
  constexpr size_t types = static_cast<size_t>(DType::Float64) + 1;
  static std::array<std::vector<float>, types> tables;
  static std::array<std::once_flag, types> filled;
  std::vector<float>& table = tables[static_cast<size_t>(type)];
  std::call_once(filled[static_cast<size_t>(type)], [&] {
    for (int64_t code = 0; code < int64_t{1} << bits(type); ++code) {
      const double value = is_float(type) ? decode_float(code, type) : static_cast<double>(wrap_integer(code, type));
      table.push_back(static_cast<float>(value));
    }
  });
  return table.data();
}

}  // namespace tilewright::sim
