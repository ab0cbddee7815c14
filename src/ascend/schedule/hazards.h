// Checks a schedule for all inputs at once, as the host model does for one.
//
// From each access, it follows every path and notes which pipes have heard that the access is over. A set passes that
// news to its flag, and a wait from the flag to its own pipe. It is a race if the path comes to a conflicting access
// on a pipe that has not heard. A flag is memory too: a wait must be over before the flag is set again.
#pragma once

#include <map>
#include <tuple>

#include "ascend/schedule/paths.h"

namespace tilewright::ascend {

class Hazards {
 public:
  // The tensors in `aliases` may overlap each other anywhere.
  Hazards(const Sequence& top, analysis::StorageSet aliases);

  // An access or a wait that later ones may run into.
  struct Origin {
    size_t point;
    const Touch* touch;  // absent for a wait
    const Ring* ring;
  };
  const std::vector<Origin>& origins() const { return origins_; }

  struct Verdict {
    bool has_race = false;
    std::optional<int> set_too_soon;  // the number of the wait that such a set belongs to
    WaitSet relies_on;                // without any of the others, the verdict is the same
  };
  Verdict check(const Origin& origin, const WaitSet& dropped);

 private:
  class Search;
  bool share_memory(const ir::Storage& a, const ir::Storage& b) const;
  bool conflict(const Origin& origin, const Step& later, const Step* loop);

  std::vector<Point> points_;
  analysis::StorageSet aliases_;
  std::vector<Origin> origins_;
  std::map<std::tuple<const Touch*, const Step*, const Step*>, bool> conflicts_;
};

// Some of the first `waits` numbers: these can all go, and then no other can.
WaitSet needless_waits(const Sequence& top, const analysis::StorageSet& aliases, int waits);

}  // namespace tilewright::ascend
