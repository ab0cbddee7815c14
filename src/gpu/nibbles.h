#pragma once

#include "ir/stmt.h"

namespace tilewright::gpu {

// Turns accesses to four-bit elements of memory into accesses to the bytes that hold them. Another thread may
// be writing the other half of a byte, so a store is a pair of atomics: one clears the value's zeros, and the next
// sets its ones. To store the value that is there thus never changes it.
//
// Needs: each access has one index.
ir::Block split_nibbles(const ir::Block& body);

}  // namespace tilewright::gpu
