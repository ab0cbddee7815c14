// What the assembler or the driver would refuse. Only a bug in lowering breaks these rules, so they throw
// InternalError.
#pragma once

#include "gpu/kernel.h"

namespace tilewright::sim {

void require_legal(const gpu::Kernel& kernel, gpu::Chip chip);
void require_legal(const ir::StmtNode& statement, gpu::Chip chip);

}  // namespace tilewright::sim
