#pragma once

#include "sim/launch.h"

namespace tilewright::sim {

// Runs the launch's blocks on all cores, while the calling thread writes their output in the order of their numbers.
// A block usually runs to its end once started. One that waits for others is set aside, and more are started.
void run_grid(Launch& launch);

// On standard error, apart from what the kernel prints.
void tell_user(std::string_view text);

}  // namespace tilewright::sim
