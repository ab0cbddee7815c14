// Turns a branch on the thread index into thread scopes, if it holds tile operations or needs barriers.
//
//   if tx < 128: T.copy(...) else: T.gemm(...)   =>   threads [0, 128): ...; threads [128, 256): ...
//
// Throws CompileError where a tile operation is reached by threads that are not a run of whole warps.
#pragma once

#include "ir/function.h"

namespace tilewright::analysis {

ir::Block find_thread_scopes(const ir::Kernel& kernel);

}  // namespace tilewright::analysis
