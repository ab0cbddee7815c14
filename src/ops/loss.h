// The tile programs of cross entropy. The number of rows, their stride and the options' values are run-time arguments.
#pragma once

#include <compare>

#include "driver/target.h"
#include "tilewright/language.h"
#include "tilewright/ops.h"

namespace tilewright::ops {

namespace T = tile;

// What the forward and backward programs are both specialised on.
struct LossForm {
  DType type;
  int64_t columns;  // of the logits at hand
  int64_t first_class;
  int64_t classes;
  Reduction reduction;
  bool weighted;
  bool smoothed;
  bool z_loss;
  bool capped;
  DType stride_type = DType::Int32;  // unless rows are too far apart for it
  driver::Target::Kind target = driver::Target::Kind::Cpu;

  auto operator<=>(const LossForm&) const = default;
};

// Takes the common parameters, then gathered, statistics, loss, log_sum_exp and total_weight.
struct ForwardForm : LossForm {
  bool from_shards = false;  // starts from `gathered`, not from logits
  bool gives_statistics = false;
  bool gives_loss = false;
  bool gives_log_sum_exp = false;
  bool gives_total_weight = false;

  auto operator<=>(const ForwardForm&) const = default;
};
Program make_program(const ForwardForm& form);

// Takes the common parameters, then statistics, loss_gradient, log_sum_exp_gradient, total_weight and gradient.
struct BackwardForm : LossForm {
  bool through_log_sum_exp = false;

  auto operator<=>(const BackwardForm&) const = default;
};
Program make_program(const BackwardForm& form);

// The columns of a row's statistics. With x for the logits and w for the classes' weights:
struct Statistic {
  static constexpr int peak = 0;    // max x, but finite, so that subtracting it never gives a NaN
  static constexpr int sum = 1;     // of exp(x - peak)
  static constexpr int gap = 2;     // for smoothing, the sum of w * (peak - x), which loses nothing to a common offset
  static constexpr int mass = 3;    // for smoothing, the sum of w
  static constexpr int answer = 4;  // x at the target, or zero if that is in another part of the row
};

// Declares the common parameters, in this order, and knows what they mean.
struct LossParameters {
  explicit LossParameters(const LossForm& form);

  T::Expression capped(const T::Operand& logit) const;  // as a float32
  T::Expression class_weight(const T::Operand& index) const;
  T::Expression is_class(const T::Value& label) const;
  T::Expression column_of(const T::Value& label) const;  // -1 unless it is among these logits

  const LossForm& form;
  T::Value rows;
  T::Buffer logits;
  T::Buffer targets;
  T::Buffer class_weights;
  T::Value ignore_index;
  T::Value smoothing;
  T::Value z_loss;
  T::Value soft_cap;
};

// exp(x - peak). Subtracting first keeps the precision of logits near 1e8.
T::Expression relative_exp(const T::Operand& x, const T::Operand& peak);
T::Expression not_a_number();
T::Options program_options(const LossForm& form);

}  // namespace tilewright::ops
