#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

// Stages, staging tiles and a persistent grid all compete for shared memory. Tries `lower` under ever thriftier plans,
// keeps the first result that fits, and remarks on what it gave up. Throws CompileError if none fits.
ir::Block plan_memory(const ir::Block& body, Lowering& lowering, FunctionRef<ir::Block(Lowering&)> lower);

}  // namespace tilewright::gpu
