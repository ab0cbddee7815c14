#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

using Passes = FunctionRef<ir::Block(const ir::Block&, Lowering&)>;

// Stages, staging tiles and a persistent grid all compete for shared memory. Tries `lower` under ever thriftier plans,
// keeps the first result that fits, and remarks on what it gave up. Then fragments that were to pass through shared
// memory pass through new global `scratch`. The last step gives each of the program's tiles one storage, which takes a
// second run of `settle`, the passes before `lower`. Throws CompileError if nothing fits.
ir::Block plan_memory(const ir::Block& body, Lowering& lowering, Passes settle, Passes lower,
                      std::vector<ir::Buffer>& scratch);

}  // namespace tilewright::gpu
