#pragma once

#include <atomic>
#include <mutex>

#include "driver/variant.h"

namespace tilewright::driver {

// A function for a target, with the variants that its calls have needed so far. Safe to use from many threads.
//
// A call has two steps, so that Python can let go of its lock for the second:
//
//   function.bind(arguments, ..., call);  // checks, and allocates the outputs
//   function.run(call);                   // builds the variant if it is new
class CompiledFunction {
 public:
  // Builds the likely variant, so that errors in the program come now.
  CompiledFunction(std::shared_ptr<const ir::Function> function, Target target);

  const ir::Function& function() const { return *plan_.function; }
  const runtime::Plan& plan() const { return plan_; }
  const Target& target() const { return target_; }

  // Where a call that is given no tensor should have its outputs.
  int natural_device() const;
  void bind(std::span<const Argument> arguments, int default_device, runtime::Allocate allocate,
            runtime::Call& call) const;
  void run(const runtime::Call& call) const;

  struct Built {
    Variant variant;
    std::unique_ptr<runtime::Executable> executable;
    std::unique_ptr<const Built> older;
  };
  // What the latest call ran, or before the first, the likely variant.
  const Built& latest() const;

 private:
  const Built& built(const Variant& variant) const;
  const Built* find(const Variant& variant) const;

  runtime::Plan plan_;
  Target target_;

  // A list that only grows, so that calls search it with no lock.
  mutable std::timed_mutex building_;
  mutable std::unique_ptr<const Built> owned_;
  mutable std::atomic<const Built*> newest_ = nullptr;
  mutable std::atomic<const Built*> latest_ = nullptr;
};

}  // namespace tilewright::driver
