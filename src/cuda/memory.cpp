#include "cuda/memory.h"

#include <utility>

#include "cuda/per_device.h"
#include "support/text.h"

namespace tilewright::cuda {
namespace {

// The driver's default pool gives all its memory back at each synchronisation, and other libraries share its settings.
Handle pool_of(int device) {
  static PerDevice pools;
  return pools.get(device, [&] {
    const OutsideCapture outside;
    const PoolProperties properties{.device = device};
    Handle pool = nullptr;
    check(api().cuMemPoolCreate(&pool, &properties), "make a memory pool");
    uint64_t kept_bytes = uint64_t{1} << 30;
    check(api().cuMemPoolSetAttribute(pool, pool_release_threshold, &kept_bytes), "set up a memory pool");
    return pool;
  });
}

}  // namespace

Memory::Memory(int device, size_t bytes, std::optional<Handle> stream) : device_(device), stream_(stream) {
  const UsingDevice scope(device);
  if (bytes == 0) return;
  const Result result = stream ? api().cuMemAllocFromPoolAsync(&address_, bytes, pool_of(device), *stream)
                               : api().cuMemAlloc(&address_, bytes);
  if (result != 0) raise(result, concat("allocate ", bytes, " bytes on cuda:", device));
}

Memory::Memory(Memory&& other) noexcept
    : device_(other.device_), stream_(other.stream_), address_(std::exchange(other.address_, 0)) {}

Memory::~Memory() {
  if (address_ == 0) return;
  release_on(device_, [&] { stream_ ? api().cuMemFreeAsync(address_, *stream_) : api().cuMemFree(address_); });
}

void copy_to_device(int device, Address to, const void* from, size_t bytes, Handle stream) {
  const UsingDevice scope(device);
  if (bytes != 0) check(api().cuMemcpyHtoDAsync(to, from, bytes, stream), "copy to the GPU");
  check(api().cuStreamSynchronize(stream), "copy to the GPU");
}

void copy_to_host(int device, void* to, Address from, size_t bytes, Handle stream) {
  const UsingDevice scope(device);
  if (bytes != 0) check(api().cuMemcpyDtoHAsync(to, from, bytes, stream), "copy from the GPU");
  check(api().cuStreamSynchronize(stream), "copy from the GPU");
}

void zero(int device, Address start, size_t bytes, Handle stream) {
  const UsingDevice scope(device);
  if (bytes != 0) check(api().cuMemsetD8Async(start, 0, bytes, stream), "zero memory on the GPU");
}

}  // namespace tilewright::cuda
