#pragma once

#include "gpu/kernel.h"

namespace tilewright::gpu {

// Lets a kernel start while the one before it finishes, which hides most of its launch. It reads what no kernel writes,
// and then awaits the others. Sets `Kernel::overlap` and `Program::unsettled`.
void overlap_launches(Program& program);

}  // namespace tilewright::gpu
