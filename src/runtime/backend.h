// The interface that a back end fulfils.
#pragma once

#include "ir/function.h"

namespace tilewright::runtime {

// One call, checked and with its outputs allocated.
struct Frame {
  std::vector<void*> tensors;       // one for each parameter; null for a scalar or a tensor passed as None
  std::vector<ir::Scalar> scalars;  // one for each parameter (unused for a tensor), then one for each size
  int device = -1;                  // the GPU that holds the tensors, or -1 for host memory
  void* stream = nullptr;
};

// A function compiled for one device under one set of assumptions. Safe to run from many threads.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual std::string source() const = 0;
  // Provides the function's scratch itself, and skips a kernel whose grid is empty.
  virtual void run(const Frame& frame) const = 0;
};

// Where kernels that run on the host print. Python points it at sys.stdout.
void write_output(std::string_view text);

// Throws if the user asked to stop. Long work calls it now and then, on the thread that called `run`.
void check_interrupt();

}  // namespace tilewright::runtime
