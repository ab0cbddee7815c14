// What the examples share: random inputs, the choice of device, and the check.
#pragma once

#include <tilewright/kernel.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

using half = _Float16;

// Uniform in [-1, 1].
template <class Number>
std::vector<Number> random_numbers(size_t count) {
  std::vector<Number> numbers(count);
  for (Number& number : numbers) number = static_cast<Number>(2.0 * std::rand() / RAND_MAX - 1);
  return numbers;
}

// Runs an example as `name [TARGET] [--source]`.
class Example {
 public:
  Example(int count, char** arguments) : target_(count > 1 ? arguments[1] : "auto") {
    shows_source_ = count > 2 && std::string_view(arguments[2]) == "--source";
    const bool wants_gpu = target_ == "auto" || target_.starts_with("cuda");
    device_ = wants_gpu && tilewright::gpu_count() > 0 ? 0 : tilewright::host_memory;
  }

  tilewright::Kernel compile(const tilewright::Program& program) const {
    tilewright::Kernel kernel = tilewright::compile(program, target_);
    if (!shows_source_) return kernel;
    std::fputs(kernel.source().c_str(), stdout);
    std::exit(EXIT_SUCCESS);
  }

  template <class Number>
  tilewright::Tensor upload(const std::vector<Number>& numbers, const tilewright::Dimensions& shape) const {
    tilewright::Tensor tensor(sizeof(Number) == 2 ? tilewright::DType::Float16 : tilewright::DType::Float32, shape,
                              device_);
    tensor.copy_from(numbers.data());
    return tensor;
  }

  // Gives the process's exit status.
  template <class Number>
  static int check(const tilewright::Tensor& result, const std::vector<float>& expected, float tolerance) {
    std::vector<Number> found(expected.size());
    result.copy_to(found.data());
    for (size_t i = 0; i < found.size(); ++i) {
      const auto value = static_cast<float>(found[i]);
      if (std::abs(value - expected[i]) <= tolerance * (1 + std::abs(expected[i]))) continue;
      std::printf("element %zu is %g, not %g\n", i, value, expected[i]);
      return EXIT_FAILURE;
    }
    std::printf("all %zu elements match a plain loop\n", found.size());
    return EXIT_SUCCESS;
  }

 private:
  std::string_view target_;
  bool shows_source_;
  int device_;
};
