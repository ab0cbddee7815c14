// Puts the work of a block's cores in one sequence, for the `cpu` target.
#pragma once

#include "ir/function.h"

namespace tilewright::ascend {

// Whether the kernel is sure to be right if each block runs its statements in order, and blocks meet at barriers. It
// may not be if one core waits for an arrival that is written later.
bool runs_in_program_order(const ir::Kernel& kernel);

// Writes each statement of the vector cores once for each of them, on tiles and variables of its own.
ir::Block for_each_vector_core(const ir::Kernel& kernel);

}  // namespace tilewright::ascend
