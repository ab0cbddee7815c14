// Which threads may take a path through a kernel, and whether only one does at a time.
//
//   if tx / 32 == X[0]:       some: one warp, whichever it is
//     if tx % 32 == 0:        chosen: no two threads that are left are in one warp
//   if X[tx] == largest:      chosen, as an equality with a thread's own data is taken to be
#pragma once

#include "analysis/threads.h"
#include "analysis/uniformity.h"

namespace tilewright::analysis {

class Takers {
 public:
  enum class Kind : uint8_t { All, Some, Chosen };

  Takers(ir::Var thread, int count, const Uniformity& uniformity);

  Kind kind() const { return kind_; }

  void keep(Threads scope);
  // On the way into a loop in which threads may part.
  void part();
  // On the way into an arm of a branch at which they may. The condition's names must be written out.
  void part(const ir::Expr& condition, bool holds);

 private:
  void meet(const ir::Expr& condition, bool holds);
  void meet_equality(const ir::Expr& a, const ir::Expr& b);
  bool come_alone() const;

  ir::Var thread_;
  const Uniformity& uniformity_;
  Kind kind_ = Kind::All;
  std::vector<int> threads_;
  ir::Exprs keys_;  // functions of the index, on which those that come at one time agree
};

}  // namespace tilewright::analysis
