#include "ops/scan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>

#include "support/numbers.h"

namespace tilewright::ops {
namespace {

using T::Buffer;
using T::Value;

// One lane's share of one step, in registers. Past the row's end it repeats the last columns, which add nothing.
class Step {
 public:
  Step(const LossParameters& loss, const Tiling& tiling, const Value& row, const Value& start, bool ragged)
      : loss_(loss), tiling_(tiling), start_(start), ragged_(ragged) {
    T::unroll(tiling.vectors, [&](Value vector) {
      const Value first = ragged ? Value(T::min(column(vector), loss.form.columns - tiling.width)) : column(vector);
      T::vectorized(tiling.width, [&](Value e) { x_(vector, e) = loss.logits(row, first + e); });
    });
    if (!loss.form.capped) return;
    for_each([&](const Value& vector, const Value& e) { x_(vector, e) = loss.capped(x_(vector, e)); });
  }

  void add_to(const Running& running, const Value& i, const Value& lane) const {
    const Value top("top", T::max(running.peak(i, lane), largest()));
    running.raise_peak(i, lane, top);
    running.sum(i, lane) += is_narrow() ? fused_sum(top) : sum([&](const Value& x) { return relative_exp(x, top); });
    if (!loss_.form.smoothed) return;
    for_each([&](const Value& vector, const Value& e) {
      const Value weight("weight", loss_.class_weight(loss_.form.first_class + column(vector) + e));
      running.gap(i, lane) += if_real(vector, weight * (top - x_(vector, e)));
      running.mass(i, lane) += if_real(vector, weight);
    });
  }

 private:
  // A GPU reads 16-bit logits so fast that each instruction spent on one counts.
  bool is_narrow() const {
    return loss_.form.target != driver::Target::Kind::Cpu && bits(loss_.form.type) == 16 && !loss_.form.capped;
  }

  Value column(const Value& vector) const { return start_ + vector * (tiling_.lanes * tiling_.width); }

  T::Expression if_real(const Value& vector, const T::Operand& value) const {
    return T::if_then_else(ragged_ ? T::Operand(column(vector) < loss_.form.columns) : true, value, 0);
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    T::unroll(tiling_.vectors, [&](Value vector) { T::unroll(tiling_.width, [&](Value e) { visit(vector, e); }); });
  }

  // Neighbours go to different maxima, so that one instruction can take a 16-bit pair.
  Value largest() const {
    const int64_t pair = std::min<int64_t>(tiling_.width, 2);
    const Buffer best = T::alloc_local("best", pair, x_.type());
    T::vectorized(pair, [&](Value e) { best(e) = x_(0, e); });
    for_each([&](const Value& vector, const Value& e) { best(e % pair) = T::max(best(e % pair), x_(vector, e)); });
    return T::cast(T::max(best(0), best(pair - 1)), T::float32);
  }

  template <class Term>
  Value sum(const Term& term) const {
    const T::Element added = T::alloc_var("added", T::float32);
    T::unroll(tiling_.vectors, [&](Value vector) {
      const T::Element run = T::alloc_var("run", T::float32, term(T::cast(x_(vector, 0), T::float32)));
      T::unroll({1, tiling_.width}, [&](Value e) { run += term(T::cast(x_(vector, e), T::float32)); });
      added += if_real(vector, run);
    });
    return added;
  }

  // Of exp(x - top), with one multiply-add a term. Rounding `offset` scales all the terms alike, and the top's own term
  // says by how much. From 2^16 on, 16-bit numbers are so far apart that any base will do, and base 2 rounds nothing.
  Value fused_sum(const Value& top) const {
    const Value base("base", T::if_then_else(T::abs(top) < 65536, std::numbers::log2e, 1.0));
    const Value offset("offset", -top * base);
    const auto term = [&](const Value& x) { return T::exp2(T::fma(x, base, offset)); };
    const Value unit("unit", term(top));
    const Value scaled("scaled", sum(term));
    return T::if_then_else(scaled == unit, 1, scaled / unit);  // a fast division need not give 1
  }

  const LossParameters& loss_;
  const Tiling& tiling_;
  const Value start_;
  const bool ragged_;
  const Buffer x_ = T::alloc_local("x", {tiling_.vectors, tiling_.width}, is_narrow() ? loss_.form.type : T::float32);
};

}  // namespace

bool has_long_rows(const LossForm& form) {
  constexpr int64_t long_row_bytes = 16384;  // up to here a warp or less reads a row, and needs no barrier
  return form.target != driver::Target::Kind::Cpu && form.columns * bits(form.type) / 8 > long_row_bytes;
}

Tiling::Tiling(const LossForm& form) {
  constexpr int64_t warp_size = 32;
  const int64_t vector = 128 / bits(form.type);
  int64_t per_lane = 16;
  if (form.target == driver::Target::Kind::Cpu) {
    threads = warp_size;
    lanes = 16;
    rows = form.columns > lanes * per_lane ? 1 : 8;  // a core reads at half the speed if rows take turns
    width = 1;
  } else {
    per_lane = has_long_rows(form) ? 32 : 4 * vector;
    const auto wanted = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(form.columns, per_lane))));
    threads = 256;
    lanes = has_long_rows(form) ? threads : std::min(wanted, warp_size);
    rows = threads / lanes;
    width = form.columns % vector == 0 ? vector : 1;  // or the rows cannot all start on a vector
  }
  vectors = std::min(per_lane / width, ceil_div(form.columns, lanes * width));
}

// With nothing seen yet, the rise itself may overflow.
T::Expression weighted_rise(const T::Operand& from, const T::Operand& to, const T::Operand& mass) {
  return T::if_then_else(mass == 0, 0, (to - from) * mass);
}

Running::Running(const T::Operands& shape, bool smoothed)
    : smoothed(smoothed),
      peak(T::alloc_fragment("peak", shape, T::float32)),
      sum(T::alloc_fragment("sum", shape, T::float32)),
      gap(T::alloc_fragment("gap", shape, T::float32)),
      mass(T::alloc_fragment("mass", shape, T::float32)) {}

void Running::start() const {
  T::fill(peak, T::min_value(T::float32));
  T::clear(sum);
  if (!smoothed) return;
  T::clear(gap);
  T::clear(mass);
}

void Running::raise_peak(const Value& i, const Value& lane, const Value& higher) const {
  sum(i, lane) *= relative_exp(peak(i, lane), higher);
  if (smoothed) gap(i, lane) += weighted_rise(peak(i, lane), higher, mass(i, lane));
  peak(i, lane) = higher;
}

Running Running::merge_lanes() const {
  const Running merged(peak.shape(0), smoothed);
  T::reduce_max(peak, merged.peak);
  T::parallel({peak.shape(0), peak.shape(1)}, [&](Value i, Value lane) { raise_peak(i, lane, merged.peak(i)); });
  T::reduce_sum(sum, merged.sum);
  if (!smoothed) return merged;
  T::reduce_sum(gap, merged.gap);
  T::reduce_sum(mass, merged.mass);
  return merged;
}

T::Expression Running::statistic(int which, const Value& i) const {
  const bool is_kept = smoothed || which <= Statistic::sum;
  return T::cast(is_kept ? T::Operand(std::array{peak, sum, gap, mass}.at(which)(i)) : 0, T::float32);
}

Running scan(const LossParameters& loss, const Tiling& tiling, const Value& first_row, const Value& part,
             int64_t parts) {
  const Running running({tiling.rows, tiling.lanes}, loss.form.smoothed);
  running.start();
  const auto read = [&](const Tiling& shape, const Value& start, bool ragged) {
    T::parallel({shape.rows, shape.lanes}, [&](Value i, Value lane) {
      Step(loss, shape, first_row + i, start + lane * shape.width, ragged).add_to(running, i, lane);
    });
  };
  const int64_t whole_steps = loss.form.columns / tiling.step();
  const int64_t steps = ceil_div(loss.form.columns, tiling.step());
  const Value end = T::min((part + 1) * steps / parts, whole_steps);
  T::serial({part * steps / parts, end}, [&](Value step) { read(tiling, step * tiling.step(), false); });
  if (const int64_t rest = loss.form.columns % tiling.step(); rest > 0) {
    Tiling last = tiling;
    last.vectors = ceil_div(rest, tiling.lanes * tiling.width);
    T::when(part == parts - 1, [&] { read(last, loss.form.columns - rest, rest < last.step()); });
  }
  return running.merge_lanes();
}

}  // namespace tilewright::ops
