#pragma once

#include <atomic>
#include <mutex>

#include "cuda/device.h"

namespace tilewright::cuda {

// One driver object for each GPU, made on first use and kept until the process ends.
class PerDevice {
 public:
  Handle get(int index, FunctionRef<Handle()> make) {
    std::atomic<Handle>& handle = handles_[device(index).index];
    if (!handle) {
      const std::scoped_lock lock(making_);
      if (!handle) handle = make();
    }
    return handle;
  }

 private:
  std::mutex making_;
  // Never freed, as destructors may need a context while the process exits.
  std::atomic<Handle>* handles_ = new std::atomic<Handle>[devices().size()]();
};

}  // namespace tilewright::cuda
