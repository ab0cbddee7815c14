// The vendor's SIMD API, as we read its documents, on the host. It shares no code with the `cpu` target's lanes.

// Kept apart, two operations cannot fuse into one rounding.
#define tw_operation __attribute__((noinline)) inline
#define tw_each_lane(T) for (int i = 0; i < int(256 / sizeof(T)); ++i)

template <class T>
struct __attribute__((may_alias)) tw_register {
  T lane[256 / sizeof(T)];
};
template <class T>
struct __attribute__((may_alias)) tw_new_register : tw_register<T> {
  tw_new_register() { __builtin_memset(this, tw_host->junk, 256); }
};
struct vector_bool {
  vector_bool() : vector_bool(tw_host->junk & 1) {}
  explicit vector_bool(bool all) { __builtin_memset(bit, all, 256); }
  bool bit[256];
};
static const vector_bool tw_no_lanes(false);
using vector_float = tw_new_register<float>;
using vector_half = tw_new_register<half>;
using vector_bfloat16_t = tw_new_register<bfloat16_t>;
using vector_int8_t = tw_new_register<int8_t>;
using vector_int16_t = tw_new_register<int16_t>;
using vector_int32_t = tw_new_register<int32_t>;
using vector_uint8_t = tw_new_register<uint8_t>;
using vector_uint16_t = tw_new_register<uint16_t>;
using vector_uint32_t = tw_new_register<uint32_t>;

// Masks.
enum tw_pattern {
  PAT_ALLF = 0,
  PAT_VL1 = 1,
  PAT_VL2 = 2,
  PAT_VL3 = 3,
  PAT_VL4 = 4,
  PAT_VL8 = 8,
  PAT_VL16 = 16,
  PAT_VL32 = 32,
  PAT_VL64 = 64,
  PAT_VL128 = 128,
  PAT_ALL = 256,
  PAT_H,
  PAT_Q,
  PAT_M3,
  PAT_M4,
};
tw_operation vector_bool tw_mask(int bytes, uint32_t count, int step = 1) {
  vector_bool mask = tw_no_lanes;
  for (uint32_t i = 0; i < count && i * bytes < 256; i += step) mask.bit[i * bytes] = true;
  return mask;
}
#define tw_masks(bits)                                          \
  inline vector_bool asc_create_mask_b##bits(tw_pattern p) {    \
    return tw_mask(bits / 8,                                    \
                   p == PAT_H   ? 1024 / bits                   \
                   : p == PAT_Q ? 512 / bits                    \
                                : p,                            \
                   p == PAT_M3   ? 3                            \
                   : p == PAT_M4 ? 4                            \
                                 : 1);                          \
  }                                                             \
  inline vector_bool asc_update_mask_b##bits(uint32_t& count) { \
    const vector_bool mask = tw_mask(bits / 8, count);          \
    count -= count < 2048 / bits ? count : 2048 / bits;         \
    return mask;                                                \
  }
tw_masks(8);
tw_masks(16);
tw_masks(32);
#define tw_mask_logic(name, result)                                                                       \
  inline void name(vector_bool& d, const vector_bool& x, const vector_bool& y, const vector_bool& mask) { \
    tw_each_lane(bool) {                                                                                  \
      const bool a = x.bit[i], b = y.bit[i], on = mask.bit[i];                                            \
      d.bit[i] = result;                                                                                  \
    }                                                                                                     \
  }
tw_mask_logic(asc_and, a && b && on);
tw_mask_logic(asc_or, (a || b) && on);
tw_mask_logic(asc_xor, a != b && on);
tw_mask_logic(asc_select, on ? a : b);
inline void asc_not(vector_bool& d, const vector_bool& x, const vector_bool& mask) { asc_xor(d, x, mask, mask); }

// Lane by lane.
template <class T>
float tw_flush(T x) {
  return fabsf(x) < (__is_same(T, half) ? 0x1p-14f : 0x1p-126f) ? copysignf(0, x) : float(x);
}
template <class T>
T tw_extreme(T a, T b, bool greatest) {
  if constexpr (tw_is_float<T>) {
    if (a != a || b != b) return a != a ? a : b;
    if (a == b) return __builtin_signbit(float(a)) == 0 == greatest ? a : b;
  }
  return (a > b) == greatest ? a : b;
}
template <class T>
T tw_shift(T a, int left) {
  return T(left >= 0 ? uint64_t(a) << (left < 32 ? left : 32) : int64_t(a) >> (left > -32 ? -left : 32));
}
template <class T>
T tw_fused(T a, T b, T c) {
  if constexpr (tw_is_float<T>) {
    return T(fmaf(a, b, c));
  } else {
    return T(uint32_t(a) * b + c);
  }
}
// The vendor allows float32 to be one unit in the last place off, so here one that is inexact is, either way.
inline float tw_quotient(float a, float b, int bytes) {
  const float nearest = a / b;
  const bool is_plain =
      bytes == 4 && fabsf(nearest) > 0x1p-125f && fabsf(nearest) < 0x1p127f && double(nearest) * b != a;
  const uint32_t bits = __builtin_bit_cast(uint32_t, nearest);
  return is_plain ? __builtin_bit_cast(float, bits + bits % 3 - 1) : nearest;
}
template <class T>
T tw_lane(const tw_register<T>& x, int i) {
  return x.lane[i];
}
template <class T>
T tw_lane(T x, int) {
  return x;
}

#define tw_lanewise(name, Second, result)                                                                        \
  template <class T, class U = T>                                                                                \
  tw_operation void name(tw_register<T>& d, const tw_register<T>& x, const Second& y, const vector_bool& mask) { \
    tw_each_lane(T) {                                                                                            \
      const T a = x.lane[i], old = d.lane[i];                                                                    \
      const auto b = tw_lane(y, i);                                                                              \
      d.lane[i] = mask.bit[i * sizeof(T)] ? T(result) : T();                                                     \
    }                                                                                                            \
  }
#define tw_binary(name, result) \
  tw_lanewise(name, tw_register<T>, result) tw_lanewise(name##_scalar, tw_scalar<T>, result)
#define tw_unary(name, result)                                                     \
  tw_lanewise(tw_##name, int, result) template <class T>                           \
  void name(tw_register<T>& d, const tw_register<T>& x, const vector_bool& mask) { \
    tw_##name(d, x, 0, mask);                                                      \
  }
tw_binary(asc_add, a + b);
tw_binary(asc_mul, a* b);
tw_binary(asc_max, tw_extreme(a, b, true));
tw_binary(asc_min, tw_extreme(a, b, false));
tw_lanewise(asc_sub, tw_register<T>, a - b);
tw_lanewise(asc_div, tw_register<T>, tw_flush(T(tw_quotient(tw_flush(a), tw_flush(b), sizeof(T)))));
tw_lanewise(asc_and, tw_register<T>, a& b);
tw_lanewise(asc_or, tw_register<T>, a | b);
tw_lanewise(asc_xor, tw_register<T>, a ^ b);
tw_lanewise(asc_shiftleft, tw_register<U>, tw_shift(a, b));
tw_lanewise(asc_shiftright, tw_register<U>, tw_shift(a, -b));
tw_lanewise(asc_shiftleft_scalar, int16_t, tw_shift(a, b));
tw_lanewise(asc_shiftright_scalar, int16_t, tw_shift(a, -b));
tw_lanewise(asc_abs_sub, tw_register<T>, fabsf(a - b));
tw_lanewise(asc_exp_sub, tw_register<T>, tw_flush(expf(a - b)));
tw_lanewise(asc_leakyrelu, tw_scalar<T>, a >= 0 ? float(a) : a * b);
tw_lanewise(asc_prelu, tw_register<T>, a >= 0 ? float(a) : a * b);
tw_lanewise(asc_axpy, tw_scalar<T>, tw_fused(a, b, old));
tw_lanewise(asc_mula, tw_register<T>, tw_fused(a, b, old));
tw_lanewise(asc_madd, tw_register<T>, tw_fused(old, a, b));
tw_unary(asc_not, ~a);
tw_unary(asc_neg, -a);
tw_unary(asc_abs, tw_extreme(a, T(-a), true));
tw_unary(asc_relu, tw_extreme(a, T(), true));
tw_unary(asc_exp, tw_flush(T(expf(a))));
tw_unary(asc_ln, logf(tw_flush(a)));
tw_unary(asc_sqrt, sqrtf(tw_flush(a)));
tw_unary(asc_duplicate, x.lane[0]);
tw_unary(asc_duplicate_highest, x.lane[256 / sizeof(T) - 1]);

#define tw_compare_with(name, Second, symbol)                                                                 \
  template <class T>                                                                                          \
  tw_operation void name(vector_bool& d, const tw_register<T>& x, const Second& y, const vector_bool& mask) { \
    d = tw_no_lanes;                                                                                          \
    tw_each_lane(T) d.bit[i * sizeof(T)] = mask.bit[i * sizeof(T)] && x.lane[i] symbol tw_lane(y, i);         \
  }
#define tw_compare(name, symbol) \
  tw_compare_with(name, tw_register<T>, symbol) tw_compare_with(name##_scalar, tw_scalar<T>, symbol)
tw_compare(asc_eq, ==);
tw_compare(asc_ne, !=);
tw_compare(asc_lt, <);
tw_compare(asc_le, <=);
tw_compare(asc_gt, >);
tw_compare(asc_ge, >=);

template <class T>
tw_operation void asc_select(tw_register<T>& d, const tw_register<T>& x, const tw_register<T>& y,
                             const vector_bool& mask) {
  tw_each_lane(T) d.lane[i] = mask.bit[i * sizeof(T)] ? x.lane[i] : y.lane[i];
}
template <class T>
tw_operation void asc_duplicate_scalar(tw_register<T>& d, tw_scalar<T> x, const vector_bool& mask) {
  tw_each_lane(T) d.lane[i] = mask.bit[i * sizeof(T)] ? x : T();
}
template <class T>
void asc_arange(tw_register<T>& d, tw_scalar<T> x) {
  tw_each_lane(T) d.lane[i] = T(x + i);
}
template <class T>
void asc_arange_descend(tw_register<T>& d, tw_scalar<T> x) {
  tw_each_lane(T) d.lane[i] = T(x - i);
}

// With results of more than 32 bits.
#define tw_carrying(name, second, ...)                                                                              \
  template <class T>                                                                                                \
  void name(vector_bool& carry, tw_register<T>& d, const tw_register<T>& x, const tw_register<T>& y, __VA_ARGS__) { \
    carry = tw_no_lanes;                                                                                            \
    tw_each_lane(T) {                                                                                               \
      const uint64_t b = uint32_t(y.lane[i]), sum = mask.bit[4 * i] ? uint32_t(x.lane[i]) + (second) : 0;           \
      d.lane[i] = T(sum);                                                                                           \
      carry.bit[4 * i] = sum > 0xffffffff;                                                                          \
    }                                                                                                               \
  }
tw_carrying(asc_add, b, const vector_bool& mask);
tw_carrying(asc_sub, 0x100000000 - b, const vector_bool& mask);
tw_carrying(asc_addc, b + in.bit[4 * i], const vector_bool& in, const vector_bool& mask);
tw_carrying(asc_subc, 0xffffffff - b + in.bit[4 * i], const vector_bool& in, const vector_bool& mask);
template <class T>
void asc_mull(tw_register<T>& low, tw_register<T>& high, const tw_register<T>& x, const tw_register<T>& y,
              const vector_bool& mask) {
  tw_each_lane(T) {
    const uint64_t product = mask.bit[4 * i] ? uint64_t(x.lane[i]) * uint64_t(y.lane[i]) : 0;
    low.lane[i] = T(product);
    high.lane[i] = T(product >> 32);
  }
}

// Conversions.
enum tw_rounding { ROUND_R, ROUND_A, ROUND_Z, ROUND_F, ROUND_C, ROUND_O };
enum tw_saturation { RS_DISABLE, RS_ENABLE };
enum tw_part { PART_EVEN = 0, PART_ODD = 1, PART_P0 = 0, PART_P1, PART_P2, PART_P3 };
enum tw_mode { MODE_ZEROING };
struct tw_conversion {
  tw_rounding rounding = ROUND_R;
  bool saturates = false;
  int part = 0;
  void take(tw_rounding given) { rounding = given; }
  void take(tw_saturation given) { saturates = given; }
  void take(tw_part given) { part = given; }
  void take(tw_mode) {}

  template <class R>
  R rounded(double x) const {
    const R nearest = R(float(x));
    if (rounding == ROUND_R || x == nearest || x != x) return nearest;
    const bool went_out = __builtin_fabs(nearest) > __builtin_fabs(x);
    uint32_t bits = 0;
    __builtin_memcpy(&bits, &nearest, sizeof(R));
    const R other = tw_argument<R>(went_out ? bits - 1 : bits + 1);
    const bool keeps[] = {true, went_out || x - nearest != other - x, !went_out, nearest<x, nearest> x, bits % 2 == 1};
    return keeps[rounding] ? nearest : other;
  }

  template <class R, class T>
  R apply(T value) const {
    if constexpr (tw_is_float<R>) {
      const double x = value, most = __is_same(R, half) ? 65504.0 : 0x1.fep127;
      return rounded<R>(!saturates ? x : x != x ? 0 : x > most ? most : x < -most ? -most : x);
    } else if constexpr (tw_is_float<T>) {
      const float x = value;
      const float choices[] = {rintf(x), __builtin_roundf(x), truncf(x), floorf(x), ceilf(x)};
      const bool clamps = saturates || (sizeof(T) == 2 && sizeof(R) == 4 && __is_same(T, half));
      return clamps ? tw_saturated<R>(choices[rounding]) : R(tw_saturated<int64_t>(choices[rounding]));
    } else {
      return saturates ? tw_saturated<R>(value) : R(value);
    }
  }
};
template <class R, class T, class... Options>
tw_operation void vcvt(tw_register<R>& d, const tw_register<T>& x, const vector_bool& mask, Options... options) {
  tw_conversion how;
  (how.take(options), ...);
  constexpr int wide = sizeof(R) > sizeof(T) ? sizeof(R) : sizeof(T);
  d = {};
  for (int byte = 0; byte < 256; byte += wide) {
    const int from = byte / sizeof(T) + (sizeof(T) < wide ? how.part : 0),
              to = byte / sizeof(R) + (sizeof(R) < wide ? how.part : 0);
    if (mask.bit[from * sizeof(T)]) d.lane[to] = how.apply<R>(x.lane[from]);
  }
}
