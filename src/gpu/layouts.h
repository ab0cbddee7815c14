// The steps of `settle_layouts`.
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

// Lowers each product that no tensor core can run to a parallel loop. For the others, pins the layouts of their
// fragments and swizzles their shared operands, adding copies where an operand cannot be used as it is.
ir::Block select_products(const ir::Block& body, Lowering& lowering);

// Gives each parallel loop constant extents and variables of its own, and where it can, makes a loop over part of a
// fragment one over all of it:
//
//   parallel i < 32: f[i + 8] = x[i]   =>   parallel c < 64: if 8 <= c < 40: f[c] = x[c - 8]
ir::Block align_loops(const ir::Block& body, const Lowering& lowering);

// Spreads the pinned layouts through loops and reductions, and chooses the rest. This decides only speed.
void infer_layouts(const ir::Block& body, Lowering& lowering);

// A fragment that must live in shared memory.
struct Eviction {
  ir::Storage fragment;
  Location where;
  std::string reason;
};
using Evictions = std::vector<Eviction>;

// Decides correctness. A read of an element that the thread may not hold goes to a copy in shared memory. A fragment
// with any other unproved access is added to `evictions`, and then the result is of no use.
ir::Block check_layouts(const ir::Block& body, Lowering& lowering, Evictions& evictions);

}  // namespace tilewright::gpu
