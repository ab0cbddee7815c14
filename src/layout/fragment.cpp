#include "layout/fragment.h"

#include <algorithm>
#include <numeric>

#include "support/numbers.h"

namespace tilewright::layout {

using namespace ir;

namespace {

// Drops digits of radix 1 and joins those that continue each other, so that equal layouts compare equal.
Digits canonical(const Digits& digits) {
  Digits result;
  for (const Digit& digit : digits) {
    if (digit.radix == 1) continue;
    Digit* last = result.empty() ? nullptr : &result.back();
    if (last && last->axis == digit.axis && last->step * last->radix == digit.step) {
      last->radix *= digit.radix;
    } else {
      result.push_back(digit);
    }
  }
  return result;
}

int64_t span(const Digits& digits) {
  int64_t total = 1;
  for (const Digit& digit : digits) total *= digit.radix;
  return total;
}

// Calls visit(digit, its weight in the number).
template <class Visit>
void for_each_digit(const Digits& digits, Visit visit) {
  int64_t weight = 1;
  for (const Digit& digit : digits) {
    visit(digit, weight);
    weight *= digit.radix;
  }
}

// Splits any digit of `axis` that straddles the step `at`.
bool split_at(Digits& digits, int axis, int64_t at) {
  for (auto digit = digits.begin(); digit != digits.end(); ++digit) {
    const int64_t end = digit->step * digit->radix;
    if (digit->axis != axis || at <= digit->step || at >= end) continue;
    if (at % digit->step != 0 || end % at != 0) return false;
    digit->radix = at / digit->step;
    digits.insert(digit + 1, {end / at, axis, at});
    break;
  }
  return true;
}

void drop_replicas(Digits& slot) {
  std::erase_if(slot, [](const Digit& digit) { return digit.replicates(); });
}

}  // namespace

Fragment::Fragment(Shape shape, const Digits& thread, const Digits& slot)
    : shape_(std::move(shape)), thread_(canonical(thread)), slot_(canonical(slot)) {}

Fragment Fragment::replicated(const Shape& shape, int threads) {
  return Fragment({}, {{threads}}, {}).with_axes(std::vector(shape.size(), -1), shape);
}

int Fragment::threads() const { return static_cast<int>(span(thread_)); }

int64_t Fragment::slots() const { return span(slot_); }

int64_t Fragment::replicas() const {
  int64_t count = 1;
  for (const Digit& digit : thread_) count *= digit.replicates() ? digit.radix : 1;
  return count;
}

int64_t Fragment::padded_extent(int axis) const {
  int64_t extent = 1;
  for (const Digits* digits : {&thread_, &slot_}) {
    for (const Digit& digit : *digits) extent *= digit.axis == axis ? digit.radix : 1;
  }
  return extent;
}

Exprs Fragment::element(const Expr& thread, const Expr& slot) const {
  Exprs indices(shape_.size(), 0);
  const auto add = [&](const Digits& digits, const Expr& number) {
    for_each_digit(digits, [&](const Digit& digit, int64_t weight) {
      if (!digit.replicates()) indices[digit.axis] = indices[digit.axis] + number / weight % digit.radix * digit.step;
    });
  };
  add(thread_, thread);
  add(slot_, slot);
  return indices;
}

Expr Fragment::is_real(const Exprs& element) const {
  Expr condition = boolean(true);
  for (int axis = 0; axis < shape_.size(); ++axis) {
    if (padded_extent(axis) > shape_[axis]) condition = condition && element[axis] < shape_[axis];
  }
  return condition;
}

Expr Fragment::slot_of(const Exprs& element) const {
  Expr slot = 0;
  for_each_digit(slot_, [&](const Digit& digit, int64_t weight) {
    slot = slot + cast(element[digit.axis], DType::Int32) / digit.step % digit.radix * weight;
  });
  return slot;
}

Expr Fragment::holds(const Expr& thread, const Exprs& element) const {
  Expr condition = boolean(true);
  for_each_digit(thread_, [&](const Digit& digit, int64_t weight) {
    if (digit.replicates()) return;
    condition = condition && eq(element[digit.axis] / digit.step % digit.radix, thread / weight % digit.radix);
  });
  return condition;
}

Expr Fragment::is_first_replica(const Expr& thread) const {
  Expr condition = boolean(true);
  for_each_digit(thread_, [&](const Digit& digit, int64_t weight) {
    if (!digit.replicates()) return;
    const bool top = weight * digit.radix == threads();
    condition = condition && (top ? thread < weight : eq(thread / weight % digit.radix, 0));
  });
  return condition;
}

bool Fragment::replicas_agree_in(const Fragment& other) const {
  const auto first_replica = [](const Digits& digits, int64_t thread) {
    int64_t first = thread;
    for_each_digit(digits, [&](const Digit& digit, int64_t weight) {
      if (digit.replicates()) first -= thread / weight % digit.radix * weight;
    });
    return first;
  };
  for (int thread = 0; thread < threads(); ++thread) {
    if (first_replica(other.thread_, thread) != first_replica(other.thread_, first_replica(thread_, thread)))
      return false;
  }
  return true;
}

Fragment Fragment::with_axes(const std::vector<int>& axes, const Shape& shape) const {
  const auto renamed = [&](Digits digits) {
    for (Digit& digit : digits) {
      const auto found = digit.replicates() ? axes.end() : std::find(axes.begin(), axes.end(), digit.axis);
      digit = found == axes.end() ? Digit{digit.radix}
                                  : Digit{digit.radix, static_cast<int>(found - axes.begin()), digit.step};
    }
    return digits;
  };
  Digits slot = renamed(slot_);
  drop_replicas(slot);
  for (int axis = 0; axis < axes.size(); ++axis) {
    // A new last axis is the one that memory runs along.
    if (axes[axis] < 0) slot.insert(axis + 1 == axes.size() ? slot.begin() : slot.end(), {shape[axis], axis, 1});
  }
  return {shape, renamed(thread_), slot};
}

Fragment Fragment::extended(const std::vector<int>& axes, const Shape& shape) const {
  Shape known = shape;
  for (size_t axis = 0; axis < axes.size(); ++axis) known[axis] = axes[axis] < 0 ? 1 : shape[axis];
  const Fragment base = with_axes(axes, known);
  Digits thread = base.thread_;
  Digits slot = base.slot_;
  for (int axis = static_cast<int>(axes.size()) - 1; axis >= 0; --axis) {
    if (axes[axis] >= 0) continue;
    const bool last = axis + 1 == axes.size();
    int64_t step =
        last ? std::gcd<int64_t>(std::max<int64_t>(shape[axis] / base.replicas(), 1), std::gcd(shape[axis], 4)) : 1;
    slot.insert(slot.begin(), {step, axis, 1});
    for (size_t i = 0; i < thread.size(); ++i) {
      const int64_t share = thread[i].replicates() ? std::gcd(thread[i].radix, shape[axis] / step) : 1;
      if (share == 1) continue;
      thread[i].radix /= share;
      thread.insert(thread.begin() + static_cast<ptrdiff_t>(i), {share, axis, step});
      step *= share;
    }
    slot.push_back({shape[axis] / step, axis, step});
  }
  return {shape, thread, slot};
}

std::optional<Fragment> Fragment::coarsened(int axis, int64_t factor) const {
  Digits thread = thread_;
  Digits slot = slot_;
  for (Digits* digits : {&thread, &slot}) {
    if (!split_at(*digits, axis, factor)) return std::nullopt;
    for (Digit& digit : *digits) {
      if (digit.axis != axis) continue;
      if (digit.step >= factor && digit.step % factor != 0) return std::nullopt;
      digit = digit.step < factor ? Digit{digit.radix} : Digit{digit.radix, axis, digit.step / factor};
    }
  }
  drop_replicas(slot);
  Shape shape = shape_;
  shape[axis] = ceil_div(shape[axis], factor);
  return Fragment(shape, thread, slot);
}

Fragment Fragment::refined(int axis, int64_t factor) const {
  Fragment result = *this;
  result.shape_[axis] *= factor;
  for (Digits* digits : {&result.thread_, &result.slot_}) {
    for (Digit& digit : *digits) digit.step *= digit.axis == axis ? factor : 1;
  }
  result.slot_.insert(result.slot_.begin(), {factor, axis, 1});
  return {result.shape_, result.thread_, result.slot_};
}

std::optional<Fragment> Fragment::part(int axis, int64_t count) const {
  Shape shape = shape_;
  shape[axis] /= count;
  Digits slot = slot_;
  const auto picks_part = [&](const Digit& digit) {
    return digit.axis == axis && digit.step * digit.radix > shape[axis];
  };
  if (padded_extent(axis) != shape[axis] * count || !split_at(slot, axis, shape[axis])) return std::nullopt;
  if (std::any_of(thread_.begin(), thread_.end(), picks_part)) return std::nullopt;
  std::erase_if(slot, picks_part);
  return Fragment(shape, thread_, slot);
}

std::optional<Fragment> Fragment::repeated(int axis, int64_t count) const {
  if (padded_extent(axis) != shape_[axis]) return std::nullopt;
  Shape shape = shape_;
  shape[axis] *= count;
  Digits slot = slot_;
  slot.push_back({count, axis, shape_[axis]});
  return Fragment(shape, thread_, slot);
}

std::optional<Fragment> Fragment::reshaped(const Shape& shape) const {
  if (shape == shape_) return *this;
  const auto strides_of = [](const Shape& extents) {
    return known(row_major_strides(Exprs(extents.begin(), extents.end())));
  };
  const Shape from = strides_of(shape_);
  const Shape to = strides_of(shape);
  for (int axis = 0; axis < shape_.size(); ++axis) {
    if (padded_extent(axis) != shape_[axis]) return std::nullopt;
  }

  Digits thread = thread_;
  Digits slot = slot_;
  for (Digits* digits : {&thread, &slot}) {
    for (Digit& digit : *digits) {
      if (!digit.replicates()) digit = {digit.radix, 0, digit.step * from[digit.axis]};
    }
    *digits = canonical(*digits);
    for (const int64_t stride : to) {
      if (!split_at(*digits, 0, stride)) return std::nullopt;
    }
    for (Digit& digit : *digits) {
      if (digit.replicates()) continue;
      while (to[digit.axis] > digit.step) ++digit.axis;
      if (digit.step % to[digit.axis] != 0) return std::nullopt;
      digit.step /= to[digit.axis];
    }
  }
  return Fragment(shape, thread, slot);
}

}  // namespace tilewright::layout
