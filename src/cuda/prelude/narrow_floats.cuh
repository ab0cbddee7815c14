// Floats of 16 bits or fewer. Each converts to and from float, rounding to nearest even.

struct tw_half {
  unsigned short bits;
  tw_half() = default;
  tw_inline explicit tw_half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  tw_inline explicit operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

struct tw_bfloat16 {
  unsigned short bits;
  tw_bfloat16() = default;
  tw_inline explicit tw_bfloat16(float x) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  tw_inline explicit operator float() const {
    float x;
    asm("mov.b32 %0, {0, %1};" : "=f"(x) : "h"(bits));
    return x;
  }
};

// The code nearest to `x` in a format that saturates at the code `Largest`.
template <int ExponentBits, int MantissaBits, unsigned Largest>
tw_inline unsigned tw_encode(float x) {
  constexpr unsigned sign = 1 << (ExponentBits + MantissaBits);
  constexpr unsigned lowest_exponent = 129 - (1 << (ExponentBits - 1));
  const float size = fminf(fabsf(x), 65536.0f);
  const unsigned exponent = max(__float_as_uint(size) >> 23, lowest_exponent);
  // The last bit of this number is one step of the format, so adding to it does the rounding.
  const unsigned base = (exponent + 23 - MantissaBits) << 23;
  const unsigned steps = __float_as_uint(__fadd_rn(__uint_as_float(base), size)) - base;
  const unsigned code = min(((exponent - lowest_exponent) << MantissaBits) + steps, Largest);
  return x != x ? sign - 1 : __float_as_int(x) < 0 ? sign | code : code;
}

tw_inline float tw_decode_half(unsigned short bits) { return float(tw_bitcast<tw_half>(bits)); }

struct tw_float8_e4m3 {
  unsigned char bits;
  tw_float8_e4m3() = default;
#if __CUDA_ARCH__ >= 890
  tw_inline explicit tw_float8_e4m3(float x) {
    unsigned short pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(x));
    bits = pair;
  }
  tw_inline explicit operator float() const {
    unsigned halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"((unsigned short)bits));
    return tw_decode_half(halves);
  }
#else
  tw_inline explicit tw_float8_e4m3(float x) : bits(tw_encode<4, 3, 0x7e>(x)) {}
  tw_inline explicit operator float() const {
    return (bits & 0x7f) == 0x7f ? tw_nan : tw_decode_half((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
  }
#endif
};

struct tw_float8_e5m2 {
  unsigned char bits;
  tw_float8_e5m2() = default;
  tw_inline explicit tw_float8_e5m2(float x) {
#if __CUDA_ARCH__ >= 890
    unsigned short pair;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(x));
    bits = pair;
#else
    bits = tw_encode<5, 2, 0x7b>(x);
#endif
  }
  tw_inline explicit operator float() const { return tw_decode_half(bits << 8); }
};

// A bare power of two. A tie goes up, and the smallest one, 2^-127, is a subnormal float.
struct tw_float8_e8m0 {
  unsigned char bits;
  tw_float8_e8m0() = default;
  tw_inline explicit tw_float8_e8m0(float x) {
    const unsigned size = __float_as_uint(x) & 0x7fffffff;
    bits = x != x ? 255 : size < 0x600000 ? 0 : min((size + 0x400000) >> 23, 254u);
  }
  tw_inline explicit operator float() const { return bits == 255 ? tw_nan : __int_as_float(max(bits << 23, 0x400000)); }
};

struct tw_float4_e2m1 {
  unsigned char bits;  // the low four
  tw_float4_e2m1() = default;
  tw_inline explicit tw_float4_e2m1(float x) : bits(tw_encode<2, 1, 7>(x)) {}
  tw_inline explicit operator float() const { return tw_decode_half((bits & 8) << 12 | (bits & 7) << 9) * 16384; }
};
