#pragma once

#include "gpu/kernel.h"
#include "runtime/backend.h"
#include "runtime/cache.h"

namespace tilewright::cuda {

struct Binary {
  std::string source;
  runtime::Artifact artifact;  // the cubin, and the log for ptxas.h
};

// Whether a GPU with `chip` has all the instructions of a program that was lowered for `lowered`.
inline bool can_run(gpu::Chip chip, gpu::Chip lowered) {
  return lowered.is_hopper() ? chip.is_hopper() : chip.architecture >= lowered.architecture;
}

// Prints and compiles a program for a GPU with `chip`, which may be newer than the one that it was lowered for. It
// needs no GPU.
Binary compile(const gpu::Program& program, gpu::Chip chip);

// The same, ready to run on frames that lie on such a GPU. Each GPU loads it at its first call.
std::unique_ptr<runtime::Executable> build(gpu::Program program, gpu::Chip chip);

// The message of the KernelFault for a failed assertion.
std::string describe_failure(const Location& where, const ir::Assert& assertion);

}  // namespace tilewright::cuda
