// The passes that take a kernel from tile IR to thread IR, in the order that lower.cpp runs them.
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

// Finds the tiles that the program's own asynchronous copies fill, and has each of its waits stand for a write of them.
ir::Block track_async_copies(const ir::Block& body, Lowering& lowering);

// Rewrites scans and reducers, and gives each reduction a whole fragment to read and a new one to write.
//
//   reduce S -> r   =>   f = S; reduce f -> t; r = t
ir::Block expand_collectives(const ir::Block& body, Lowering& lowering);

// Gives each separate life of a shared tile a storage of its own, allocated just before the loop that fills it.
ir::Block split_tiles(const ir::Block& body, Lowering& lowering);

// Chooses instructions for products and a layout for each fragment and parallel loop. Where a thread would need an
// element that it does not hold, the fragment goes through shared memory.
//
// Promises: parallel loops have constant extents and a variable of their own; each fragment access is to a held
// element.
ir::Block settle_layouts(const ir::Block& body, Lowering& lowering);

// Sends finished tiles to global memory through the copy engine.
//
//   C[r + i, c + j] = acc[i, j]   =>   staging[i, j] = acc[i, j]; bulk store staging -> C[r, c]
ir::Block stage_stores(const ir::Block& body, Lowering& lowering);

// Hands loads to an added producer warpgroup, which runs ahead through rings of mbarriers. Where it pays, also makes
// the body one turn of a persistent loop.
ir::Block add_producer(const ir::Block& body, Lowering& lowering);

// Lets the loads that remain in pipelined loops run ahead, through rings filled by cp.async.
ir::Block add_copy_rings(const ir::Block& body, Lowering& lowering);

// Splits a loop where its masks begin to matter, so that the iterations before need none.
ir::Block split_at_masks(const ir::Block& body, Lowering& lowering);

// Turns a fill with zero into the `clear` flag of the product that follows.
ir::Block fold_clears(const ir::Block& body, Lowering& lowering);

// Replaces each tile operation with one thread's share of it, and each fragment with that thread's registers.
ir::Block distribute(const ir::Block& body, Lowering& lowering);

// Where threads may pass data through shared memory inside a branch or loop that only some of them take, has all of
// them step through it (analysis/convergence.h), so that barriers can stand there.
ir::Block converge_exchanges(const ir::Block& body, Lowering& lowering);

// Orders threads' own accesses to shared memory against those of tensor cores and the copy engine, which take another
// path: a fence follows each write that they will read, and comes before each release of a tile that they will refill.
ir::Block fence_proxies(const ir::Block& body, Lowering& lowering);

// Awaits each wgmma at the first use of its result or reuse of its operands, across a loop's back edge too.
//
// Promises: no ReleaseStage is left.
ir::Block await_products(const ir::Block& body, Lowering& lowering);

// Awaits each bulk store before its tile is written again, and before the block ends.
ir::Block await_stores(const ir::Block& body, Lowering& lowering);

// Gives each shared storage its bytes. Storages whose lives do not overlap may share them.
ir::Block place_shared(const ir::Block& body, Lowering& lowering);

// Orders the accesses that different threads make to shared and global memory.
//
//   S[t] = x; y = S[t ^ 1]   =>   S[t] = x; barrier; y = S[t ^ 1]
//
// Needs: shared storages placed, since reused bytes can conflict.
ir::Block insert_barriers(const ir::Block& body, Lowering& lowering);

// Turns the neighbouring accesses of each vectorized loop into wide ones.
ir::Block vectorize(const ir::Block& body, Lowering& lowering);

// Puts the producer and the consumers into one body, and shares the registers out between them.
ir::Block join_roles(const ir::Block& body, Lowering& lowering);

// Writes out the guard and the address of each access.
ir::Block flatten(const ir::Block& body, Lowering& lowering);

// Turns each thread scope into a branch, and its barriers into those of a warp, of a named group or of the block.
//
// Promises: no ThreadScope, Distributed or Assume is left.
ir::Block lower_scopes(const ir::Block& body, Lowering& lowering);

// Chooses the grid to launch, and which of the program's blocks each launched one stands for.
ir::Block map_grid(const ir::Block& body, Lowering& lowering);

}  // namespace tilewright::gpu
