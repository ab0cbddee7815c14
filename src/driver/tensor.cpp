#include "tilewright/tensor.h"

#include <cstring>
#include <new>

#include "cuda/memory.h"

namespace tilewright {
namespace {

std::shared_ptr<void> allocate(TensorView& view, std::optional<cuda::Handle> stream) {
  if (view.device == host_memory) {
    constexpr std::align_val_t cache_line{64};
    view.data = operator new(view.spanned_bytes(), cache_line);
    return {view.data, [](void* data) { operator delete(data, cache_line); }};
  }
  auto memory = std::make_shared<cuda::Memory>(view.device, view.spanned_bytes(), stream);
  view.data = cuda::pointer_to(memory->address());
  return memory;
}

}  // namespace

Tensor::Tensor(DType type, const Dimensions& shape, int device)
    : view_(static_cast<void*>(nullptr), type, shape, device), memory_(allocate(view_, std::nullopt)) {}

Tensor::Tensor(DType type, const Dimensions& shape, int device, Stream stream)
    : view_(static_cast<void*>(nullptr), type, shape, device), memory_(allocate(view_, stream.handle)) {}

void Tensor::copy_from(const void* host, Stream stream) const {
  if (view_.device != host_memory) {
    cuda::copy_to_device(view_.device, cuda::address_of(data()), host, bytes(), stream.handle);
  } else if (bytes() != 0) {
    std::memcpy(data(), host, bytes());
  }
}

void Tensor::copy_to(void* host, Stream stream) const {
  if (view_.device != host_memory) {
    cuda::copy_to_host(view_.device, host, cuda::address_of(data()), bytes(), stream.handle);
  } else if (bytes() != 0) {
    std::memcpy(host, data(), bytes());
  }
}

void Tensor::zero(Stream stream) const {
  if (view_.device != host_memory) {
    cuda::zero(view_.device, cuda::address_of(data()), bytes(), stream.handle);
  } else {
    std::memset(data(), 0, bytes());
  }
}

}  // namespace tilewright
