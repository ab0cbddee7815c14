#pragma once

#include <functional>
#include <vector>

#include "tilewright/tensor_view.h"

namespace tilewright {

struct TimingOptions {
  int device = host_memory;
  Stream stream;  // on which the work is queued, on a GPU
  // Budgets. Each becomes a count of calls, rounded up; at least five calls are timed.
  double warmup_milliseconds = 25;
  double milliseconds = 100;
  int64_t flush_bytes = int64_t{256} << 20;  // written before each timed call, to push its data out of the cache
};

struct Timing {
  std::vector<double> milliseconds;  // of each call, from the quickest

  double best() const { return milliseconds.front(); }
  double median() const {
    return (milliseconds[(milliseconds.size() - 1) / 2] + milliseconds[milliseconds.size() / 2]) / 2;
  }
};

// Times calls of `work`: with the GPU's events, or on the host with its clock.
Timing measure(const std::function<void()>& work, const TimingOptions& options = {});

}  // namespace tilewright
