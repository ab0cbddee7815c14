#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

using PlannedPasses = FunctionRef<ir::Block(const ir::Block&, Lowering&)>;

// Stages, staging tiles and a persistent grid all compete for shared memory. Tries `lower` under ever thriftier plans,
// keeps the first result that fits, and remarks on what it gave up. As a last resort, fragments that were to pass
// through shared memory pass through new global `scratch`. Throws CompileError if nothing fits.
ir::Block plan_memory(ir::Block body, Lowering& lowering, PlannedPasses lower, std::vector<ir::Buffer>& scratch);

}  // namespace tilewright::gpu
