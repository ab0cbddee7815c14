#include "ops/finish.h"

namespace tilewright::ops {

using T::Buffer;
using T::Value;

namespace {

Buffer total_of(const Buffer& terms) {
  const Buffer total = T::alloc_fragment("total", 2, T::float32);
  T::reduce_sum(terms, total, {.axis = 0});
  return total;
}

}  // namespace

Results::Results(const ForwardForm& form, const LossParameters& loss, int64_t rows_per_group)
    : rows_per_group(rows_per_group),
      groups(T::ceildiv(loss.rows, rows_per_group)),
      form_(form),
      given_(loss),
      statistics_(T::tensor("statistics", {loss.rows, statistics_per_row}, T::float32)),
      loss_(T::tensor("loss", is_reduced() ? T::Operands() : loss.rows, T::float32)),
      log_sum_exp_(T::tensor("log_sum_exp", loss.rows, T::float32)),
      total_weight_(T::tensor("total_weight", {}, T::float32)) {
  if (!form.gives_loss || !is_reduced()) return;
  group_sums_ = T::alloc_global("group_sums", {T::if_then_else(groups == 1, 0, groups), 2}, T::float32);
}

void Results::finish(const Value& group, const Running& row, const Buffer& label, const Buffer& answer) const {
  const Buffer terms = T::alloc_fragment("terms", {rows_per_group, 2}, T::float32);
  T::parallel(rows_per_group, [&](Value i) {
    const Value at("row", group * rows_per_group + i);
    if (form_.gives_statistics) {
      for (int which = 0; which < Statistic::answer; ++which) statistics_(at, which) = row.statistic(which, i);
      statistics_(at, Statistic::answer) = answer(i);
    }
    if (form_.gives_log_sum_exp) log_sum_exp_(at) = row.peak(i) + T::log(row.sum(i));
    if (!form_.gives_loss) return;
    const Value counts("counts", at < given_.rows && label(i) != given_.ignore_index);
    const Value weight("weight", T::if_then_else(counts, given_.class_weight(label(i)), 0));
    const Value half =
        T::if_then_else(given_.is_class(label(i)), half_the_loss(row, i, answer(i), weight), not_a_number());
    (is_reduced() ? terms(i, 0) : loss_(at)) = T::if_then_else(counts, half * share(), 0);
    if (is_reduced()) terms(i, 1) = weight;
  });
  if (!group_sums_) return;
  const Buffer total = total_of(terms);
  T::when(groups == 1, [&] { give(total); }, [&] { T::copy(total, group_sums_->region({group, T::all})); });
}

void Results::add_up() const {
  constexpr int64_t threads = 256;
  constexpr int64_t at_once = 16;
  const auto add = [&](Value /*block*/) {
    T::annotate_min_blocks_per_sm(1);  // or the loads would be made a few at a time, to save registers
    const Buffer terms = T::alloc_fragment("terms", {threads, 2}, T::float32);
    T::clear(terms);
    T::serial({0, groups, at_once * threads}, [&](Value first) {
      T::parallel(threads, [&](Value i) {
        const Buffer sums = T::alloc_local("sums", {at_once, 2}, T::float32);
        T::unroll(at_once, [&](Value k) {
          T::vectorized(2, [&](Value e) { sums(k, e) = (*group_sums_)(first + k * threads + i, e); });
        });
        for (const int e : {0, 1}) {
          const T::Element added = T::alloc_var("added", T::float32);
          T::unroll(at_once, [&](Value k) { added += sums(k, e); });
          terms(i, e) += added;
        }
      });
    });
    give(total_of(terms));
  };
  if (group_sums_) T::when(groups != 1, [&] { T::kernel(1, threads, add); });
}

// Without weights or smoothing, half of a row's loss cannot overflow for finite logits, though the whole can.
Value Results::half_the_loss(const Running& row, const Value& i, const Value& answer, const Value& weight) const {
  const Value log_sum("log_sum", T::log(row.sum(i)));
  Value half = row.peak(i) * 0.5 - answer * 0.5 + log_sum * 0.5;
  if (form_.smoothed) half = half * (1.0 - given_.smoothing);
  if (form_.z_loss) half = half + given_.z_loss * 0.5 * (row.peak(i) + log_sum) * (row.peak(i) + log_sum);
  half = half * weight;
  if (form_.smoothed) half = half + given_.smoothing * (0.5 / form_.classes) * (row.gap(i) + row.mass(i) * log_sum);
  return half;
}

// What a reduced loss sums for each row, as a share of its half: for a mean, so little that the sum cannot overflow.
Value Results::share() const {
  return form_.reduction == Reduction::Mean ? 1.0 / T::cast(given_.rows, T::float32) : Value(2.0);
}

void Results::give(const Buffer& total) const {
  T::parallel(1, [&](Value /*only*/) {
    loss_() = form_.reduction == Reduction::Mean ? Value(total(0) / (total(1) * share()) * 2) : total(0);
    if (form_.gives_total_weight) total_weight_() = total(1);
  });
}

}  // namespace tilewright::ops
