// Decides which cores of a block run each statement.
//
// Work goes to the core that has its pipe. Plain scalar code runs on every core, so that all follow the same loops,
// unless it depends on something that only some of them know:
//
//   for k in range(n):        all
//     T.gemm(a, b, c)         the cube
//     row = k + vector_core   each vector core, with its own value
//     Count[0] = k            the cube, since it must happen once
#pragma once

#include "analysis/effects.h"
#include "language/ascend/program.h"

namespace tilewright::ascend {

class Owners {
 public:
  using Set = unsigned;
  static constexpr Set cube = 1;
  static constexpr Set vectors = 2;
  static constexpr Set alike = 4;  // it is the same on both vector cores
  static constexpr Set all = cube | vectors | alike;

  // Throws CompileError if a statement needs both what only the cube knows and what only vector cores do.
  Owners(const ir::Block& body, const ir::Kernel& kernel);

  Set of_kernel() const { return kernel_; }
  bool is_written(const ir::Storage& tensor) const { return written_.contains(tensor); }
  // `around` owns the statement that holds this one. The owners of what is nested in it may be fewer still.
  Set of(const ir::Stmt& statement, Set around) const;

 private:
  Set of(const ir::Expr& expr) const;
  Set of(const ir::Storage& storage) const;
  Set of_jumps(const ir::Block& block, Set around) const;
  bool narrow(const ir::Block& block, Set around);

  Set kernel_;
  analysis::StorageSet written_;
  ir::ExprMap<Set> variables_;
  std::unordered_map<ir::Storage, Set> locals_;
};

// Finds which cores a finished kernel needs, and records that in it.
void assign_cores(ir::Kernel& kernel, std::optional<int> vector_cores);

}  // namespace tilewright::ascend
