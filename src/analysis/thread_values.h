// Works out what a condition comes to in one particular thread, through the names that the program gives its parts.
//
//   warp = tx / 32; if warp == 1 and X[0] > 0   is false in thread 7, and undecided in thread 40
#pragma once

#include "analysis/uniformity.h"

namespace tilewright::analysis {

// Nothing unless the thread's index alone decides it.
std::optional<bool> outcome_in(const ir::Expr& condition, const ir::Var& thread, int index);

// The definitions of the names whose values differ between threads.
class ThreadValues {
 public:
  ThreadValues(ir::Var thread, const Uniformity& uniformity) : thread_(std::move(thread)), uniformity_(uniformity) {}

  // Learns what a statement declares for those after it.
  void pass(const ir::Stmt& statement);
  ir::Expr written_out(const ir::Expr& expr) const;

 private:
  ir::Expr broadcast_by(const ir::WarpOp& shuffle) const;

  ir::Var thread_;
  const Uniformity& uniformity_;
  ir::ExprMap<ir::Expr> definitions_;
};

}  // namespace tilewright::analysis
