#include "ascend/model/threads.h"

#include <algorithm>

namespace tilewright::ascend {

bool Threads::run(int count, FunctionRef<void()> body) {
  all_ = {count};
  warps_.clear();
  for (int first = 0; first < count; first += warp_size) warps_.push_back({std::min(warp_size, count - first)});
  int next = 0;
  const auto take_threads = [&] {
    while (next < count) {
      const int thread = current_ = next++;
      body();
      for (Group* group : {&all_, &warps_[thread / warp_size]}) {
        if (--group->live == std::ssize(group->waiting)) release(*group);
      }
    }
  };
  for (size_t used = 0; !ready_.empty() || next < count; running_->resume()) {
    if (ready_.empty()) {
      if (used == fibers_.size()) fibers_.push_back(std::make_unique<Fiber>(stack_bytes_));
      running_ = fibers_[used++].get();
      running_->prepare(take_threads);
    } else {
      current_ = ready_.front().thread;
      running_ = ready_.front().fiber;
      ready_.pop_front();
    }
  }
  return all_.live == 0;
}

const unsigned long long* Threads::exchange(unsigned long long value) {
  Group& warp = warps_[current_ / warp_size];
  auto& values = warp.values[warp.round % 2];
  if (warp.waiting.empty()) values = {};
  values[current_ % warp_size] = value;
  meet(warp);
  return values.data();
}

void Threads::meet(Group& group) {
  if (std::ssize(group.waiting) + 1 == group.live) return release(group);
  group.waiting.push_back({current_, running_});
  running_->suspend();
}

void Threads::release(Group& group) {
  ready_.insert(ready_.end(), group.waiting.begin(), group.waiting.end());
  group.waiting.clear();
  ++group.round;
}

}  // namespace tilewright::ascend
