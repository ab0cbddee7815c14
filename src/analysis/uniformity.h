#pragma once

#include "analysis/effects.h"
#include "ir/function.h"

namespace tilewright::analysis {

// Finds the values that may differ between the threads that compute them: those that depend on the thread index, on a
// parallel loop's variables, on an atomic or warp operation, or on a local that was written with such a value or under
// such a condition. Memory that threads share gives them all one value at one index.
class Uniformity {
 public:
  Uniformity(const ir::Block& body, const ir::Var& thread);

  bool varies(const ir::Expr& expr) const;
  bool varies(const ir::Storage& local) const { return locals_.contains(local); }
  // Whether threads that reach this If, For or Loop together may part ways inside it.
  bool diverges(const ir::Stmt& statement) const;

 private:
  bool spread(const ir::Block& block, bool divergent);
  bool jumps_apart(const ir::Block& body) const;

  ir::ExprSet vars_;
  StorageSet locals_;
};

}  // namespace tilewright::analysis
