// The passes that lower.cpp runs. Each is in the file of its name.
#pragma once

#include "analysis/facts.h"
#include "ascend/kernel.h"

namespace tilewright::ascend {

// Makes a vector function a routine, whose threads each do their own share of its tile operations. Its scratch starts
// at offset 0.
Routine outline(const ir::Stmt& function, const ir::Function& owner, const ir::Kernel& kernel,
                const analysis::Facts& facts);

// Writes out guards, and gives each access one index.
ir::Block flatten(const ir::Block& body, const ir::Kernel& kernel, const analysis::Facts& facts);

enum class Ordering : uint8_t {
  Overlapped,  // pipes wait for each other only where they share memory
  Serial,      // each finishes before the next starts
  Manual,      // as the author's flags say
};

// Places the tiles in UB after `kernel.ub_bytes`, chooses how many versions of each rotate, and orders the pipes so
// that the body means its statements in order.
ir::Block schedule(const ir::Block& body, Ordering ordering, const analysis::Facts& facts, CoreKernel& kernel);

}  // namespace tilewright::ascend
