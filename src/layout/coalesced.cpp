#include <algorithm>
#include <numeric>
#include <tuple>

#include "layout/fragment.h"
#include "support/numbers.h"

namespace tilewright::layout {
namespace {

// Tries each way to deal the threads out among the axes, which are given innermost first.
class Dealer {
 public:
  Dealer(Shape extents, int threads, size_t reduced)
      : extents_(std::move(extents)), reduced_(reduced), shares_(extents_.size()) {
    deal(0, threads);
  }
  const Shape& best() const { return best_; }

 private:
  void deal(size_t axis, int64_t threads) {
    if (axis == extents_.size()) return consider();
    for (int64_t share = threads; share >= 1; --share) {
      // More than twice the extent would be better spent on replicas.
      if (threads % share != 0 || (share >= 2 * extents_[axis] && share != least_cover(threads, extents_[axis])))
        continue;
      shares_[axis] = share;
      deal(axis + 1, threads / share);
    }
  }

  static int64_t least_cover(int64_t threads, int64_t extent) {
    int64_t share = std::min(extent, threads);
    while (threads % share != 0) ++share;
    return share;
  }

  void consider() {
    int64_t slots = 1;
    int64_t padded = 1;
    for (size_t axis = 0; axis < extents_.size(); ++axis) {
      slots *= ceil_div(extents_[axis], shares_[axis]);
      padded *= round_up(extents_[axis], shares_[axis]);
    }
    // Eight neighbours fill a cache line; beyond that, fewer registers win, and then a row to a warp.
    const int64_t neighbours = std::min<int64_t>(shares_[0], std::min<int64_t>(extents_[0], 8));
    const int64_t from_a_warp = std::abs(shares_[0] - 32) + (shares_[0] > 32 ? 32 : 0);
    const std::tuple cost{slots * (16 - neighbours), padded, reduced_ > 0 ? shares_[reduced_] : from_a_warp};
    if (best_.empty() || cost < cost_) std::tie(best_, cost_) = std::tie(shares_, cost);
  }

  Shape extents_;
  size_t reduced_;
  Shape shares_;
  Shape best_;
  std::tuple<int64_t, int64_t, int64_t> cost_;
};

}  // namespace

Fragment Fragment::coalesced(const Shape& shape, int threads, int inner, int64_t vector, int reduced) {
  if (shape.empty()) return replicated(shape, threads);
  const int64_t elements = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  // A long row is worth a ragged last run; a short one is not.
  if (shape[inner] < 16 * vector) vector = std::gcd(vector, shape[inner]);
  while (vector > 1 && elements < vector * threads) vector /= 2;

  std::vector<int> order = {inner};
  Shape extents = {ceil_div(shape[inner], vector)};
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis == inner) continue;
    order.push_back(axis);
    extents.push_back(shape[axis]);
  }

  const Shape shares = Dealer(extents, threads, std::find(order.begin(), order.end(), reduced) - order.begin()).best();
  Digits thread;
  Digits slot = {{vector, inner, 1}};
  int64_t spare = threads;
  for (size_t i = 0; i < order.size(); ++i) {
    const int64_t unit = i == 0 ? vector : 1;
    thread.push_back({shares[i], order[i], unit});
    slot.push_back({ceil_div(extents[i], shares[i]), order[i], unit * shares[i]});
    spare /= shares[i];
  }
  thread.push_back({spare});
  return {shape, thread, slot};
}

}  // namespace tilewright::layout
