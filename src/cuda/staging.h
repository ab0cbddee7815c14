#pragma once

#include "runtime/call.h"

namespace tilewright::cuda {

// Runs a call whose tensors are in host memory on a GPU: copies them in, and the written ones back. The copies overlap
// and are aligned just as the originals, so the call needs the same variant.
void run_staged(const runtime::Executable& executable, const ir::Function& function, const runtime::Call& call,
                int device);

}  // namespace tilewright::cuda
