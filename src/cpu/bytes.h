#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright::cpu {

// Bytes that start at a multiple of 64. They are zero at first, so a kernel that reads them too early sees nothing of
// the rest of the process.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(int64_t size) : size_(size), block_(std::calloc(size + alignment, 1)) {
    if (!block_) throw TargetError(concat("out of memory: a kernel needs ", size, " bytes of working space"));
  }

  int64_t size() const { return block_ ? size_ : 0; }
  char* data() const {
    return static_cast<char*>(block_.get()) + -reinterpret_cast<uintptr_t>(block_.get()) % alignment;
  }

 private:
  static constexpr size_t alignment = 64;
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  int64_t size_ = 0;
  std::unique_ptr<void, Free> block_;
};

}  // namespace tilewright::cpu
