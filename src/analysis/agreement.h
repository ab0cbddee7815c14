// A program may steer tile operations by a value that it has itself made the same in all threads, with a vote, a
// shuffle or a function of its own. No analysis can see that, so one thread speaks for all and the others check it:
//
//   if any(x > 0):   =>   if thread == first: agreed[0] = any(x > 0)
//     copy A -> S         assert agreed[0] == any(x > 0)
//                         if agreed[0]:
//                           copy A -> S
#pragma once

#include "ir/function.h"

namespace tilewright::analysis {

// Needs: thread scopes found.
ir::Block agree_on_steering(const ir::Block& body, const ir::Var& thread);

}  // namespace tilewright::analysis
