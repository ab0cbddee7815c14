// The vendor's scalar, transfer and SIMT API, as we read its documents, on the host.
#define TW_HOST_MODEL
#define __global__
#define __vector__
#define __cube__
#define __mix__(cubes, vectors)
#define __schedmode__(mode)
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __simt_vf__
#define __simd_vf__
#define __simd_callee__
#define __launch_bounds__(threads)
#define tw_line int line = __builtin_LINE()

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;

static tw_machine* tw_host;

template <bool Bfloat>
struct tw_narrow {
  uint16_t bits;
  tw_narrow() = default;
  explicit tw_narrow(float x) : bits(tw_host->narrow(x, Bfloat)) {}
  operator float() const {
    if (Bfloat) return __builtin_bit_cast(float, uint32_t(bits) << 16);
    const uint32_t sign = uint32_t(bits >> 15) << 31, rest = uint32_t(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return __builtin_bit_cast(float, sign | 0x7f800000 | rest);
    return __builtin_bit_cast(float, sign | rest) * 0x1p112f;
  }
};
using half = tw_narrow<false>;
using bfloat16_t = tw_narrow<true>;

template <class T>
struct tw_same {
  using type = T;
};
template <class T>
using tw_scalar = typename tw_same<T>::type;
template <class T>
constexpr bool tw_is_float = !requires { ~T(); };

template <class T>
T tw_argument(const unsigned long long& slot) {
  T x;
  __builtin_memcpy(&x, &slot, sizeof x);
  return x;
}
template <class... Parameters>
void tw_enter(void (*kernel)(Parameters...), const unsigned long long* arguments) {
  struct Call {
    Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  };
  Call{kernel, tw_argument<Parameters>(*arguments++)...};  // braces evaluate from left to right
}

// What device.h leaves unchecked.
#define tw_ub(type, offset) ((type*)(tw_host->spaces[0] + (offset)))
#define tw_l1(type, offset) ((type*)(tw_host->spaces[1] + (offset)))
#define tw_l0a(type, offset) ((type*)(tw_host->spaces[2] + (offset)))
#define tw_l0b(type, offset) ((type*)(tw_host->spaces[3] + (offset)))
#define tw_l0c(type, offset) ((type*)(tw_host->spaces[4] + (offset)))
#define tw_forever() (tw_host->poll(), true)
#define tw_check(condition, message) ((condition) ? void() : tw_host->fail(message, __LINE__))
#define tw_sync_warp() tw_host->exchange(0, __LINE__)
#define tw_truncate(type, x) tw_saturated<type>(x)
#define tw_undefined(contents) tw_host->undefine(contents, __LINE__)
template <class T>
T tw_read_local(T& element, tw_line) {
  tw_host->access_local(&element, sizeof(T), tw_reads, line);
  return element;
}
template <class T>
T& tw_write_local(T& element, tw_line) {
  tw_host->access_local(&element, sizeof(T), tw_writes, line);
  return element;
}
template <class T>
T tw_read(T& element, tw_line) {
  tw_host->access(&element, sizeof(T), tw_reads, line);
  return element;
}
template <class T>
T& tw_write(T& element, tw_line) {
  tw_host->access(&element, sizeof(T), tw_writes, line);
  return element;
}
inline long tw_within(long index, long size, tw_line) {
  if (index < 0 || index >= size) tw_host->fail("this index is out of bounds", line);
  return index;
}
// A register that starts outside its tile is sent far from all others.
inline long tw_start(long offset, long size) { return offset >= 0 && offset < size ? offset : offset + (1L << 56); }
// The host would trap on the lowest integer over -1.
template <class T>
struct tw_nonzero {
  T x;
  operator T() const { return x; }
  friend T operator/(auto a, tw_nonzero b) { return b.x < 0 && b.x == T(-1) ? T(-uint64_t(a)) : T(a) / b.x; }
  friend T operator%(auto a, tw_nonzero b) { return b.x < 0 && b.x == T(-1) ? 0 : T(a) % b.x; }
};
template <class T>
tw_nonzero<T> tw_divisor(T x, tw_line) {
  if (x == 0) tw_host->fail("this divides an integer by zero", line);
  return {x};
}
template <class T>
T tw_saturated(long double x) {
  constexpr T most = T(-1) > 0 ? T(-1) : T((1ul << (8 * sizeof(T) - 1)) - 1), least = T(~most);
  return x != x ? 0 : x >= most ? most : x <= least ? least : T(x);
}

extern "C" {
float expf(float), exp2f(float), exp10f(float), expm1f(float), logf(float), log2f(float), log10f(float), log1pf(float);
float sinf(float), cosf(float), tanf(float), asinf(float), acosf(float), atanf(float), sinhf(float), coshf(float);
float tanhf(float), erff(float), sqrtf(float), fabsf(float), floorf(float), ceilf(float), truncf(float), rintf(float);
float fminf(float, float), fmaxf(float, float), fmodf(float, float), powf(float, float), atan2f(float, float);
float copysignf(float, float), fmaf(float, float, float);
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define printf tw_host->print

// The scalar program.
#define block_idx (tw_host->block)
#define ASC_IS_AIC (tw_host->part == 2)
#define ASC_IS_AIV (tw_host->part < 2)
inline int asc_get_sub_block_id() { return tw_host->part; }
enum pipe_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_MTE1, PIPE_M, PIPE_FIX, PIPE_ALL };
enum event_t : int;
enum class asc_load_l2_cache_mode;
enum class asc_store_l2_cache_mode;
inline void asc_init() {}
inline void asc_sync(tw_line) { tw_host->signal(tw_drain, PIPE_ALL, 0, 0, line); }
inline void asc_sync_pipe(pipe_t pipe, tw_line) { tw_host->signal(tw_drain, pipe, 0, 0, line); }
inline void asc_sync_notify(pipe_t from, pipe_t to, event_t id, tw_line) {
  tw_host->signal(tw_set, from, to, id, line);
}
inline void asc_sync_wait(pipe_t from, pipe_t to, event_t id, tw_line) { tw_host->signal(tw_wait, to, from, id, line); }
inline void asc_lock(pipe_t pipe, int id, tw_line) { tw_host->signal(tw_lock, pipe, 0, id, line); }
inline void asc_unlock(pipe_t pipe, int id, tw_line) { tw_host->signal(tw_unlock, pipe, 0, id, line); }
#define tw_meeting(name, mode)                                         \
  inline void asc_sync_##name##_arrive(pipe_t pipe, int id, tw_line) { \
    tw_host->signal(tw_arrive, pipe, mode, id, line);                  \
  }                                                                    \
  inline void asc_sync_##name##_wait(pipe_t pipe, int id, tw_line) {   \
    tw_host->signal(tw_await_cores, pipe, mode, id, line);             \
  }
tw_meeting(inter, 0);
tw_meeting(subblock, 1);
tw_meeting(block, 2);
tw_meeting(intra, 4);
template <class T>
T asc_load_dev(T* address, tw_line) {
  return tw_read(*address, line);
}
template <class T>
void asc_store_dev(T* address, tw_scalar<T> value, tw_line) {
  tw_write(*address, line) = value;
}

// Atomics of threads and of copies agree on these.
#define tw_add_result old + x
#define tw_max_result x > old || old != old ? x : old
#define tw_min_result x < old || old != old ? x : old

static tw_combiner* tw_atomic_mode;
#define tw_atomic_mode_for(name, T, result)                            \
  inline void asc_set_atomic_##name() {                                \
    tw_atomic_mode = [](void* tensor, const void* given, long bytes) { \
      for (long i = 0; i < bytes / long(sizeof(T)); ++i) {             \
        const T old = ((T*)tensor)[i], x = ((const T*)given)[i];       \
        ((T*)tensor)[i] = T(result);                                   \
      }                                                                \
    };                                                                 \
  }
#define tw_atomic_modes(type, T)                    \
  tw_atomic_mode_for(add_##type, T, tw_add_result); \
  tw_atomic_mode_for(max_##type, T, tw_max_result); \
  tw_atomic_mode_for(min_##type, T, tw_min_result)
tw_atomic_modes(float, float);
tw_atomic_modes(float16, half);
tw_atomic_modes(bfloat, bfloat16_t);
tw_atomic_modes(int8, int8_t);
tw_atomic_modes(int16, int16_t);
tw_atomic_modes(int32, int32_t);
inline void asc_set_atomic_none() { tw_atomic_mode = nullptr; }

static unsigned long long tw_pad;
template <class T>
void asc_set_copy_pad_val(T value) {
  __builtin_memcpy(&tw_pad, &value, sizeof value);
}
template <class T>
void asc_copy_gm2ub_align(T* ub, T* gm, long rows, long bytes, int left, int right, bool pads, asc_load_l2_cache_mode,
                          long gm_stride, long ub_stride, tw_line) {
  if (left != 0 || right != (pads ? -bytes & 31 : 0) / sizeof(T))
    tw_host->fail("the model pads only up to 32 bytes", line);
  tw_host->transfer({(char*)ub, (char*)gm, rows, bytes, ub_stride, gm_stride, true, pads ? int(sizeof(T)) : 0, tw_pad},
                    line);
}
inline void asc_copy_ub2gm_align(uint8_t* gm, uint8_t* ub, long rows, long bytes, asc_store_l2_cache_mode,
                                 long gm_stride, long ub_stride, tw_line) {
  tw_host->transfer({(char*)ub, (char*)gm, rows, bytes, ub_stride, gm_stride, false, 0, 0, tw_atomic_mode}, line);
}

// Vector functions.
namespace cce {
struct dim3 {
  explicit dim3(int x) : x(x) {}
  int x;
};
}  // namespace cce
struct tw_caller {
  int line;
  template <auto Function, class... Arguments>
  void call(cce::dim3 threads, Arguments... arguments) {
    const auto closure = [=] { Function(arguments...); };
    tw_host->queue(
        PIPE_V, [](const void* held) { (*(decltype(&closure))held)(); }, &closure, sizeof closure, threads.x, line);
  }
  template <auto Function, class... Arguments>
  void call(Arguments... arguments) {
    call<Function>(cce::dim3(0), arguments...);
  }
};
#define asc_vf_call tw_caller{__LINE__}.call

#define threadIdx cce::dim3(tw_host->thread)
inline void asc_threadfence() {}
inline void asc_syncthreads(tw_line) { tw_host->sync_threads(line); }

// A lane outside the caller's group of `width` stands for the caller.
template <class T>
T tw_shuffle(T value, int source, int width, int line) {
  const int lane = tw_host->thread % 32;
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  const unsigned long long* all = tw_host->exchange(bits, line);
  return source >= 0 && source / width == lane / width ? tw_argument<T>(all[source]) : value;
}
#define tw_shuffler(name, source)                  \
  template <class T>                               \
  T name(T value, int n, int width, tw_line) {     \
    const int lane = tw_host->thread % 32;         \
    return tw_shuffle(value, source, width, line); \
  }
tw_shuffler(asc_shfl, lane / width * width + (n & (width - 1)));
tw_shuffler(asc_shfl_xor, lane ^ n);
tw_shuffler(asc_shfl_up, lane - n);
tw_shuffler(asc_shfl_down, lane + n);
inline uint32_t asc_ballot(int vote, tw_line) {
  const unsigned long long* all = tw_host->exchange(vote != 0, line);
  uint32_t votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= uint32_t(all[lane]) << lane;
  return votes;
}
inline int asc_any(int vote, tw_line) { return asc_ballot(vote, line) != 0; }
inline int asc_all(int vote, tw_line) { return asc_ballot(!vote, line) == 0; }

#define tw_atomic(name, result)                                       \
  template <class T>                                                  \
  T name(T* address, tw_scalar<T> x, tw_line) {                       \
    tw_host->access(address, sizeof(T), tw_updates_atomically, line); \
    const T old = *address;                                           \
    *address = T(result);                                             \
    return old;                                                       \
  }
tw_atomic(asc_atomic_add, tw_add_result);
tw_atomic(asc_atomic_max, tw_max_result);
tw_atomic(asc_atomic_min, tw_min_result);
tw_atomic(asc_atomic_and, old& x);
tw_atomic(asc_atomic_or, old | x);
tw_atomic(asc_atomic_xor, old ^ x);
