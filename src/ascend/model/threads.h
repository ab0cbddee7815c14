#pragma once

#include <array>
#include <deque>
#include <vector>

#include "ascend/model/fiber.h"
#include "support/function_ref.h"

namespace tilewright::ascend {

// Runs the threads of a SIMT function in turn. A thread needs a stack of its own only once it waits for others.
class Threads {
 public:
  // `current` is kept at the running thread's index.
  Threads(size_t stack_bytes, int& current) : stack_bytes_(stack_bytes), current_(current) {}

  // False if some are left waiting for each other.
  bool run(int count, FunctionRef<void()> body);

  // For the running thread. Neither waits for threads that have ended.
  void meet_all() { meet(all_); }
  const unsigned long long* exchange(unsigned long long value);

 private:
  static constexpr int warp_size = 32;
  struct Waiter {
    int thread;
    Fiber* fiber;
  };
  struct Group {
    int live = 0;
    int round = 0;
    std::vector<Waiter> waiting;
    // A lane may give its next value while others still read this round's.
    std::array<std::array<unsigned long long, warp_size>, 2> values{};
  };
  void meet(Group& group);
  void release(Group& group);

  size_t stack_bytes_;
  int& current_;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  Fiber* running_ = nullptr;
  std::deque<Waiter> ready_;
  Group all_;
  std::vector<Group> warps_;
};

}  // namespace tilewright::ascend
