// A program outside the tree, which sees only the installed package.
#include <tilewright/kernel.h>
#include <tilewright/language.h>
#include <tilewright/timing.h>

#include <array>
#include <cstdio>

namespace T = tilewright::tile;

int main(int /*count*/, char** arguments) {
  const tilewright::Program program = T::program("scale", [] {
    const auto n = T::dynamic("n");
    const auto x = T::tensor("X", {n}, T::float32);
    const auto gain = T::scalar("gain", T::float32);
    const auto y = T::empty("Y", {n}, T::float32);
    T::kernel({n}, 1, [&](const T::Value& i) { y(i) = x(i) * gain; });
  });
  const tilewright::Kernel scale = tilewright::compile(program, arguments[1]);

  const int device = std::string_view(arguments[1]) == "cuda" ? 0 : tilewright::host_memory;
  std::array<float, 3> values{1, 2, 3};
  const tilewright::Tensor x(T::float32, {3}, device);
  x.copy_from(values.data());
  scale(tilewright::Stream(), x, 2).front().copy_to(values.data());
  std::printf("%g %g %g\n", values[0], values[1], values[2]);

  try {
    scale(tilewright::TensorView(x.data(), T::float16, {3}, device), 2.5);
  } catch (const tilewright::ArgumentTypeError& error) {
    std::puts(error.what());
  }

  int calls = 0;
  const auto work = [&] {
    ++calls;
    scale(x, 2);
  };
  const tilewright::Timing timing =
      tilewright::measure(work, {.device = device, .warmup_milliseconds = 0, .milliseconds = 0, .flush_bytes = 4096});
  std::printf("%zu of %d calls timed\n", timing.milliseconds.size(), calls);
}
