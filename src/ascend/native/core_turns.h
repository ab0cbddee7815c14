// Runs the cores of a block by turns, each until it has to wait for another. That is right for any cross-core flags,
// wherever they are written.
//
// A block whose cores all wait meets the other blocks at a grid barrier, where they tell each other their arrivals of
// mode 0. If there is nothing new, it is a deadlock.
#pragma once

#include "ir/function.h"

namespace tilewright::ascend {

// The kernel's new body, with no cross-core flag left. May add to the function's scratch.
ir::Block run_cores_by_turns(const ir::Kernel& kernel, ir::Function& function);

}  // namespace tilewright::ascend
