#pragma once

#include <array>

#include "cpu/prelude/host.h"
#include "cpu/program.h"

namespace tilewright::cpu {

// Runs every block of a grid that is not empty. Their lines are printed in the order of the blocks. Throws KernelFault
// if an assertion fails.
void launch(const Kernel& kernel, tw_entry* entry, const unsigned long long* arguments, const std::array<int, 3>& grid);

}  // namespace tilewright::cpu
