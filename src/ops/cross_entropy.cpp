#include <cmath>
#include <limits>

#include "ops/kernels.h"
#include "ops/loss.h"
#include "support/text.h"

namespace tilewright::ops {
namespace {

template <class... Parts>
void demand(bool holds, const Parts&... message) {
  if (!holds) throw ArgumentValueError(concat(message...));
}

// The strides of an axis with one element, or of no elements at all, may be anything; a kernel wants the usual ones.
TensorView checked_rows(TensorView matrix, std::string_view name) {
  demand(matrix.shape.size() == 2, name, " must be [rows, classes], not of rank ", matrix.shape.size());
  demand(matrix.shape[1] >= 1, name, " must have at least one class");
  if (matrix.type != DType::Float32 && matrix.type != DType::Float16 && matrix.type != DType::BFloat16) {
    throw ArgumentTypeError(concat(name, " must be float32, float16 or bfloat16, not ", matrix.type));
  }
  if (matrix.shape[0] <= 1) matrix.strides[0] = matrix.shape[1];
  if (matrix.shape[0] == 0 || matrix.shape[1] == 1) matrix.strides[1] = 1;
  demand(matrix.strides[1] == 1 && matrix.strides[0] >= matrix.shape[1], name,
         " must have contiguous columns, and rows that do not overlap");
  return matrix;
}

LossForm form_of(DType type, int64_t columns, Shard shard, const LossOptions& options) {
  demand(options.label_smoothing >= 0 && options.label_smoothing <= 1, "label_smoothing must be from 0 to 1, not ",
         options.label_smoothing);
  demand(std::isfinite(options.z_loss) && options.z_loss >= 0, "z_loss must be finite and not negative");
  demand(std::isfinite(options.soft_cap) && options.soft_cap >= 0, "soft_cap must be finite and not negative");
  demand(shard.classes >= 1 && shard.classes <= 1 << 30, "there must be from 1 to 2^30 classes, not ", shard.classes);
  demand(shard.first_class >= 0 && shard.first_class <= shard.classes - columns, "a shard of ", columns,
         " classes from ", shard.first_class, " does not lie within ", shard.classes);
  return {.type = type,
          .columns = columns,
          .first_class = shard.first_class,
          .classes = shard.classes,
          .reduction = options.reduction,
          .weighted = options.class_weights.has_value(),
          .smoothed = options.label_smoothing != 0,
          .z_loss = options.z_loss != 0,
          .capped = options.soft_cap != 0};
}

void allow_stride_of(const TensorView& matrix, LossForm& form) {
  if (matrix.strides[0] > std::numeric_limits<int32_t>::max()) form.stride_type = DType::Int64;
}

template <class Form, class Logits, class... Rest>
void run(const Form& form, const Logits& logits, const TensorView& targets, const LossOptions& options,
         const Rest&... rest) {
  call(kernel_for(form, targets.device, options.target), options.stream, logits, targets, options.class_weights,
       options.ignore_index, options.label_smoothing, options.z_loss, options.soft_cap, rest...);
}

// From logits, or else from the statistics of shards.
void find_loss(const LossForm& common, const OptionalView& logits, const OptionalView& gathered,
               const TensorView& targets, const LossResults& results, const LossOptions& options) {
  ForwardForm form{common};
  if (logits) allow_stride_of(*logits, form);
  form.from_shards = gathered.has_value();
  form.gives_statistics = results.statistics.has_value();
  form.gives_loss = true;
  form.gives_log_sum_exp = results.log_sum_exp.has_value();
  form.gives_total_weight = results.total_weight.has_value();
  run(form, logits, targets, options, gathered, results.statistics, results.loss, results.log_sum_exp,
      results.total_weight);
}

}  // namespace

void cross_entropy(const TensorView& logits, const TensorView& targets, const LossResults& results,
                   const LossOptions& options) {
  const TensorView rows = checked_rows(logits, "logits");
  find_loss(form_of(rows.type, rows.shape[1], {0, rows.shape[1]}, options), rows, {}, targets, results, options);
}

void shard_statistics(const TensorView& logits, const TensorView& targets, Shard shard, const TensorView& statistics,
                      const LossOptions& options) {
  const TensorView rows = checked_rows(logits, "logits");
  ForwardForm form{form_of(rows.type, rows.shape[1], shard, options)};
  allow_stride_of(rows, form);
  form.reduction = Reduction::None;
  form.z_loss = false;
  form.gives_statistics = true;
  run(form, rows, targets, options, nullptr, statistics, nullptr, nullptr, nullptr);
}

void cross_entropy_of_shards(const TensorView& gathered, const TensorView& targets, int64_t classes,
                             const LossResults& results, const LossOptions& options) {
  find_loss(form_of(DType::Float32, classes, {0, classes}, options), {}, gathered, targets, results, options);
}

void cross_entropy_backward(const TensorView& logits, const TensorView& targets, const TensorView& statistics,
                            const Upstream& upstream, const TensorView& gradient, const LossOptions& options,
                            std::optional<Shard> shard) {
  const TensorView rows = checked_rows(logits, "logits");
  const TensorView gradient_rows = checked_rows(gradient, "gradient");
  BackwardForm form{form_of(rows.type, rows.shape[1], shard.value_or(Shard{0, rows.shape[1]}), options)};
  allow_stride_of(rows, form);
  allow_stride_of(gradient_rows, form);
  form.through_log_sum_exp = upstream.log_sum_exp.has_value();
  run(form, rows, targets, options, statistics, upstream.loss, upstream.log_sum_exp, upstream.total_weight,
      gradient_rows);
}

}  // namespace tilewright::ops
