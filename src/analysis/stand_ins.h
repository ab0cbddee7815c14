// Calls of CUDA functions that a program makes only for speed. They stay as they are on a GPU.
#pragma once

#include "ir/function.h"

namespace tilewright::analysis {

// The operation on float32 that a function like __expf or __fdividef approximates.
std::optional<ir::Op> approximated_by(std::string_view function);

// Whether this is a call of a function that is not such an approximation, and so may do anything.
bool is_opaque(const ir::Expr& expr);

// For targets that cannot run CUDA source. Approximations become exact, and calls are left out if the function, one of
// the program's own, only prefetches:
//
//   __device__ int warm(const void* p) { asm volatile("prefetch.global.L2 [%0];" :: "l"(p)); return 0; }
ir::Function with_stand_ins(ir::Function function);

}  // namespace tilewright::analysis
