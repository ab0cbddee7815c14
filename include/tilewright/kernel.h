// Compiling a program, and calling it. Errors are the exceptions of errors.h.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tilewright/errors.h"
#include "tilewright/program.h"
#include "tilewright/tensor.h"

namespace tilewright {

namespace driver {
class CompiledFunction;
}

// A compiled program. Cheap to copy, and safe to call from many threads.
class Kernel {
 public:
  // Takes a Stream, if wanted, and then a Tensor, TensorView, number or nullptr for each parameter that is not an
  // output. Returns the outputs. On a GPU it returns once the work is queued.
  template <class... Arguments>
  std::vector<Tensor> operator()(Stream stream, const Arguments&... arguments) const {
    return call(std::array<Argument, sizeof...(Arguments)>{arguments...}, stream);
  }
  template <class... Arguments>
  std::vector<Tensor> operator()(const Arguments&... arguments) const {
    return (*this)(Stream(), arguments...);
  }
  std::vector<Tensor> call(std::span<const Argument> arguments, Stream stream = {}) const;

  // The generated code that the latest call ran, or that the first will probably run.
  std::string source() const;

  // Writes a C header and C++ sources that run this kernel without tilewright, and returns their names. `name` is that
  // of the C function and of the files; by default it is the program's, followed by "_kernel".
  std::vector<std::string> export_to(const std::string& folder, std::string_view name = {}) const;

 private:
  Kernel() = default;
  friend Kernel compile(const Program& program, std::string_view target);
  std::shared_ptr<const driver::CompiledFunction> compiled_;
};

// The targets are "auto", which follows each call's tensors, "cuda", "cpu" and "sim". "cuda -arch=sm_80" picks a chip.
Kernel compile(const Program& program, std::string_view target = "auto");

// The number of GPUs, which is zero where there is no driver.
int gpu_count();

// Waits for all that is queued on a device.
void synchronize(int device);

}  // namespace tilewright
