// A parallel loop as layout inference sees it: what it touches, and how its layout and its fragments' imply each other.
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

struct LoopSite {
  LoopSite(ir::Stmt statement, Threads threads, analysis::Facts inside);

  const ir::Parallel& loop() const { return *statement->as<ir::Parallel>(); }
  layout::Shape shape() const { return known(loop().extents); }
  int64_t size() const { return known(product(loop().extents)); }

  // The fragment's layout that puts each element where the loop, laid out so, needs it.
  std::optional<layout::Fragment> needed_by(const layout::Fragment& layout, const ir::Element& element) const;
  // A layout for the loop under which each iteration runs where the element is.
  std::optional<layout::Fragment> following(const layout::Fragment& held, const ir::Element& element) const;

  ir::Stmt statement;
  Threads threads;
  analysis::Facts inside;
  std::vector<analysis::Access> fragments;  // writes first
  std::vector<analysis::Access> memory;     // those that follow most variables first, and of those the global ones
  int inner_axis;                           // the variable that runs along memory
  int64_t priority;                         // the higher chooses first
};

}  // namespace tilewright::gpu
