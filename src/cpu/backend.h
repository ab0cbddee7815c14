// Runs tile programs as native code on all of this machine's cores.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/backend.h"

namespace tilewright::cpu {

// Something in a program that only the simulator can run.
struct Obstacle {
  Location where;
  std::string what;
};

// Cheap. A block's threads take turns on one core here, so they cannot wait for each other in arbitrary ways.
std::optional<Obstacle> needs_simulator(const ir::Function& function);

// Throws CompileError for such a program, and for calls of CUDA functions; TargetError if there is no C++ compiler.
std::unique_ptr<runtime::Executable> build(const ir::Function& function, ir::Assumptions assumptions);

}  // namespace tilewright::cpu
