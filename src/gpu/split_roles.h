// The producer runs a slice of the program: its loops, branches and names, as far as they can be foreseen, and its
// loads. Each loaded tile becomes a ring, with a `full` and an `empty` mbarrier for each stage:
//
//   producer:  wait empty[stage]; expect the bytes on full[stage]; start the copy
//   consumers: wait full[stage] before the first use; release empty[stage] after the last
//
// Both count stages as they go, so rings keep step through branches, and from one loop or turn to the next.
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

struct Role {
  ir::Block declarations;  // of its places in the rings, which carry over if the work is repeated
  ir::Block work;
};

struct Roles {
  Role producer;
  Role consumers;
};

// Loads outside all loops get `outer_stages`. Nothing if a producer would not pay, and then `lowering` is of no use.
std::optional<Roles> split_roles(const ir::Block& body, int outer_stages, Lowering& lowering);

}  // namespace tilewright::gpu
