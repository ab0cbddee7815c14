// Programs reach PTX's prefetch instructions through functions of their own, which change no result:
//
//   __device__ int warm(const void* p) { asm volatile("prefetch.global.L2 [%0];" :: "l"(p)); return 0; }
#pragma once

#include "ir/function.h"

namespace tilewright::analysis {

// Leaves out the calls of such functions, for targets that cannot run CUDA source. They may give a whole number.
ir::Function without_cache_hints(ir::Function function);

}  // namespace tilewright::analysis
