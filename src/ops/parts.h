// Rows that are read in parts, by several blocks or on several devices. The parts are merged in a fixed order.
#pragma once

#include "ops/scan.h"

namespace tilewright::ops {

// A table of statistics, in which line `row + part * split` is for that part of that row. The last `split` rows have
// `count` parts each, and the others one.
struct Parts {
  void save(const Running& found, const T::Value& row, const T::Value& part) const;
  // The statistics of a group's rows. If the table has answers, they are added to `answer`, a fragment of those rows.
  Running merge(const T::Value& first_row, const T::Buffer& answer) const;

  const LossParameters& loss;
  T::Buffer table;
  int statistics;  // in a line
  T::Value split;
  T::Value count;
  int64_t at_once;  // the parts to read together, since their latency is all that merging costs
  // Whether the kernel that fills the table also merges it. The table must then start as zeros, which stand for what is
  // yet to come. Each word thus vouches for itself, and needs no fence.
  bool is_awaited = false;
};

}  // namespace tilewright::ops
