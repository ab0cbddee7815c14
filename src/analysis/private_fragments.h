// Turns a fragment into a local array where each thread plainly uses it as its own: no tile operation touches it, and
// all threads store different values to the same element. As one tile for the block, that would be a race.
#pragma once

#include "ir/function.h"

namespace tilewright::analysis {

ir::Block privatize_fragments(const ir::Kernel& kernel);

}  // namespace tilewright::analysis
