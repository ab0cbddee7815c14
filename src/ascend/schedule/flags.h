// The flags and barriers by which one pipe waits for another, on one core or between the cube and its vector cores.
#pragma once

#include <map>
#include <utility>

#include "ascend/schedule/steps.h"

namespace tilewright::ascend {

using Route = std::pair<Pipe, Pipe>;
constexpr Route to_cube{Pipe::S, Pipe::CubeS};
constexpr Route from_cube{Pipe::CubeS, Pipe::S};

struct Handover {
  Addition set;
  Addition wait;
};

class Flags {
 public:
  // The author's own flags in `body` keep their ids.
  Flags(const ir::Block& body, Cores cores);

  // The first of `count` ids that nothing else uses.
  int take(Route route, int count);
  // Whether the chip has all that were taken.
  bool suffice() const;

  // Each makes a new wait, with the next number.
  Handover handover(Route route, int first_id, const ir::Expr& slot, const Ring* ring, const Location& where);
  Addition drain(Pipe pipe, const Location& where);
  int waits() const { return waits_; }

  // The statements of one set, or of one wait.
  ir::Block calls(bool waits, Route route, const ir::Expr& id, const Location& where) const;

 private:
  Cores cores_;
  std::map<Route, int> taken_;
  int waits_ = 0;
};

}  // namespace tilewright::ascend
