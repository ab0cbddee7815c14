#pragma once

#include <map>
#include <vector>

#include "ascend/kernel.h"

namespace tilewright::ascend {

// Knows which bytes of the threads' own arrays have not been written. The arrays lie on the fibers' stacks, so one is
// forgotten when another takes its place.
class Locals {
 public:
  void declare(const void* start, const Allotment& array);
  // Returns the array, if this reads such a byte.
  const ir::StorageNode* access(const void* address, long bytes, bool writes);

 private:
  struct Array {
    const ir::StorageNode* storage;
    uintptr_t begin;
    std::vector<bool> is_unset;
  };
  std::map<uintptr_t, Array> arrays_;  // by where they end
};

}  // namespace tilewright::ascend
