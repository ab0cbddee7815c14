// One pass over logits. Each lane keeps running statistics of the columns that it reads, and then a row's are merged.
#pragma once

#include "ops/loss.h"

namespace tilewright::ops {

// A block takes `rows` rows. In each step, each of a row's lanes reads `vectors` runs of `width` neighbours.
struct Tiling {
  explicit Tiling(const LossForm& form);

  int64_t step() const { return lanes * vectors * width; }

  int64_t threads;
  int64_t rows;
  int64_t lanes;
  int64_t vectors;
  int64_t width;
};

// Whether a row is worth a GPU's whole block, or several.
bool has_long_rows(const LossForm& form);

// The statistics but the answer, as fragments of rows, or of rows and lanes. Those for smoothing are left alone
// without it.
struct Running {
  Running(const T::Operands& shape, bool smoothed);

  void start() const;
  void raise_peak(const T::Value& i, const T::Value& lane, const T::Value& higher) const;
  Running merge_lanes() const;
  T::Expression statistic(int which, const T::Value& i) const;

  bool smoothed;
  T::Buffer peak;
  T::Buffer sum;
  T::Buffer gap;
  T::Buffer mass;
};

// What the gap gains when the peak rises.
T::Expression weighted_rise(const T::Operand& from, const T::Operand& to, const T::Operand& mass);

// The statistics of one of `parts` even stretches of a block's rows.
Running scan(const LossParameters& loss, const Tiling& tiling, const T::Value& first_row, const T::Value& part = 0,
             int64_t parts = 1);

}  // namespace tilewright::ops
