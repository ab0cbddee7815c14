#pragma once

#include <optional>

#include "cuda/api.h"

namespace tilewright::cuda {

// Memory on a GPU, aligned to 256 bytes.
class Memory {
 public:
  // With a stream, the memory is taken from a pool and returned to it in that stream's order, which is quick and can be
  // captured in a graph. Without one it serves any stream, and freeing it waits for the GPU.
  Memory(int device, size_t bytes, std::optional<Handle> stream = std::nullopt);
  Memory(Memory&& other) noexcept;
  Memory& operator=(Memory&&) = delete;
  ~Memory();

  Address address() const { return address_; }

 private:
  int device_;
  std::optional<Handle> stream_;
  Address address_ = 0;
};

// The copies return when they are done. Zeroing does not wait.
void copy_to_device(int device, Address to, const void* from, size_t bytes, Handle stream);
void copy_to_host(int device, void* to, Address from, size_t bytes, Handle stream);
void zero(int device, Address start, size_t bytes, Handle stream);

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
inline void* pointer_to(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tilewright::cuda
