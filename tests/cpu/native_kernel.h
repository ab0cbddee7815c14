// Builds one-kernel functions straight from the IR, and runs them on the CPU.
#pragma once

#include "cpu/backend.h"

namespace tilewright::cpu {

inline ir::Buffer tensor(const std::string& name, DType type, const ir::Exprs& shape) {
  return ir::make_buffer(name, ir::Memory::Global, type, shape);
}

// One block of one thread.
inline std::unique_ptr<runtime::Executable> build_kernel(const std::vector<ir::Buffer>& tensors, const ir::Block& body,
                                                         const ir::Options& options = {}) {
  ir::Function function{.name = "test", .options = options};
  for (const ir::Buffer& each : tensors) function.parameters.push_back({each->name, each});
  function.kernels.push_back({.grid = {1, 1, 1},
                              .block = {ir::variable("bx"), ir::variable("by"), ir::variable("bz")},
                              .threads = {1, 1, 1},
                              .thread = ir::variable("tx"),
                              .body = body});
  return build(function, {});
}

inline void run(const runtime::Executable& kernel, const std::vector<void*>& tensors) {
  kernel.run({tensors, std::vector<ir::Scalar>(tensors.size())});
}

}  // namespace tilewright::cpu
