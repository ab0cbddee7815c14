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
constexpr int64_t usual_threads = 256;
constexpr int64_t most_threads = 1024;
constexpr int64_t long_row_bytes = 16384;  // up to here a warp or less reads a row, and needs no barrier
constexpr int64_t few_rows = 264;          // up to here, only the largest blocks keep enough loads in flight
constexpr int64_t very_few_rows = 40;      // up to here, sharing rows between blocks pays for another launch

bool has_long_rows(const LossForm& form) { return form.for_gpu && form.columns * bits(form.type) / 8 > long_row_bytes; }

Tiling choose_tiling(const LossForm& form, int64_t threads) {
  // Rows that are not whole vectors cannot all start on one.
  const int64_t vector = 128 / bits(form.type);
  const int64_t width = form.for_gpu && form.columns % vector == 0 ? vector : 1;
  const int64_t per_lane = width == 1 ? 16 : 4 * width;
  if (!form.for_gpu) return {warp_size, 4, 16, std::min(per_lane, ceil_div(form.columns, 16)), 1};
  const auto wanted = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(form.columns, per_lane))));
  const int64_t lanes = has_long_rows(form) ? threads : std::min(wanted, warp_size);
  return {threads, threads / lanes, lanes, std::min(per_lane / width, ceil_div(form.columns, lanes * width)), width};
}

// The statistics but Answer, as fragments. Those for smoothing are left alone without it.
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
    if (smoothed) gap(i, lane) += T::if_then_else(mass(i, lane) == 0, 0, (higher - peak(i, lane)) * mass(i, lane));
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
    if (form.gives_loss && is_reduced())
      block_sums_ = T::alloc_global("block_sums", {2, T::ceildiv(rows, tiling_.rows)}, T::float64);
  }

  void write() const {
    if (form_.from_shards) {
      merge(gathered_, gathered_.shape(0));
    } else if (!has_long_rows(form)) {
      scan_whole_rows(tiling_);
    } else {
      T::when(rows > few_rows, [&] { scan_whole_rows(tiling_); });
      T::when(rows > very_few_rows && rows <= few_rows, [&] { scan_whole_rows(choose_tiling(form, most_threads)); });
      scan_in_parts(rows <= very_few_rows);
    }
    if (block_sums_) add_up();
  }

 private:
  using Then = FunctionRef<void(const Running& row, const Buffer& answer)>;

  bool is_reduced() const { return form.reduction != Reduction::None; }

  void scan_whole_rows(const Tiling& tiling) const {
    T::kernel(T::ceildiv(rows, tiling.rows), tiling.threads, [&](Value block) {
      scan(tiling, block, 0, 1, [&](const Running& row, const Buffer& answer) { finish(block, row, answer); });
    });
  }

  void scan_in_parts(const Value& wanted) const {
    const int64_t most_parts = std::min(warp_size, ceil_div(form.columns, tiling_.step()));
    const Value parts = T::clamp(2 * few_rows / T::max(rows, 1), 1, most_parts);
    const Buffer partial =
        T::alloc_global("partial", {T::if_then_else(wanted, parts, 0), rows, statistics_per_row}, T::float32);
    T::when(wanted, [&] {
      T::kernel({rows, parts}, tiling_.threads, [&](Value block, Value part) {
        scan(tiling_, block, part, parts, [&](const Running& row, const Buffer& answer) {
          const auto place = [&](int statistic) { return partial(part, block, statistic); };
          T::parallel(1, [&](Value i) { save(row, i, T::if_then_else(part == 0, answer(i), 0), place); });
        });
      });
      merge(partial, parts);
    });
  }

  // Reads steps part, part + parts, ... of the block's rows.
  void scan(const Tiling& tiling, const Value& block, const Value& part, const Value& parts, Then then) const {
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
    T::parallel(tiling.rows, [&](Value i) { answer(i) = capped(logits(first_row + i, column_of(label(i)))); });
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

  // `partial` is [part, row, statistic].
  void merge(const Buffer& partial, const Value& parts) const {
    const int64_t lanes = tiling_.rows == 1 ? warp_size : 1;
    T::kernel(T::ceildiv(rows, tiling_.rows), std::max(tiling_.rows, warp_size), [&](Value block) {
      const Running running({tiling_.rows, lanes}, form.smoothed);
      running.start();
      const Buffer answers = T::alloc_fragment("answers", {tiling_.rows, lanes}, T::float32);
      T::clear(answers);
      T::parallel({tiling_.rows, lanes}, [&](Value i, Value lane) {
        T::serial({lane, parts, lanes}, [&](Value part) {
          const auto read = [&](int statistic) { return partial(part, block * tiling_.rows + i, statistic); };
          const Value peak("part_peak", read(Peak));
          const Value top("top", T::max(running.peak(i, lane), peak));
          running.raise_peak(i, lane, top);
          running.sum(i, lane) += read(Sum) * relative_exp(peak, top);
          answers(i, lane) += read(Answer);
          if (!form.smoothed) return;
          running.gap(i, lane) += read(Gap) + T::if_then_else(read(Mass) == 0, 0, (top - peak) * read(Mass));
          running.mass(i, lane) += read(Mass);
        });
      });
      const Buffer answer = T::alloc_fragment("answer", tiling_.rows, T::float32);
      T::reduce_sum(answers, answer);
      finish(block, running.merge_lanes(), answer);
    });
  }

  void save(const Running& row, const Value& i, const Value& answer, FunctionRef<T::Element(int)> place) const {
    place(Peak) = row.peak(i);
    place(Sum) = row.sum(i);
    place(Gap) = form.smoothed ? T::Operand(row.gap(i)) : 0;
    place(Mass) = form.smoothed ? T::Operand(row.mass(i)) : 0;
    place(Answer) = answer;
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
      (*block_sums_)(0, block) = term(i);
      (*block_sums_)(1, block) = weight(i);
    });
  }

  static Buffer total_of(const Buffer& terms) {
    const Buffer total = T::alloc_fragment("total", 1, T::float64);
    T::reduce_sum(terms, total);
    return total;
  }

  void add_up() const {
    constexpr int64_t step = 4096;
    T::kernel(1, form.for_gpu ? 512 : warp_size, [&](Value /*block*/) {
      const Buffer terms = T::alloc_fragment("terms", step, T::float64);
      const Buffer weights = T::alloc_fragment("weights", step, T::float64);
      T::clear(terms);
      T::clear(weights);
      T::serial({0, block_sums_->shape(1), step}, [&](Value start) {
        T::parallel(step, [&](Value i) {
          terms(i) += (*block_sums_)(0, start + i);
          weights(i) += (*block_sums_)(1, start + i);
        });
      });
      const Buffer term = total_of(terms);
      const Buffer weight = total_of(weights);
      T::parallel(1, [&](Value i) {
        loss_() = form.reduction == Reduction::Mean ? T::Operand(term(i) / weight(i)) : term(i);
        if (form_.gives_total_weight) total_weight_() = weight(i);
      });
    });
  }

  const ForwardForm& form_;
  const Tiling tiling_ = form_.from_shards ? Tiling{128, 128} : choose_tiling(form, usual_threads);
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
