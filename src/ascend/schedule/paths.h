// The ways in which control can pass through a block's steps and waits.
#pragma once

#include "ascend/schedule/steps.h"

namespace tilewright::ascend {

struct Point {
  const Step* step = nullptr;    // that runs here
  const Step* repeat = nullptr;  // the loop that goes back from here to its start, which is the only next point
  Signal signal;
  std::optional<int> wait;  // that the signal is part of, unless it is the author's
  std::vector<size_t> next;
};

// In the order of the program. On every path, a flag that these signals name is set and waited for by turns.
std::vector<Point> paths_through(const Sequence& top);

}  // namespace tilewright::ascend
