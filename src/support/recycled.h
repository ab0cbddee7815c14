#pragma once

#include <memory>
#include <vector>

namespace tilewright {

// Borrows a value that this thread has used before, in whatever state it was left, so that its vectors keep their
// memory. Unlike a plain thread_local, it is safe when the code that holds it is re-entered.
template <class Value>
class Recycled {
 public:
  Recycled() : spares_(spares()) {
    if (spares_.empty()) spares_.push_back(std::make_unique<Value>());
    value_ = std::move(spares_.back());
    spares_.pop_back();
  }
  Recycled(const Recycled&) = delete;
  Recycled& operator=(const Recycled&) = delete;
  ~Recycled() { spares_.push_back(std::move(value_)); }

  Value& operator*() const { return *value_; }
  Value* operator->() const { return value_.get(); }

 private:
  static std::vector<std::unique_ptr<Value>>& spares() {
    thread_local std::vector<std::unique_ptr<Value>> values;
    return values;
  }

  std::vector<std::unique_ptr<Value>>& spares_;
  std::unique_ptr<Value> value_;
};

}  // namespace tilewright
