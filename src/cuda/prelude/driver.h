// The part of the CUDA driver that is used, declared here so that building needs no CUDA toolkit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilewright::cuda {

using Result = int;
using Handle = void*;  // a context, module, function, stream, event, graph or pool
using Address = uint64_t;

struct alignas(128) EncodedMap {
  std::array<uint64_t, 16> opaque;
};

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  std::array<uint64_t, 9> reserved{};
};

// How a launch follows the stream's earlier work. Each but the first is the number of a launch attribute.
enum Start : int { start_in_turn = 0, start_cooperatively = 2, start_early = 6 };
struct LaunchAttribute {
  Start id;
  alignas(8) std::array<int, 16> value;
};
struct LaunchConfiguration {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

enum DeviceAttribute : int { processor_count = 16, l2_bytes = 38, capability_major = 75, capability_minor = 76 };
enum MapType : int {
  map_u8,
  map_u16,
  map_u32,
  map_i32,
  map_u64,
  map_i64,
  map_f16,
  map_f32,
  map_f64,
  map_bf16,
  map_tf32 = 11
};
enum MapSwizzle : int { swizzle_none, swizzle_32, swizzle_64, swizzle_128 };
constexpr int interleave_none = 0;
constexpr int l2_promotion_128 = 2;
constexpr int fill_with_zeros = 0;
constexpr int max_dynamic_shared_bytes = 8;
constexpr int pointer_device_ordinal = 9;
constexpr int printf_fifo_bytes = 1;
constexpr int pool_release_threshold = 4;
constexpr int capture_mode_relaxed = 2;
constexpr unsigned stream_non_blocking = 1;
constexpr unsigned graph_frees_on_launch = 1;
constexpr Result cooperative_launch_too_large = 720;

// Each is a name, the suffix of the version that we call, and its parameters. All are in CUDA 12.0 and later.
#define TILEWRIGHT_CUDA_FUNCTIONS(X)                                                                                \
  X(cuInit, , unsigned)                                                                                             \
  X(cuDriverGetVersion, , int*)                                                                                     \
  X(cuGetErrorName, , Result, const char**)                                                                         \
  X(cuGetErrorString, , Result, const char**)                                                                       \
  X(cuDeviceGetCount, , int*)                                                                                       \
  X(cuDeviceGet, , int*, int)                                                                                       \
  X(cuDeviceGetName, , char*, int, int)                                                                             \
  X(cuDeviceGetAttribute, , int*, DeviceAttribute, int)                                                             \
  X(cuDeviceTotalMem, _v2, size_t*, int)                                                                            \
  X(cuDevicePrimaryCtxRetain, , Handle*, int)                                                                       \
  X(cuCtxGetCurrent, , Handle*)                                                                                     \
  X(cuCtxGetDevice, , int*)                                                                                         \
  X(cuCtxPushCurrent, _v2, Handle)                                                                                  \
  X(cuCtxPopCurrent, _v2, Handle*)                                                                                  \
  X(cuCtxSynchronize, , void)                                                                                       \
  X(cuCtxSetLimit, , int, size_t)                                                                                   \
  X(cuModuleLoadData, , Handle*, const void*)                                                                       \
  X(cuModuleUnload, , Handle)                                                                                       \
  X(cuModuleGetFunction, , Handle*, Handle, const char*)                                                            \
  X(cuModuleGetGlobal, _v2, Address*, size_t*, Handle, const char*)                                                 \
  X(cuFuncSetAttribute, , Handle, int, int)                                                                         \
  X(cuLaunchKernel, , Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, \
    void**)                                                                                                         \
  X(cuLaunchKernelEx, , const LaunchConfiguration*, Handle, void**, void**)                                         \
  X(cuTensorMapEncodeTiled, , EncodedMap*, MapType, uint32_t, void*, const uint64_t*, const uint64_t*,              \
    const uint32_t*, const uint32_t*, int, MapSwizzle, int, int)                                                    \
  X(cuPointerGetAttribute, , void*, int, Address)                                                                   \
  X(cuMemAlloc, _v2, Address*, size_t)                                                                              \
  X(cuMemFree, _v2, Address)                                                                                        \
  X(cuMemPoolCreate, , Handle*, const PoolProperties*)                                                              \
  X(cuMemPoolSetAttribute, , Handle, int, void*)                                                                    \
  X(cuMemAllocFromPoolAsync, , Address*, size_t, Handle, Handle)                                                    \
  X(cuMemFreeAsync, , Address, Handle)                                                                              \
  X(cuMemcpyHtoDAsync, _v2, Address, const void*, size_t, Handle)                                                   \
  X(cuMemcpyDtoHAsync, _v2, void*, Address, size_t, Handle)                                                         \
  X(cuMemsetD8Async, , Address, unsigned char, size_t, Handle)                                                      \
  X(cuStreamCreate, , Handle*, unsigned)                                                                            \
  X(cuStreamGetId, , Handle, uint64_t*)                                                                             \
  X(cuStreamSynchronize, , Handle)                                                                                  \
  X(cuStreamIsCapturing, , Handle, int*)                                                                            \
  X(cuStreamBeginCapture, _v2, Handle, int)                                                                         \
  X(cuStreamEndCapture, , Handle, Handle*)                                                                          \
  X(cuThreadExchangeStreamCaptureMode, , int*)                                                                      \
  X(cuGraphInstantiateWithFlags, , Handle*, Handle, unsigned long long)                                             \
  X(cuGraphLaunch, , Handle, Handle)                                                                                \
  X(cuGraphDestroy, , Handle)                                                                                       \
  X(cuGraphExecDestroy, , Handle)                                                                                   \
  X(cuEventCreate, , Handle*, unsigned)                                                                             \
  X(cuEventRecord, , Handle, Handle)                                                                                \
  X(cuEventSynchronize, , Handle)                                                                                   \
  X(cuEventElapsedTime, , float*, Handle, Handle)                                                                   \
  X(cuEventDestroy, _v2, Handle)

struct Api {
#define TILEWRIGHT_DECLARE(name, version, ...) Result (*name)(__VA_ARGS__);
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE

  // Before CUDA 12.3, a graph that captured such a launch would have no edge for it.
  bool can_start_early() const {
    static const bool can = [this] {
      int version = 0;
      return cuDriverGetVersion(&version) == 0 && version >= 12030;
    }();
    return can;
  }

  // Only a kernel that `follows` another of the same call starts early: others' kernels may be writing its inputs.
  Result launch(Handle function, LaunchConfiguration how, Start start, bool follows, void** arguments) const {
    const auto [x, y, z] = how.grid;
    if (start == start_in_turn || (start == start_early && !(follows && can_start_early()))) {
      return cuLaunchKernel(function, x, y, z, how.block[0], 1, 1, how.shared_bytes, how.stream, arguments, nullptr);
    }
    const LaunchAttribute attribute{start, {1}};
    how.attributes = &attribute;
    how.attribute_count = 1;
    return cuLaunchKernelEx(&how, function, arguments, nullptr);
  }
};

}  // namespace tilewright::cuda
