// Given its row's statistics, each logit's gradient is scale * exp(x - peak), less what the target and smoothing take.
#include <algorithm>
#include <bit>

#include "ops/loss.h"

namespace tilewright::ops {
namespace {

using T::Buffer;
using T::Value;

constexpr int64_t tile_bytes = 16384;

class Backward : LossParameters {
 public:
  explicit Backward(const BackwardForm& form) : LossParameters(form), through_log_sum_exp_(form.through_log_sum_exp) {}

  void write() const {
    const int64_t elements = tile_bytes * 8 / bits(form.type);
    const int64_t width = std::min<int64_t>(elements, std::bit_ceil(static_cast<uint64_t>(form.columns)));
    const int64_t height = std::min<int64_t>(elements / width, 256);
    const Value across = T::ceildiv(form.columns, width);

    T::kernel(T::ceildiv(rows, height) * across, form.target == driver::Target::Kind::Cpu ? 32 : 256, [&](Value block) {
      const Value first_row("first_row", block / across * height);
      T::assume(first_row < rows);
      const Value start("start", block % across * width);
      // The whole tile is read before any is written, since the gradient may take the logits' place.
      const Buffer tile = T::alloc_fragment("tile", {height, width}, form.type);
      T::copy(logits(first_row, start), tile);

      const Factors factors(height);
      T::parallel(height, [&](Value i) { find_factors(factors, i, first_row + i); });
      T::parallel({height, width},
                  [&](Value i, Value j) { tile(i, j) = gradient_of(tile(i, j), start + j, factors, i); });
      T::copy(tile, gradient_(first_row, start));
    });
  }

 private:
  // What all the logits of a row have in common.
  struct Factors {
    explicit Factors(int64_t height)
        : peak(T::alloc_fragment("peak", height, T::float32)),
          scale(T::alloc_fragment("scale", height, T::float32)),
          at_target(T::alloc_fragment("at_target", height, T::float32)),
          spread(T::alloc_fragment("spread", height, T::float32)),
          target(T::alloc_fragment("target", height, T::int32)),
          live(T::alloc_fragment("live", height, T::boolean)) {}

    Buffer peak;
    Buffer scale;
    Buffer at_target;
    Buffer spread;  // over the classes by their weights, for smoothing
    Buffer target;
    Buffer live;  // otherwise the gradient is zero, whatever the logits hold
  };

  void find_factors(const Factors& factors, const Value& i, const Value& row) const {
    const Value label("label", targets(row));
    const Value counts("counts", label != ignore_index);
    Value upstream("upstream", form.reduction == Reduction::None ? loss_gradient_(row) : loss_gradient_());
    if (form.reduction == Reduction::Mean) upstream = upstream / total_weight_();
    upstream = T::if_then_else(counts, T::if_then_else(is_class(label), upstream, not_a_number()), 0);

    const Value weighted("weighted", upstream * class_weight(label));
    factors.at_target(i) = weighted * (1.0 - smoothing);
    factors.spread(i) = upstream * smoothing / form.classes;
    // The gradient of the log-sum-exp, by every way that it is used.
    Value outer = factors.at_target(i);
    if (form.smoothed) outer = outer + factors.spread(i) * statistics_(row, Statistic::mass);
    if (form.z_loss) {
      const Value log_sum_exp = statistics_(row, Statistic::peak) + T::log(statistics_(row, Statistic::sum));
      outer = outer + T::if_then_else(counts, weighted * 2 * z_loss * log_sum_exp, 0);
    }
    if (through_log_sum_exp_) outer = outer + log_sum_exp_gradient_(row);

    factors.peak(i) = statistics_(row, Statistic::peak);
    factors.scale(i) = outer / statistics_(row, Statistic::sum);
    factors.target(i) = column_of(label);
    factors.live(i) = through_log_sum_exp_ ? Value(counts || log_sum_exp_gradient_(row) != 0) : counts;
  }

  Value gradient_of(const Value& logit, const Value& column, const Factors& factors, const Value& i) const {
    const Value x("x", capped(logit));
    Value gradient = factors.scale(i) * relative_exp(x, factors.peak(i)) -
                     T::if_then_else(column == factors.target(i), factors.at_target(i), 0);
    if (form.smoothed) gradient = gradient - factors.spread(i) * class_weight(form.first_class + column);
    if (form.capped) {
      const Value ratio("ratio", x * (1.0 / soft_cap));
      gradient = gradient * (1.0 - ratio * ratio);
    }
    return T::if_then_else(factors.live(i), gradient, 0);
  }

  const bool through_log_sum_exp_;
  const Buffer statistics_ = T::tensor("statistics", {rows, statistics_per_row}, T::float32);
  const Buffer loss_gradient_ =
      T::tensor("loss_gradient", form.reduction == Reduction::None ? rows : T::Operands(), T::float32);
  const Buffer log_sum_exp_gradient_ = T::tensor("log_sum_exp_gradient", rows, T::float32);
  const Buffer total_weight_ = T::tensor("total_weight", {}, T::float32);
  const Buffer gradient_ =
      T::tensor("gradient", {rows, form.columns}, form.type, {T::dynamic("gradient_stride", form.stride_type), 1});
};

}  // namespace

Program make_program(const BackwardForm& form) {
  return T::program("cross_entropy_backward", [&] { Backward(form).write(); }, program_options(form));
}

}  // namespace tilewright::ops
