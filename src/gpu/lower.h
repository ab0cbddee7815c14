#pragma once

#include "gpu/kernel.h"

namespace tilewright::gpu {

// Tile IR to thread IR. With TILEWRIGHT_DUMP_IR set, writes the IR to standard error after each pass.
Program lower(const ir::Function& function, Chip chip, ir::Assumptions assumptions);

}  // namespace tilewright::gpu
