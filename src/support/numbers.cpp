#include "support/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tilewright {
namespace {

struct Format {
  int exponent_bits;
  int mantissa_bits;
  uint64_t largest;  // the code of the largest finite value
  uint64_t nan;      // a format with no NaN gives its largest value, as the hardware does
  bool has_infinity;
  bool saturates;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
};

Format format_of(DType type) {
  switch (type) {
    case DType::Float4E2M1: return {2, 1, 0x7, 0x7, false, true};
    case DType::Float8E4M3: return {4, 3, 0x7E, 0x7F, false, true};
    case DType::Float8E5M2: return {5, 2, 0x7B, 0x7F, true, true};
    case DType::BFloat16: return {8, 7, 0x7F7F, 0x7FFF, true, false};
    default: return {5, 10, 0x7BFF, 0x7FFF, true, false};
  }
}

// E8M0 holds a bare power of two: it has no sign and no zero, and a tie goes up.
constexpr int scale_bias = 127;
constexpr uint64_t scale_nan = 0xFF;

uint64_t encode_scale(double value) {
  if (std::isnan(value)) return scale_nan;
  int exponent = 0;
  const double fraction = std::frexp(std::clamp(std::abs(value), 0x1p-127, 0x1p127), &exponent);
  return exponent - (fraction < 0.75 ? 1 : 0) + scale_bias;
}

}  // namespace

uint64_t encode_float(double value, DType type) {
  if (type == DType::Float64) return std::bit_cast<uint64_t>(value);
  if (type == DType::Float32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == DType::Float8E8M0) return encode_scale(value);

  const Format format = format_of(type);
  if (std::isnan(value)) return format.nan;
  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(magnitude == 0 ? -1000 : std::ilogb(magnitude), 1 - format.bias());
  // Codes count up with the value, so a mantissa that rounds up carries into the exponent by itself.
  const auto steps = static_cast<uint64_t>(std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent)));
  const uint64_t code = (static_cast<uint64_t>(exponent + format.bias() - 1) << format.mantissa_bits) + steps;
  return (std::signbit(value) ? format.sign() : 0) | std::min(code, format.largest + (format.saturates ? 0 : 1));
}

double decode_float(uint64_t bits, DType type) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  if (type == DType::Float64) return std::bit_cast<double>(bits);
  if (type == DType::Float32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == DType::Float8E8M0) return bits == scale_nan ? nan : std::ldexp(1, static_cast<int>(bits) - scale_bias);

  const Format format = format_of(type);
  const double sign = (bits & format.sign()) != 0 ? -1 : 1;
  const uint64_t code = bits & (format.sign() - 1);
  if (code > format.largest) {
    return format.has_infinity && code == format.largest + 1 ? sign * std::numeric_limits<double>::infinity() : nan;
  }
  const int field = std::max(static_cast<int>(code >> format.mantissa_bits), 1);
  const uint64_t steps = code - (static_cast<uint64_t>(field - 1) << format.mantissa_bits);
  return sign * std::ldexp(static_cast<double>(steps), field - format.bias() - format.mantissa_bits);
}

double largest_finite(DType type) {
  if (type == DType::Float64) return std::numeric_limits<double>::max();
  if (type == DType::Float32) return std::numeric_limits<float>::max();
  return decode_float(type == DType::Float8E8M0 ? scale_nan - 1 : format_of(type).largest, type);
}

int64_t wrap_integer(int64_t value, DType type) {
  if (type == DType::Bool) return value != 0 ? 1 : 0;
  const int spare = 64 - bits(type);
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return is_signed(type) ? static_cast<int64_t>(high) >> spare : static_cast<int64_t>(high >> spare);
}

}  // namespace tilewright
