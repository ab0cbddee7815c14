#include <algorithm>

#include "layout/fragment.h"

namespace tilewright::layout {

using namespace ir;

// Reads the digits off each axis in turn, with the others at zero, and then checks every element.
std::optional<Fragment> fit(const Shape& shape, int threads, const std::vector<Var>& indices, const Var& replica,
                            int64_t replicas, const Expr& thread) {
  Shape extents = shape;
  extents.push_back(replicas);
  const auto thread_at = [&](const Shape& point) {
    ExprMap<Scalar> values;
    for (size_t axis = 0; axis < shape.size(); ++axis) values[indices[axis]] = {indices[axis]->type, point[axis]};
    if (replica.defined()) values[replica] = {replica->type, point.back()};
    return evaluate(thread, values).value_or(Scalar{DType::Int32, -1}).integer;
  };

  struct Weighted {
    Digit digit;
    int64_t weight;  // in the thread's index; 0 for a digit of the slot
  };
  std::vector<Weighted> found;
  for (int axis = static_cast<int>(extents.size()) - 1; axis >= 0; --axis) {
    const auto along = [&](int64_t index) {
      Shape point(extents.size());
      point[axis] = index;
      return thread_at(point);
    };
    for (int64_t step = 1; step < extents[axis]; step *= found.back().digit.radix) {
      int64_t radix = 2;
      while (radix * step < extents[axis] && along(radix * step) == radix * along(step)) ++radix;
      found.push_back({{radix, axis, step}, along(step)});
    }
  }

  for (Shape point(extents.size()); point[0] < extents[0];) {
    int64_t expected = 0;
    for (const auto& [digit, weight] : found) expected += point[digit.axis] / digit.step % digit.radix * weight;
    if (thread_at(point) != expected) return std::nullopt;
    size_t axis = point.size() - 1;
    while (++point[axis] == extents[axis] && axis > 0) point[axis--] = 0;
  }

  std::stable_sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.weight < b.weight; });
  Digits of_thread;
  Digits of_slot;
  int64_t covered = 1;
  for (const auto& [digit, weight] : found) {
    const bool replicates = digit.axis == shape.size();
    if (weight == 0) {
      if (!replicates) of_slot.push_back(digit);
      continue;
    }
    // Threads that the function skips hold copies.
    if (weight < covered || weight % covered != 0) return std::nullopt;
    of_thread.push_back({weight / covered});
    of_thread.push_back(replicates ? Digit{digit.radix} : digit);
    covered = weight * digit.radix;
  }
  if (threads % covered != 0) return std::nullopt;
  of_thread.push_back({threads / covered});
  return Fragment(shape, of_thread, of_slot);
}

}  // namespace tilewright::layout
