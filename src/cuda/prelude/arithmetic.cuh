// Operations on C's own types that C lacks, or leaves undefined for some operands.

#define tw_inline __device__ __forceinline__

template <class To, class From>
tw_inline To tw_bitcast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

#define tw_infinity __int_as_float(0x7f800000)

#define tw_nan __int_as_float(0x7fffffff)

tw_inline signed char tw_int4(unsigned x) { return int(x << 28) >> 28; }

template <class T>
tw_inline T tw_floor_div(T a, T b) {
  return a / b - (a % b != 0 && (a ^ b) < 0);
}

template <class T>
tw_inline T tw_floor_mod(T a, T b) {
  const T rest = a % b;
  return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

// A count that is negative or too large shifts every bit out.
template <class T>
tw_inline T tw_shift_left(T a, T count) {
  return size_t(count) < 8 * sizeof a ? a << count : 0;
}

// A count that is negative or too large shifts every bit out.
template <class T>
tw_inline T tw_shift_right(T a, T count) {
  return size_t(count) < 8 * sizeof a ? a >> count : a >> (8 * sizeof a - 1) >> 1;
}

// Saturates, and gives zero for a NaN. The instruction does the latter only from 32 bits to 32 bits.
tw_inline int tw_to_int32(float x) {
  int n;
  asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(n) : "f"(x));
  return n;
}
tw_inline int tw_to_int32(double x) {
  int n;
  asm("cvt.rzi.s32.f64 %0, %1;" : "=r"(n) : "d"(x));
  return x == x ? n : 0;
}

// Saturates, and gives zero for a NaN.
tw_inline unsigned tw_to_uint32(float x) {
  unsigned n;
  asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(n) : "f"(x));
  return n;
}
tw_inline unsigned tw_to_uint32(double x) {
  unsigned n;
  asm("cvt.rzi.u32.f64 %0, %1;" : "=r"(n) : "d"(x));
  return x == x ? n : 0;
}

// Saturates, and gives zero for a NaN.
tw_inline long long tw_to_int64(float x) {
  long long n;
  asm("cvt.rzi.s64.f32 %0, %1;" : "=l"(n) : "f"(x));
  return x == x ? n : 0;
}
tw_inline long long tw_to_int64(double x) {
  long long n;
  asm("cvt.rzi.s64.f64 %0, %1;" : "=l"(n) : "d"(x));
  return x == x ? n : 0;
}

// Saturates, and gives zero for a NaN.
tw_inline unsigned long long tw_to_uint64(float x) {
  unsigned long long n;
  asm("cvt.rzi.u64.f32 %0, %1;" : "=l"(n) : "f"(x));
  return x == x ? n : 0;
}
tw_inline unsigned long long tw_to_uint64(double x) {
  unsigned long long n;
  asm("cvt.rzi.u64.f64 %0, %1;" : "=l"(n) : "d"(x));
  return x == x ? n : 0;
}

// A float that rounds to a narrower format as `x` itself would: it is cut short, and made odd if bits were lost.
tw_inline float tw_chop(double x) { return __double2float_rz(x); }
tw_inline float tw_chop(int x) { return __int2float_rz(x); }
tw_inline float tw_chop(unsigned x) { return __uint2float_rz(x); }
tw_inline float tw_chop(long long x) { return __ll2float_rz(x); }
tw_inline float tw_chop(unsigned long long x) { return __ull2float_rz(x); }
template <class T>
tw_inline float tw_round_to_odd(T x) {
  const float chopped = tw_chop(x);
  return __int_as_float(__float_as_int(chopped) | (T(chopped) != x));
}

tw_inline float tw_fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

tw_inline float tw_fast_exp(float x) { return tw_fast_exp2(x * 1.44269504f); }
