#pragma once

#include <string>

#include "gpu/kernel.h"

namespace tilewright::cuda {

// Where the operands of wgmma are computed: as early as the device compiler likes, or each just before its use.
enum class Descriptors : uint8_t { Free, MadeAtUse };

// One CUDA C++ file that includes nothing unless the user's own source needs it, with an extern "C" kernel under each
// Kernel::name. All shared memory is dynamic.
//
// A program with assertions also has `extern "C" __device__ unsigned tw_failed_assert`. The first thread to fail one
// sets it to that assertion's number, counting from 1 in the order of ir::walk over the kernels.
std::string print(const gpu::Program& program, Descriptors descriptors = Descriptors::Free);

}  // namespace tilewright::cuda
