#include "ascend/model/fiber.h"

#include <utility>

namespace tilewright::ascend {
namespace {

thread_local Fiber* resumed = nullptr;

}  // namespace

void Fiber::prepare(std::function<void()> work) {
  work_ = std::move(work);
  getcontext(&own_);
  own_.uc_stack = {.ss_sp = stack_.get(), .ss_size = stack_bytes_};
  own_.uc_link = &caller_;
  makecontext(&own_, enter, 0);
}

void Fiber::resume() {
  resumed = this;
  swapcontext(&caller_, &own_);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Fiber::enter() {
  Fiber& self = *resumed;
  try {
    self.work_();
  } catch (...) {
    self.error_ = std::current_exception();
  }
  self.work_ = nullptr;
}

}  // namespace tilewright::ascend
