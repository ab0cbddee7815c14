// Turns a fragment into a local array where each thread plainly uses it as its own: threads store different values to
// the same element, and tile operations at most set it or read it. As one tile for the block, that would be a race.
#pragma once

#include "ir/function.h"

namespace tilewright::analysis {

// Needs: thread scopes found.
ir::Block privatize_fragments(const ir::Kernel& kernel);

}  // namespace tilewright::analysis
