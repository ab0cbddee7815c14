// What the iterations ("lanes") of a vectorized loop have in common.
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

// The neighbouring elements that the lanes touch through one or more accesses. B[2 * v] and B[2 * v + 1] make one run.
struct LaneRun {
  struct Member {
    ir::Element element;
    ir::Expr place;  // in the run
  };

  ir::Element start;
  std::vector<bool> stored;  // for each element
  std::vector<Member> members;
  ir::Expr needed = ir::boolean(false);  // when it must be loaded
  bool summed = false;                   // stored by atomic sums
  int64_t width = 1;                     // the elements that one instruction can move

  int64_t length() const { return std::ssize(stored); }
  bool is_stored() const;
};

class Lanes {
 public:
  Lanes(ir::Var lane, int64_t count, const ir::Block& body);

  // Whether all lanes would compute the same value, and could before the loop.
  bool share(const ir::Expr& expr) const;

  // The condition that `condition` holds in every lane, if that can be said before the loop. With `exact`, only if it
  // otherwise holds in none.
  ir::Expr in_all(const ir::Expr& condition, const analysis::Facts& facts, bool exact) const;

  // The runs that may be loaded before the loop and stored after it, several elements at a time.
  std::vector<LaneRun> runs(const analysis::Facts& facts, const Lowering& lowering) const;

 private:
  class RunFinder;
  bool is_known_before(const ir::Expr& expr) const;

  ir::Var lane_;
  int64_t count_;
  ir::Block body_;
  ir::ExprSet declared_;
  analysis::StorageSet written_;
};

}  // namespace tilewright::gpu
