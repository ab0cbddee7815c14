#pragma once

#include "ir/function.h"

namespace tilewright::cpu {

// Throws CompileError if the function calls CUDA code or needs the simulator.
void refuse_what_cannot_run(const ir::Function& function);

}  // namespace tilewright::cpu
