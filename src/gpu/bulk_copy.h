// Copies between shared and global memory by the copy engine (TMA).
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

// A parallel loop's copy, cut into boxes that the copy engine can move.
class BulkTransfer {
 public:
  // Nothing unless each variable of the loop runs along one axis on both sides, the last along memory, and all is
  // aligned.
  static std::optional<BulkTransfer> match(const ir::Parallel& loop, const ir::Element& shared,
                                           const ir::Element& global, const Lowering& lowering,
                                           const analysis::Facts& here);

  void round_to_tf32() { rounds_ = true; }
  bool rounds() const { return rounds_; }
  int64_t bytes() const;
  const ir::Element& global_corner() const { return global_; }
  const ir::Element& shared_corner() const { return shared_; }

  // What one thread runs. A load needs a barrier.
  ir::Block issue(const ir::Element& shared_corner, const std::optional<ir::Element>& barrier, bool add,
                  const Location& where, Lowering& lowering) const;

 private:
  struct Axis {
    size_t shared;  // counted from the last, as a ring adds axes in front
    size_t global;
    int64_t extent;
    int64_t box;
  };

  ir::Element shared_;
  ir::Element global_;
  std::vector<Axis> axes_;  // innermost first
  int swizzle_bytes_ = 0;
  bool rounds_ = false;
};

// The loop's last statement with the names that come before it written out, if all the others are Lets.
ir::Stmt sole_statement(const ir::Parallel& loop);

// Lets the copy engine do the copies that complete on a program's own mbarriers.
ir::Block issue_requested_loads(const ir::Block& body, Lowering& lowering);

}  // namespace tilewright::gpu
