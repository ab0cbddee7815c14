// The host side of a function, held as data: what a call checks, and how it finds the dynamic sizes. `bind` (call.h)
// interprets a plan, and export prints it.
#pragma once

#include <mutex>

#include "runtime/repeats.h"

namespace tilewright::runtime {

// What the function asks of one parameter's tensor. All of it is empty for a scalar.
struct TensorRule {
  std::vector<Formula> shape;
  std::vector<Formula> strides;
  bool row_major = false;
  bool dynamic = false;  // in shape or strides
  bool touched = false;  // otherwise the caller may pass None
  bool written = false;
};

// One way to find a size: an extent or stride of an input, which is linear in that size once the others are known.
//
//   A: T.Tensor((m + 1, k * m))   =>   m = A.shape[0] - 1, and then k = A.shape[1] / m
struct Equation {
  int slot;  // of the size
  int parameter;
  int axis;
  bool of_stride;
  std::vector<int> needs;  // the slots of the other sizes in it
};

struct ScratchRule {
  ir::Buffer buffer;
  std::vector<Formula> shape;
};

struct Requirement {
  ir::Precondition stated;
  Formula holds;
};

struct Plan {
  // Throws CompileError if no call could find one of the sizes.
  explicit Plan(std::shared_ptr<const ir::Function> function);

  const Formula& formula(const Equation& equation) const {
    const TensorRule& rule = tensors[equation.parameter];
    return (equation.of_stride ? rule.strides : rule.shape)[equation.axis];
  }
  // The scalar parameter or size at a slot.
  const ir::Var& variable(int slot) const;

  std::shared_ptr<const ir::Function> function;
  std::vector<int> inputs;                // the parameters that the caller passes
  std::vector<TensorRule> tensors;        // one for each parameter
  std::vector<Equation> equations;        // the plainest first
  std::vector<Requirement> requirements;  // the function's preconditions, then that its grids fit
  std::vector<Formula> alignment;         // ir::alignment_conditions
  std::vector<ScratchRule> scratch;       // of dynamic shape

  // What those three said of the last call's scalars.
  struct Verdict {
    std::mutex mutex;
    Repeats repeats;
    ir::Assumptions assumptions;
  };
  mutable Verdict verdict;
};

}  // namespace tilewright::runtime
