// Operations that C lacks, leaves undefined, or lets trap.

// a < b ? a : b, and b < a ? a : b. Each is one instruction on floats, which GCC does not find.
template <class X>
tw_inline X tw_lesser(X a, X b) {
#if defined(__AVX__)
  if constexpr (__is_same(tw_element<X>, float) && sizeof(X) <= tw_register_bytes) {
    X least;
    asm("vminps %2, %1, %0" : "=x"(least) : "x"(a), "x"(b));
    return least;
  }
#endif
  return a < b ? a : b;
}
template <class X>
tw_inline X tw_greater(X a, X b) {
#if defined(__AVX__)
  if constexpr (__is_same(tw_element<X>, float) && sizeof(X) <= tw_register_bytes) {
    X most;
    asm("vmaxps %2, %1, %0" : "=x"(most) : "x"(a), "x"(b));
    return most;
  }
#endif
  return b < a ? a : b;
}

// A NaN loses.
template <class X>
tw_inline X tw_min(X a, X b) {
  const X least = tw_lesser(a, b);
  return b != b ? a : least;
}

template <class X>
tw_inline X tw_max(X a, X b) {
  const X most = tw_greater(a, b);
  return b != b ? a : most;
}

template <class X>
tw_inline X tw_copysign(X a, X b) {
  if constexpr (sizeof(tw_element<X>) == 4) {
    return tw_bitcast<float>((tw_bitcast<unsigned>(a) & ~0u >> 1) | (tw_bitcast<unsigned>(b) & 1u << 31));
  } else {
    using Bits = unsigned long long;
    return tw_bitcast<double>((tw_bitcast<Bits>(a) & ~0ull >> 1) | (tw_bitcast<Bits>(b) & 1ull << 63));
  }
}

template <class X>
tw_inline X tw_abs(X x) {
  if constexpr (tw_element<X>(0.5) == 0) {
    return x < 0 ? -x : x;
  } else {
    return tw_copysign(x, X{});
  }
}

// For vectors of two registers.
template <class F, class X, class... Rest>
tw_inline X tw_by_halves(F f, X x, Rest... rest) {
  typedef tw_element<X> Half __attribute__((vector_size(sizeof(X) / 2)));
  ((Half*)&x)[0] = f(((Half*)&x)[0], ((Half*)&rest)[0]...);
  ((Half*)&x)[1] = f(((Half*)&x)[1], ((Half*)&rest)[1]...);
  return x;
}

// A product that the compiler cannot fuse into a sum.
template <class X>
tw_inline X tw_fmul(X a, X b) {
  if constexpr (sizeof(X) > tw_register_bytes) {
    return tw_by_halves([](auto... x) { return tw_fmul(x...); }, a, b);
  } else {
    X product = a * b;
#if defined(__x86_64__)
    asm("" : "+v"(product));
#elif defined(__aarch64__)
    asm("" : "+w"(product));
#else
    asm("" : "+m"(product));
#endif
    return product;
  }
}

// a * b + c, rounded once. GCC often fails to make one instruction of a call for each lane.
template <class X>
tw_inline X tw_fma(X a, X b, X c) {
  if constexpr (!tw_is_vector<X>) {
    return sizeof(X) == 4 ? __builtin_fmaf(a, b, c) : __builtin_fma(a, b, c);
#if __has_builtin(__builtin_elementwise_fma)
  } else if constexpr (tw_is_vector<X>) {
    return __builtin_elementwise_fma(a, b, c);
#elif defined(__FMA__)
  } else if constexpr (sizeof(X) <= tw_register_bytes) {
    if constexpr (sizeof a[0] == 4) asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    if constexpr (sizeof a[0] == 8) asm("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
  } else if constexpr (sizeof(X) > tw_register_bytes) {
    return tw_by_halves([](auto... x) { return tw_fma(x...); }, a, b, c);
#endif
  } else {
    return tw_map([](auto... x) { return tw_fma(x...); }, a, b, c);
  }
}

// The same, unless the processor has no such instruction.
template <class X>
tw_inline X tw_multiply_add(X a, X b, X c) {
#if defined(__FMA__)
  return tw_fma(a, b, c);
#else
  return a * b + c;
#endif
}

// Vectors have no integer division, but that of doubles is exact for 32 bits. A constant divisor becomes a product.
template <class X>
tw_inline X tw_divide(X a, X b) {
  if constexpr (tw_is_vector<X> && __is_same(tw_element<X>, int)) {
    if (!__builtin_constant_p(b[0])) return tw_convert<int>(tw_convert<double>(a) / tw_convert<double>(b));
  }
  return a / b;
}

// The processor traps on a division by 0, and on the most negative number divided by -1. The first has no meaning.
template <class X>
tw_inline X tw_truncdiv(X a, X b) {
  const X one = X{} + 1;
  if constexpr (tw_element<X>(-1) < 0) {
    const X quotient = tw_divide(a, (b == 0) | (b == -1) ? one : b);
    return b == -1 ? -a : quotient;
  } else {
    return a / (b == 0 ? one : b);
  }
}

template <class X>
tw_inline X tw_truncmod(X a, X b) {
  return a - tw_truncdiv(a, b) * b;
}

template <class X>
tw_inline X tw_floordiv(X a, X b) {
  const X quotient = tw_truncdiv(a, b), rest = a - quotient * b;
  return (rest != 0) & ((rest ^ b) < 0) ? quotient - 1 : quotient;
}

template <class X>
tw_inline X tw_floormod(X a, X b) {
  return a - tw_floordiv(a, b) * b;
}

template <class X>
tw_inline X tw_shift_left(X a, X b) {
  constexpr tw_element<X> last = 8 * sizeof(last) - 1;
  const X shifted = a << (b & last);
  return (b & ~last) == 0 ? shifted : X{};
}

template <class X>
tw_inline X tw_shift_right(X a, X b) {
  constexpr tw_element<X> last = 8 * sizeof(last) - 1;
  const X shifted = a >> (b & last), emptied = a >> last >> 1;
  return (b & ~last) == 0 ? shifted : emptied;
}

template <class T>
tw_inline T tw_popcount(T x) {
  return sizeof x == 4 ? __builtin_popcount(x) : __builtin_popcountll(x);
}

template <class T>
tw_inline T tw_clz(T x) {
  return x == 0 ? 8 * sizeof x : sizeof x == 4 ? __builtin_clz(x) : __builtin_clzll(x);
}

// A float as an integer: saturating, and zero for a NaN.
template <class T, class X>
tw_inline auto tw_truncate(X x) {
  using Float = tw_element<X>;
  constexpr bool is_signed = T(-1) < 0;
  constexpr T largest = ~0ull >> (64 - 8 * sizeof(T) + is_signed);
  constexpr Float limit = 2 * Float(largest / 2 + 1), lowest = is_signed ? -limit : 0;
  const X finite = x < limit ? x : X{};
  const auto whole = tw_convert<T>(finite < lowest ? X{} + lowest : finite);
  return tw_select(x >= limit, decltype(whole){} + largest, whole);
}
