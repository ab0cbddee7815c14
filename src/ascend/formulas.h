#pragma once

#include "ascend/kernel.h"
#include "runtime/formula.h"

namespace tilewright::ascend {

// What each call of a program computes from its scalars and sizes.
struct Formulas {
  explicit Formulas(const Program& program) {
    const runtime::Slots slots = runtime::slots_of(program.function);
    tensors = runtime::geometries_of(program.function, slots);
    for (const CoreKernel& kernel : program.kernels) blocks.emplace_back(kernel.blocks, slots, program.function.where);
  }

  std::vector<runtime::Geometry> tensors;  // the parameters, and then the scratch
  std::vector<runtime::Formula> blocks;    // of each kernel
};

}  // namespace tilewright::ascend
