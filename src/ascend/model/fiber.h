#pragma once

#include <ucontext.h>

#include <exception>
#include <functional>
#include <memory>

namespace tilewright::ascend {

// A coroutine with a stack of its own. One that is destroyed while suspended is not unwound.
class Fiber {
 public:
  explicit Fiber(size_t stack_bytes) : stack_(new char[stack_bytes]), stack_bytes_(stack_bytes) {}

  // Gives it new work, which starts at the next `resume`.
  void prepare(std::function<void()> work);
  // Runs it until it suspends or ends, and throws what it throws.
  void resume();
  void suspend() { swapcontext(&own_, &caller_); }
  bool has_ended() const { return !work_; }

 private:
  static void enter();

  std::unique_ptr<char[]> stack_;  // NOLINT(modernize-avoid-c-arrays): untouched pages cost nothing
  size_t stack_bytes_;
  ucontext_t own_{};
  ucontext_t caller_{};
  std::function<void()> work_;
  std::exception_ptr error_;
};

}  // namespace tilewright::ascend
