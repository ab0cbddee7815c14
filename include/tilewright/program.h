#pragma once

#include <memory>
#include <string>

namespace tilewright {

namespace ir {
struct Function;
}

// A tile program that has been checked, but not compiled for any target. Cheap to copy.
class Program {
 public:
  explicit Program(std::shared_ptr<const ir::Function> function) : function_(std::move(function)) {}

  // Its tile IR, as text.
  std::string text() const;
  const std::shared_ptr<const ir::Function>& function() const { return function_; }

 private:
  std::shared_ptr<const ir::Function> function_;
};

}  // namespace tilewright
