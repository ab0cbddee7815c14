// Ways to reach registers, shared memory and global memory.

template <int Bytes>
struct tw_unsigned;
template <>
struct tw_unsigned<1> {
  using type = unsigned char;
};
template <>
struct tw_unsigned<2> {
  using type = unsigned short;
};
template <>
struct tw_unsigned<4> {
  using type = unsigned;
};
template <>
struct tw_unsigned<8> {
  using type = unsigned long long;
};

// Narrow elements of registers are packed in words, which keeps the compiler from giving each a register of its own.
template <class T>
tw_inline T tw_get(const unsigned* words, unsigned index) {
  if constexpr (sizeof(T) == 1) {
    return tw_bitcast<T, unsigned char>(words[index / 4] >> index % 4 * 8);
  } else {
    unsigned short low, high;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(words[index / 2]));
    return tw_bitcast<T>(index % 2 ? high : low);
  }
}

// Left to itself, the compiler would compute each half of the word on its own.
template <class T, class Word>
tw_inline T tw_half_at(Word word, Word shift) {
  const unsigned bits = word;
  if (shift == 0 || shift == 16) return tw_get<T>(&bits, shift / 16);
  return tw_bitcast<T>((unsigned short)tw_shift_right(word, shift));
}

template <class T>
tw_inline void tw_set(unsigned* words, unsigned index, T value) {
  constexpr unsigned per_word = 4 / sizeof(T), mask = (1 << 8 * sizeof(T)) - 1;
  const unsigned shift = index % per_word * 8 * sizeof(T);
  const unsigned bits = tw_bitcast<typename tw_unsigned<sizeof(T)>::type>(value);
  words[index / per_word] = (words[index / per_word] & ~(mask << shift)) | bits << shift;
}

// Keeps the compiler from moving uses of these registers across this point.
template <int N>
tw_inline void tw_pin(float (&registers)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+f"(registers[i])::"memory");
}
template <class Word, int N>
tw_inline void tw_pin(Word (&registers)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+r"(registers[i])::"memory");
}

template <class Vector>
tw_inline void tw_move(void* to, const void* from) {
  *(Vector*)to = *(const Vector*)from;
}

// Moves 16 bytes that no kernel is writing, and that the caches should drop first.
tw_inline void tw_stream(void* to, const void* from) {
  uint4 words;
  asm volatile("ld.global.cs.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(__cvta_generic_to_global(from)));
  *(uint4*)to = words;
}

// The address of tile[index] within shared memory.
template <class T>
tw_inline unsigned tw_at(const T* tile, unsigned index) {
  return unsigned(__cvta_generic_to_shared(tile)) + index * unsigned(sizeof(T));
}

// Unless `valid`, it reads nothing and writes zeros.
template <int Bytes>
tw_inline void tw_async_copy(unsigned to, const void* from, bool valid = true) {
  const size_t source = __cvta_generic_to_global(from);
  const int size = valid ? Bytes : 0;
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(source), "r"(size) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(source), "n"(Bytes), "r"(size)
                 : "memory");
  }
}

struct alignas(64) tw_tensor_map {
  unsigned long long opaque[16];
};

// An operand of wgmma that starts `chunks` times 16 bytes into `tile`. Moving along a tile is one addition.
template <int LeadingBytes, int StrideBytes, int SwizzleBytes>
tw_inline unsigned long long tw_matrix(const void* tile, unsigned chunks) {
  constexpr unsigned long long swizzle = SwizzleBytes == 128 ? 1 : SwizzleBytes == 64 ? 2 : SwizzleBytes == 32 ? 3 : 0;
  const unsigned start = (unsigned(__cvta_generic_to_shared(tile)) & 0x3ffff) / 16;
  return swizzle << 62 | StrideBytes / 16ull << 32 | (start + (LeadingBytes / 16 << 16) + chunks);
}

// The same, made where it stands, so that it is not held in registers throughout a loop. Newer versions of ptxas may
// still keep one that an earlier product has made.
template <int LeadingBytes, int StrideBytes, int SwizzleBytes>
tw_inline unsigned long long tw_matrix_here(const void* tile, unsigned chunks) {
  const unsigned long long first = tw_matrix<LeadingBytes, StrideBytes, SwizzleBytes>(tile, 0);
  unsigned long long operand;
  asm volatile("{.reg .b32 low; add.u32 low, %1, %2; mov.b64 %0, {low, %3};}"
               : "=l"(operand)
               : "r"(unsigned(first)), "r"(chunks), "r"(unsigned(first >> 32)));
  return operand;
}

template <class T>
tw_inline T tw_atomic_load(const T* source) {
  return tw_bitcast<T>(*(const volatile typename tw_unsigned<sizeof(T)>::type*)source);
}

template <class T>
tw_inline void tw_atomic_store(T* target, T value) {
  using Bits = typename tw_unsigned<sizeof(T)>::type;
  *(volatile Bits*)target = tw_bitcast<Bits>(value);
}

// An update that the chip has no instruction for: it swaps the word around the element. Gives the old value.
template <class T, class Combine>
tw_inline T tw_atomic_update(T* target, T value, Combine combine) {
  using Bits = typename tw_unsigned<sizeof(T)>::type;
  using Word = typename tw_unsigned<sizeof(T) == 8 ? 8 : 4>::type;
  const int skipped = sizeof(T) < 4 ? size_t(target) % 4 : 0;
  Word* const word = (Word*)((char*)target - skipped);
  for (Word seen = tw_atomic_load(word);;) {
    const Bits old = seen >> 8 * skipped;
    const Word change = old ^ tw_bitcast<Bits>(combine(tw_bitcast<T>(old), value));
    const Word found = change == 0 ? seen : atomicCAS(word, seen, seen ^ change << 8 * skipped);
    if (found == seen) return tw_bitcast<T>(old);
    seen = found;
  }
}

// These act on the word around the byte, and leave the rest of it as it is.
tw_inline unsigned char tw_atomic_and_byte(unsigned char* target, unsigned char value) {
  const int skipped = size_t(target) % 4;
  return atomicAnd((unsigned*)(target - skipped), ~((value ^ 0xffu) << 8 * skipped)) >> 8 * skipped;
}
tw_inline unsigned char tw_atomic_or_byte(unsigned char* target, unsigned char value) {
  const int skipped = size_t(target) % 4;
  return atomicOr((unsigned*)(target - skipped), unsigned(value) << 8 * skipped) >> 8 * skipped;
}
