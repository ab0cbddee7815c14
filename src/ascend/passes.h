// The passes that lower.cpp runs. Each is in the file of its name, in cube.cpp, or in schedule/.
#pragma once

#include "analysis/facts.h"
#include "ascend/kernel.h"
#include "language/ascend/owners.h"

namespace tilewright::ascend {

// Gives a SIMD function with tile operations to threads. If it has registers too, it runs those operations as scalar
// loops instead, and keeps its fragments in UB.
ir::Block lower_simd_tile_operations(const ir::Stmt& statement);

// Makes a vector function a routine, whose threads each do their own share of its tile operations. Its scratch starts
// at offset 0.
Routine outline(const ir::Stmt& function, const ir::Function& owner, const ir::Kernel& kernel,
                const analysis::Facts& facts);

// Feeds each product from L1 through tiles in L0A and L0B, as much of K at a time as fits.
ir::Block stage_products(const ir::Block& body, analysis::StorageSet& added);

// The statements that the cube runs, or those that vector cores do.
ir::Block share_of(Owners::Set core, const ir::Block& body, const ir::Kernel& kernel);

// Turns matrix copies and products into the vendor's calls, on addresses in fractals.
ir::Block write_cube_instructions(const ir::Block& body, const analysis::Facts& facts);

// Writes out guards, and gives each access one index.
ir::Block flatten(const ir::Block& body, const ir::Kernel& kernel, const analysis::Facts& facts);

// The local arrays and variables that the model must watch, as they are not plainly set before their first read.
analysis::StorageSet possibly_unset_arrays(const CoreKernel& kernel);

enum class Ordering : uint8_t {
  Overlapped,  // tiles rotate, and a pipe waits only for those that it shares memory with
  Serial,      // each tile has one version, and a core waits for all its pipes at once
  Manual,      // as the author's flags say, but for the tiles that the compiler added
};

// Places the tiles after the bytes that `kernel` has used, chooses how many versions of each rotate, and orders the
// pipes of a block's cores so that the body means its statements in order.
ir::Block schedule(const ir::Block& body, Ordering ordering, const ir::Function& function, const ir::Kernel& source,
                   CoreKernel& kernel);

}  // namespace tilewright::ascend
