// From the statistics of whole rows to the forward program's results. Sums over rows are trees, in a fixed order.
#pragma once

#include <optional>

#include "ops/scan.h"

namespace tilewright::ops {

// Declares the results, and writes them a group of rows at a time. One group can finish a reduced loss by itself.
class Results {
 public:
  Results(const ForwardForm& form, const LossParameters& loss, int64_t rows_per_group);

  // `row`, `label` and `answer` hold the group's rows.
  void finish(const T::Value& group, const Running& row, const T::Buffer& label, const T::Buffer& answer) const;
  // The kernel that sums several groups, if the loss is reduced.
  void add_up() const;

  const int64_t rows_per_group;
  const T::Value groups;

 private:
  bool is_reduced() const { return form_.reduction != Reduction::None; }
  T::Value half_the_loss(const Running& row, const T::Value& i, const T::Value& answer, const T::Value& weight) const;
  T::Value share() const;
  void give(const T::Buffer& total) const;

  const ForwardForm& form_;
  const LossParameters& given_;
  const T::Buffer statistics_;
  const T::Buffer loss_;
  const T::Buffer log_sum_exp_;
  const T::Buffer total_weight_;
  std::optional<T::Buffer> group_sums_;  // of the losses, and of their weights
};

}  // namespace tilewright::ops
