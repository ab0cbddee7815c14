// Which thread holds which element of a tile, and in which register.
//
// Write the thread's index and the register's ("slot") in mixed radix. Each digit either steps along one axis or
// replicates. A 4 x 6 tile on 8 threads:
//
//   thread digits: 2 along axis 1 in steps of 3, then 4 along axis 0       0 0 0 1 1 1
//   slot digits:   3 along axis 1                                          2 2 2 3 3 3
//                                                                          4 4 4 5 5 5
//   so thread t, slot s holds (t / 2, t % 2 * 3 + s)                       6 6 6 7 7 7
//
// The digits of an axis may span more than its extent; the surplus is padding. A parallel loop has a layout too, over
// its iterations. A row's sum has the tile's layout with the digits of the columns gone: those of the thread become
// replicas, and those of the slot vanish.
#pragma once

#include "ir/expr.h"

namespace tilewright::layout {

using Shape = std::vector<int64_t>;

struct Digit {
  static constexpr int replica = -1;

  int64_t radix;
  int axis = replica;
  int64_t step = 0;

  bool replicates() const { return axis == replica; }
  bool operator==(const Digit&) const = default;
};
using Digits = std::vector<Digit>;  // least significant first

class Fragment {
 public:
  Fragment(Shape shape, const Digits& thread, const Digits& slot);

  // Every thread holds it all.
  static Fragment replicated(const Shape& shape, int threads);
  // For coalesced access along axis `inner`, in runs of up to `vector` elements. Few warps share axis `reduced`.
  static Fragment coalesced(const Shape& shape, int threads, int inner, int64_t vector, int reduced);

  const Shape& shape() const { return shape_; }
  const Digits& thread_digits() const { return thread_; }
  const Digits& slot_digits() const { return slot_; }
  int threads() const;
  int64_t slots() const;
  int64_t replicas() const;
  int64_t padded_extent(int axis) const;

  ir::Exprs element(const ir::Expr& thread, const ir::Expr& slot) const;
  ir::Expr is_real(const ir::Exprs& element) const;  // and not padding
  ir::Expr slot_of(const ir::Exprs& element) const;
  ir::Expr holds(const ir::Expr& thread, const ir::Exprs& element) const;
  ir::Expr is_first_replica(const ir::Expr& thread) const;
  // Whether threads that are replicas of each other here are so in `other` too.
  bool replicas_agree_in(const Fragment& other) const;

  // The layout of a tile whose axis `a` is this one's `axes[a]`. An axis of -1 is new, and each thread holds all of it.
  Fragment with_axes(const std::vector<int>& axes, const Shape& shape) const;
  // The same, but replicas share out the new axes.
  Fragment extended(const std::vector<int>& axes, const Shape& shape) const;
  // The layout of `index / factor` along an axis, if the digits allow it.
  std::optional<Fragment> coarsened(int axis, int64_t factor) const;
  // The layout in which each element has become a run of `factor` along an axis.
  Fragment refined(int axis, int64_t factor) const;
  // The layout of each of `count` equal parts along an axis, if each thread holds the same of each.
  std::optional<Fragment> part(int axis, int64_t count) const;
  // The reverse: `count` such parts side by side, if the axis has no padding.
  std::optional<Fragment> repeated(int axis, int64_t count) const;
  // The same registers under another row-major shape, if the digits allow it.
  std::optional<Fragment> reshaped(const Shape& shape) const;

  bool operator==(const Fragment&) const = default;

 private:
  Shape shape_;
  Digits thread_;
  Digits slot_;
};

// The layout that a function from (element, replica) to thread describes, if it has one.
std::optional<Fragment> fit(const Shape& shape, int threads, const std::vector<ir::Var>& indices,
                            const ir::Var& replica, int64_t replicas, const ir::Expr& thread);

}  // namespace tilewright::layout
