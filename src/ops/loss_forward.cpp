// One pass over the logits. Each lane keeps running statistics of the columns that it reads; the lanes of a row are
// then merged, as are the parts of a row that several blocks or devices have read. Sums over rows are float64, in a
// fixed order.
#include <algorithm>
#include <bit>

#include "ops/loss.h"
#include "support/function_ref.h"
#include "support/numbers.h"

namespace tilewright::ops {
namespace {

using T::Buffer;
using T::Value;

// A block takes `rows` rows. In each step, each of a row's lanes reads `vectors` runs of `width` neighbours.
struct Tiling {
  int64_t threads;
  int64_t rows;
  int64_t lanes;
  int64_t vectors;
  int64_t width;

  int64_t step() const { return lanes * vectors * width; }
};

constexpr int64_t warp_size = 32;
constexpr int64_t block_threads = 256;
constexpr int64_t long_row_bytes = 16384;  // up to here a warp or less reads a row, and needs no barrier

bool has_long_rows(const LossForm& form) { return form.for_gpu && form.columns * bits(form.type) / 8 > long_row_bytes; }

Tiling choose_tiling(const LossForm& form) {
  // Rows that are not whole vectors cannot all start on one.
  const int64_t vector = 128 / bits(form.type);
  const int64_t width = form.for_gpu && form.columns % vector == 0 ? vector : 1;
  const int64_t per_lane = width == 1 ? 16 : 4 * width;
  if (!form.for_gpu) return {warp_size, 4, 16, std::min(per_lane, ceil_div(form.columns, 16)), 1};
  const auto wanted = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(form.columns, per_lane))));
  const int64_t lanes = has_long_rows(form) ? block_threads : std::min(wanted, warp_size);
  const int64_t vectors = std::min(per_lane / width, ceil_div(form.columns, lanes * width));
  return {block_threads, block_threads / lanes, lanes, vectors, width};
}

// How many blocks share a row. A GPU stands half idle while its last blocks finish, so unless the rows are many, short
// blocks repay the launch that merges them.
Value parts_of_a_row(const LossForm& form, const Tiling& tiling, const Value& rows) {
  if (!has_long_rows(form)) return 1;
  const auto of_steps = [&](int64_t steps) {
    return std::min<int64_t>(ceil_div(form.columns, steps * tiling.step()), 32);
  };
  return T::if_then_else(rows <= 32, of_steps(1),
                         T::if_then_else(rows <= 512, of_steps(2), T::if_then_else(rows <= 6144, of_steps(4), 1)));
}

// What the gap gains when the peak rises. With nothing seen yet, the rise itself may overflow.
T::Expression weighted_rise(const T::Operand& from, const T::Operand& to, const T::Operand& mass) {
  return T::if_then_else(mass == 0, 0, (to - from) * mass);
}

// The statistics but the answer, as fragments. Those for smoothing are left alone without it.
struct Running {
  Running(const T::Operands& shape, bool smoothed)
      : smoothed(smoothed),
        peak(T::alloc_fragment("peak", shape, T::float32)),
        sum(T::alloc_fragment("sum", shape, T::float32)),
        gap(T::alloc_fragment("gap", shape, T::float32)),
        mass(T::alloc_fragment("mass", shape, T::float32)) {}

  void start() const {
    T::fill(peak, T::min_value(T::float32));
    T::clear(sum);
    if (!smoothed) return;
    T::clear(gap);
    T::clear(mass);
  }

  void raise_peak(const Value& i, const Value& lane, const Value& higher) const {
    sum(i, lane) *= relative_exp(peak(i, lane), higher);
    if (smoothed) gap(i, lane) += weighted_rise(peak(i, lane), higher, mass(i, lane));
    peak(i, lane) = higher;
  }

  Running merge_lanes() const {
    const Running merged(peak.shape(0), smoothed);
    T::reduce_max(peak, merged.peak);
    T::parallel({peak.shape(0), peak.shape(1)}, [&](Value i, Value lane) { raise_peak(i, lane, merged.peak(i)); });
    T::reduce_sum(sum, merged.sum);
    if (!smoothed) return merged;
    T::reduce_sum(gap, merged.gap);
    T::reduce_sum(mass, merged.mass);
    return merged;
  }

  bool smoothed;
  Buffer peak;
  Buffer sum;
  Buffer gap;
  Buffer mass;
};

class Forward : LossParameters {
 public:
  explicit Forward(const ForwardForm& form) : LossParameters(form), form_(form) {
    if (!form.gives_loss || !is_reduced()) return;
    block_sums_ = T::alloc_global("block_sums", {T::if_then_else(blocks_ == 1, 0, blocks_), 2}, T::float64);
  }

  void write() const {
    if (form_.from_shards) {
      merge(gathered_);
    } else if (has_long_rows(form)) {
      const Buffer partial =
          T::alloc_global("partial", {T::if_then_else(parts_ > 1, parts_, 0), rows, statistics_per_row}, T::float32);
      T::when(parts_ > 1, [&] { scan_in_parts(partial); }, [&] { scan_whole_rows(); });
    } else {
      scan_whole_rows();
    }
    if (block_sums_) T::when(blocks_ != 1, [&] { add_up(); });
  }

 private:
  using Then = FunctionRef<void(const Running& row, const Buffer& answer)>;

  bool is_reduced() const { return form.reduction != Reduction::None; }

  void scan_whole_rows() const {
    T::kernel(T::ceildiv(rows, tiling_.rows), tiling_.threads, [&](Value block) {
      scan(block, 0, 1, [&](const Running& row, const Buffer& answer) { finish(block, row, answer); });
    });
  }

  void scan_in_parts(const Buffer& partial) const {
    T::kernel({rows, parts_}, tiling_.threads, [&](Value block, Value part) {
      scan(block, part, parts_, [&](const Running& row, const Buffer& answer) {
        T::parallel(1, [&](Value i) {
          save(row, i, answer(i), [&](int statistic) { return partial(part, block, statistic); });
        });
      });
    });
    merge(partial);
  }

  // Reads steps part, part + parts, ... of the block's rows.
  void scan(const Value& block, const Value& part, const Value& parts, Then then) const {
    const Tiling& tiling = tiling_;
    const Value first_row("first_row", block * tiling.rows);
    T::assume(first_row < rows);
    const Buffer label = T::alloc_fragment("label", tiling.rows, T::int64);
    T::copy(targets(first_row), label);

    const Running lanes({tiling.rows, tiling.lanes}, form.smoothed);
    lanes.start();
    const int64_t whole_steps = form.columns / tiling.step();
    T::serial({part, whole_steps, parts},
              [&](Value step) { absorb(tiling, lanes, first_row, step * tiling.step(), false); });
    if (const int64_t rest = form.columns % tiling.step(); rest > 0) {
      Tiling last = tiling;
      last.vectors = ceil_div(rest, tiling.lanes * tiling.width);
      T::when(part == parts - 1, [&] { absorb(last, lanes, first_row, form.columns - rest, rest < last.step()); });
    }

    const Buffer answer = T::alloc_fragment("answer", tiling.rows, T::float32);
    T::parallel(tiling.rows, [&](Value i) {
      answer(i) = T::if_then_else(part == 0, capped(logits(first_row + i, column_of(label(i)))), 0);
    });
    then(lanes.merge_lanes(), answer);
  }

  void absorb(const Tiling& tiling, const Running& running, const Value& first_row, const Value& start,
              bool ragged) const {
    T::parallel({tiling.rows, tiling.lanes}, [&](Value i, Value lane) {
      const auto column = [&](const Value& vector) { return start + (vector * tiling.lanes + lane) * tiling.width; };
      const auto if_real = [&](const Value& vector, const T::Operand& value, const T::Operand& padding) {
        return T::if_then_else(ragged ? T::Operand(column(vector) < form.columns) : true, value, padding);
      };
      const auto for_each = [&](const auto& visit) {
        T::unroll(tiling.vectors, [&](Value vector) { T::unroll(tiling.width, [&](Value e) { visit(vector, e); }); });
      };

      const Buffer x = T::alloc_local("x", {tiling.vectors, tiling.width}, T::float32);
      T::unroll(tiling.vectors, [&](Value vector) {
        T::vectorized(tiling.width, [&](Value e) { x(vector, e) = logits(first_row + i, column(vector) + e); });
      });
      const T::Element top = T::alloc_var("top", T::float32, running.peak(i, lane));
      for_each([&](const Value& vector, const Value& e) {
        x(vector, e) = if_real(vector, capped(x(vector, e)), -T::infinity(T::float32));
        top = T::max(top, x(vector, e));
      });
      running.raise_peak(i, lane, top);

      const T::Element added = T::alloc_var("added", T::float32);
      for_each([&](const Value& vector, const Value& e) {
        added += relative_exp(x(vector, e), top);
        if (!form.smoothed) return;
        const Value weight("weight", class_weight(form.first_class + column(vector) + e));
        running.gap(i, lane) += if_real(vector, weight * (top - x(vector, e)), 0);
        running.mass(i, lane) += if_real(vector, weight, 0);
      });
      running.sum(i, lane) += added;
    });
  }

  // `partial` is [part, row, statistic]. Several parts are read at once, since their latency is all that this costs.
  void merge(const Buffer& partial) const {
    constexpr int64_t at_once = 8;
    T::kernel(T::ceildiv(rows, block_threads), block_threads, [&](Value block) {
      T::annotate_min_blocks_per_sm(1);
      const Running running({block_threads, 1}, form.smoothed);
      running.start();
      const Buffer answer = T::alloc_fragment("answer", block_threads, T::float32);
      T::clear(answer);
      T::serial({0, partial.shape(0), at_once}, [&](Value first) {
        T::parallel({block_threads, 1}, [&](Value i, Value lane) {
          const Buffer part = T::alloc_local("part", {at_once, statistics_per_row}, T::float32);
          T::unroll(at_once, [&](Value k) {
            for (int statistic = 0; statistic < statistics_per_row; ++statistic) {
              part(k, statistic) = partial(first + k, block * block_threads + i, statistic);
            }
            T::when(first + k >= partial.shape(0), [&] { part(k, Statistic::peak) = T::min_value(T::float32); });
          });
          const T::Element top = T::alloc_var("top", T::float32, running.peak(i, lane));
          T::unroll(at_once, [&](Value k) { top = T::max(top, part(k, Statistic::peak)); });
          running.raise_peak(i, lane, top);
          T::unroll(at_once, [&](Value k) {
            running.sum(i, lane) += part(k, Statistic::sum) * relative_exp(part(k, Statistic::peak), top);
            answer(i) += part(k, Statistic::answer);
            if (!form.smoothed) return;
            running.gap(i, lane) +=
                part(k, Statistic::gap) + weighted_rise(part(k, Statistic::peak), top, part(k, Statistic::mass));
            running.mass(i, lane) += part(k, Statistic::mass);
          });
        });
      });
      finish(block, running.merge_lanes(), answer);
    });
  }

  void save(const Running& row, const Value& i, const Value& answer, FunctionRef<T::Element(int)> place) const {
    place(Statistic::peak) = row.peak(i);
    place(Statistic::sum) = row.sum(i);
    place(Statistic::gap) = form.smoothed ? T::Operand(row.gap(i)) : 0;
    place(Statistic::mass) = form.smoothed ? T::Operand(row.mass(i)) : 0;
    place(Statistic::answer) = answer;
  }

  // In float64, since a row's loss may overflow float32 when the mean does not.
  Value loss_of(const Running& row, const Value& i, const Value& answer, const Value& weight) const {
    const Value peak = T::cast(row.peak(i), T::float64);
    const Value log_sum("log_sum", T::cast(T::log(row.sum(i)), T::float64));
    Value loss = peak - answer + log_sum;
    if (form.smoothed) loss = loss * (1.0 - T::cast(smoothing, T::float64));
    if (form.z_loss) loss = loss + z_loss * (peak + log_sum) * (peak + log_sum);
    loss = loss * weight;
    if (form.smoothed) loss = loss + smoothing * (row.gap(i) + row.mass(i) * log_sum) / form.classes;
    return loss;
  }

  void finish(const Value& block, const Running& row, const Buffer& answer) const {
    const Value count = answer.shape(0);
    const Buffer terms = T::alloc_fragment("terms", count, T::float64);
    const Buffer weights = T::alloc_fragment("weights", count, T::float64);
    T::parallel(count, [&](Value i) {
      const Value at("row", block * count + i);
      if (form_.gives_statistics) save(row, i, answer(i), [&](int statistic) { return statistics_(at, statistic); });
      if (form_.gives_log_sum_exp) log_sum_exp_(at) = row.peak(i) + T::log(row.sum(i));
      if (!form_.gives_loss) return;
      const Value label("label", targets(at));
      const Value counts("counts", at < rows && label != ignore_index);
      const Value weight("weight", T::if_then_else(counts, class_weight(label), 0));
      const Value loss = T::if_then_else(is_class(label), loss_of(row, i, answer(i), weight), not_a_number());
      (is_reduced() ? terms(i) : loss_(at)) = T::if_then_else(counts, loss, 0);
      if (is_reduced()) weights(i) = weight;
    });
    if (!block_sums_) return;
    const Buffer term = total_of(terms);
    const Buffer weight = total_of(weights);
    T::parallel(1, [&](Value i) {
      const auto pass_on = [&] {
        (*block_sums_)(block, 0) = term(i);
        (*block_sums_)(block, 1) = weight(i);
      };
      T::when(blocks_ == 1, [&] { give_total(term(i), weight(i)); }, pass_on);
    });
  }

  void give_total(const Value& sum, const Value& weight) const {
    loss_() = form.reduction == Reduction::Mean ? Value(sum / weight) : sum;
    if (form_.gives_total_weight) total_weight_() = weight;
  }

  static Buffer total_of(const Buffer& terms) {
    const Buffer total = T::alloc_fragment("total", 1, T::float64);
    T::reduce_sum(terms, total);
    return total;
  }

  void add_up() const {
    constexpr int64_t at_once = 16;
    T::kernel(1, block_threads, [&](Value /*block*/) {
      T::annotate_min_blocks_per_sm(1);  // or the loads would be made a few at a time, to save registers
      const Buffer terms = T::alloc_fragment("terms", block_threads, T::float64);
      const Buffer weights = T::alloc_fragment("weights", block_threads, T::float64);
      T::clear(terms);
      T::clear(weights);
      T::serial({0, blocks_, at_once * block_threads}, [&](Value first) {
        T::parallel(block_threads, [&](Value i) {
          const Buffer sums = T::alloc_local("sums", {at_once, 2}, T::float64);
          T::unroll(at_once, [&](Value k) {
            T::vectorized(2, [&](Value e) { sums(k, e) = (*block_sums_)(first + k * block_threads + i, e); });
          });
          T::unroll(at_once, [&](Value k) {
            terms(i) += sums(k, 0);
            weights(i) += sums(k, 1);
          });
        });
      });
      const Buffer term = total_of(terms);
      const Buffer weight = total_of(weights);
      T::parallel(1, [&](Value i) { give_total(term(i), weight(i)); });
    });
  }

  const ForwardForm& form_;
  const Tiling tiling_ = choose_tiling(form);
  const Value parts_ = parts_of_a_row(form, tiling_, rows);
  // Those that finish rows. If there is just one, it finishes a reduced loss as well.
  const Value blocks_ =
      T::if_then_else(form_.from_shards || parts_ > 1, T::ceildiv(rows, block_threads), T::ceildiv(rows, tiling_.rows));
  const Buffer gathered_ =
      T::tensor("gathered", {form_.from_shards ? T::dynamic("shards") : 1, rows, statistics_per_row}, T::float32);
  const Buffer statistics_ = T::tensor("statistics", {rows, statistics_per_row}, T::float32);
  const Buffer loss_ = T::tensor("loss", is_reduced() ? T::Operands() : rows, T::float32);
  const Buffer log_sum_exp_ = T::tensor("log_sum_exp", rows, T::float32);
  const Buffer total_weight_ = T::tensor("total_weight", {}, T::float32);
  // The sums of each block's losses, and of their weights.
  std::optional<Buffer> block_sums_;
};

}  // namespace

Program make_program(const ForwardForm& form) {
  return T::program("cross_entropy", [&] { Forward(form).write(); }, program_options(form));
}

}  // namespace tilewright::ops
