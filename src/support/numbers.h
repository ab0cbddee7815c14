#pragma once

#include <cstdint>

#include "tilewright/dtype.h"

namespace tilewright {

// The bits of the `type` value nearest to `value`, ties to even. Eight- and four-bit formats saturate, infinities
// included; wider ones overflow to infinity.
uint64_t encode_float(double value, DType type);
double decode_float(uint64_t bits, DType type);
inline double round_float(double value, DType type) { return decode_float(encode_float(value, type), type); }
double largest_finite(DType type);

// Two's-complement wrap-around into an integer type. A UInt64 keeps its bits.
int64_t wrap_integer(int64_t value, DType type);

// Division and remainder that round toward minus infinity.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
constexpr int64_t floor_mod(int64_t a, int64_t b) { return a - floor_div(a, b) * b; }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a + b - 1, b); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
constexpr bool is_power_of_two(int64_t a) { return a > 0 && (a & (a - 1)) == 0; }

}  // namespace tilewright
