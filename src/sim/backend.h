// The simulator: runs the thread IR on the host, a warp at a time, and throws KernelFault at the first fault it finds.
#pragma once

#include "gpu/kernel.h"
#include "runtime/backend.h"

namespace tilewright::sim {

// Throws CompileError if the program calls foreign code.
std::unique_ptr<runtime::Executable> build(gpu::Program program);

// What one line's loads, or stores, of one buffer cost. Copies and products that an engine runs are not counted.
struct Traffic {
  Location where;
  ir::Buffer buffer;  // shared or global
  bool store = false;
  int64_t requests = 0;      // instructions, each by one warp
  int64_t transactions = 0;  // passes over the banks of shared memory, or 32-byte sectors of global memory
  int64_t ideal = 0;         // the transactions with no bank conflict, or with perfect coalescing
};

// Of the latest run, in program order. Empty before the first, and for an executable that `build` did not make.
std::vector<Traffic> traffic_of(const runtime::Executable& executable);

}  // namespace tilewright::sim
