#pragma once

#include "ir/function.h"

namespace tilewright::gpu {

// A guess at the registers that each thread needs: for the fragments that products use and that loops update, which
// tend to be live all at once, and a few dozen for the rest.
int registers_wanted(const ir::Kernel& kernel);

// The same kernel with more threads, if its products would otherwise spill and nothing in it can tell how many there
// are.
ir::Kernel with_enough_threads(const ir::Kernel& kernel, const ir::Options& options);

}  // namespace tilewright::gpu
