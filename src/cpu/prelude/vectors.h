// Most helpers take a scalar or a vector of `tw_lanes` elements alike. A vector of bools is a mask: ints of 0 or -1.

#define tw_inline static inline __attribute__((always_inline))

template <class T, int Lanes>
struct tw_vector_of {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));
};
template <class T, int Lanes = tw_lanes>
using tw_vector = typename tw_vector_of<T, Lanes>::type;
using tw_floats = tw_vector<float>;
using tw_mask = tw_vector<int>;
template <class X>
constexpr bool tw_is_vector = requires(X x) { x[0]; };

#if defined(__AVX512F__)
constexpr int tw_register_bytes = 64;
#elif defined(__AVX__)
constexpr int tw_register_bytes = 32;
#else
constexpr int tw_register_bytes = 16;
#endif

// The first element.
template <class X>
tw_inline auto tw_first(X x) {
  if constexpr (tw_is_vector<X>) {
    return x[0];
  } else {
    return x;
  }
}
template <class X>
using tw_element = decltype(tw_first(X()));

// The vector of f(0), f(1), ...
template <class T, int... Lanes, class F>
tw_inline tw_vector<T> tw_each(F f) {
  if constexpr (sizeof...(Lanes) == tw_lanes) {
    return tw_vector<T>{T(f(Lanes))...};
  } else {
    return tw_each<T, Lanes..., sizeof...(Lanes)>(f);
  }
}

// A function of scalars, in each lane. The compiler makes one instruction of this where the processor has one.
template <class F, class X, class... Rest>
tw_inline X tw_map(F f, X x, Rest... rest) {
  return tw_each<tw_element<X>>([&](int lane) { return f(x[lane], rest[lane]...); });
}

template <class T>
tw_inline tw_vector<T> tw_splat(T x) {
  return x - tw_vector<T>{};
}

// Lane i is element source(i) of a and b, laid end to end.
template <class X, class Source>
tw_inline X tw_shuffle(X a, X b, Source source) {
#if defined(__clang__)
  return tw_each<tw_element<X>>([&](int i) { return (source(i) < tw_lanes ? a : b)[source(i) % tw_lanes]; });
#else
  return __builtin_shuffle(a, b, tw_each<tw_element<decltype(a < b)>>(source));
#endif
}

tw_inline tw_vector<int> tw_lane_numbers() {
  return tw_each<int>([](int lane) { return lane; });
}

// Not memcpy, which GCC takes to move one wide integer. With AVX-512, 12.2 then stores {1, 1, 1, 1, 0, ...} as all
// ones.
template <class X>
struct __attribute__((packed, may_alias)) tw_unaligned {
  X value;
};

template <int Lanes = tw_lanes, class T>
tw_inline tw_vector<T, Lanes> tw_load(const T* from) {
  return ((const tw_unaligned<tw_vector<T, Lanes>>*)from)->value;
}

template <class T, class X>
tw_inline void tw_store(T* to, X x) {
  ((tw_unaligned<X>*)to)->value = x;
}

// Tells the compiler that the array holds some value, without writing one.
template <class Array>
tw_inline void tw_leave_unset(Array& array) {
  asm("" : "=m"(array));
}

tw_inline void tw_prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

template <class T>
tw_inline T tw_argument(const unsigned long long& slot) {
  T x;
  __builtin_memcpy(&x, &slot, sizeof x);
  return x;
}

template <class T, class X>
tw_inline auto tw_bitcast(X x) {
  if constexpr (tw_is_vector<X>) {
    return tw_vector<T>(x);
  } else {
    return __builtin_bit_cast(T, x);
  }
}

// Small integers as 32-bit ones. GCC would take them half a vector at a time.
template <class X>
tw_inline tw_vector<int> tw_widen(X x) {
#if defined(__AVX2__) && !defined(__clang__)
  if constexpr (sizeof(tw_vector<int>) == tw_register_bytes) {
    using Small = tw_element<X>;
    tw_vector<int> wide;
    if constexpr (__is_same(Small, signed char)) asm("vpmovsxbd %1, %0" : "=x"(wide) : "x"(x));
    if constexpr (__is_same(Small, unsigned char)) asm("vpmovzxbd %1, %0" : "=x"(wide) : "x"(x));
    if constexpr (__is_same(Small, short)) asm("vpmovsxwd %1, %0" : "=x"(wide) : "x"(x));
    if constexpr (__is_same(Small, unsigned short)) asm("vpmovzxwd %1, %0" : "=x"(wide) : "x"(x));
    return wide;
  }
#endif
  return __builtin_convertvector(x, tw_vector<int>);
}

// As C converts. Compilers do better if a vector changes its width in small steps.
template <class T, class X>
tw_inline auto tw_convert(X x) {
  constexpr int from = sizeof(tw_element<X>), to = sizeof(T);
  if constexpr (!tw_is_vector<X>) {
    return T(x);
  } else if constexpr (from < 4 && to >= 4) {
    return tw_convert<T>(tw_widen(x));
  } else if constexpr (from == 4 && to == 1) {
    return tw_convert<T>(__builtin_convertvector(x, tw_vector<short>));
  } else if constexpr (from == 8 && to < 4) {
    return tw_convert<T>(__builtin_convertvector(x, tw_vector<int>));
  } else {
    return __builtin_convertvector(x, tw_vector<T>);
  }
}

// The mask may be of any width.
template <class Mask, class X>
tw_inline X tw_select(Mask mask, X a, X b) {
  if constexpr (tw_is_vector<X>) {
    return tw_convert<tw_element<decltype(a < b)>>(mask) ? a : b;
  } else {
    return mask ? a : b;
  }
}

// A bit for each lane.
tw_inline int tw_mask_bits(tw_mask mask) {
#if defined(__AVX512DQ__) && tw_lanes == 16
  return __builtin_ia32_cvtd2mask512(mask);
#elif defined(__AVX__) && tw_lanes == 8
  return __builtin_ia32_movmskps256(tw_floats(mask));
#elif defined(__SSE__) && tw_lanes == 4
  return __builtin_ia32_movmskps(tw_floats(mask));
#elif tw_lanes == 4
  // The product adds up the four 16-bit parts.
  const auto parts = __builtin_convertvector(mask, tw_vector<short>) & tw_vector<short>{1, 2, 4, 8};
  return __builtin_bit_cast(unsigned long long, parts) * 0x0001000100010001 >> 48;
#else
  int bits = 0;
  for (int lane = 0; lane < tw_lanes; ++lane) bits |= mask[lane] & 1 << lane;
  return bits;
#endif
}
tw_inline bool tw_all(tw_mask mask) { return __builtin_expect(tw_mask_bits(mask) == (1 << tw_lanes) - 1, true); }
tw_inline bool tw_any(tw_mask mask) { return tw_mask_bits(mask) != 0; }
