// What one call of a tiny kernel costs from C++, beside a bare cuLaunchKernel with as many arguments.
// call_from_cpp.py builds and runs it.
#include <dlfcn.h>
#include <tilewright/kernel.h>
#include <tilewright/language.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <stdexcept>

namespace T = tilewright::tile;

namespace {

constexpr int length = 256;
constexpr const char* empty_kernel = R"(
  .version 7.0
  .target sm_80
  .address_size 64
  .visible .entry empty(.param .u64 a, .param .u64 b, .param .u64 c) { ret; }
)";

template <class... Parameters>
auto driver_function(const char* name) {
  return reinterpret_cast<int (*)(Parameters...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  if (driver_function<Arguments...>(name)(arguments...) != 0) throw std::runtime_error(name);
}

// The batch is too short to fill the GPU's queue, so this is the host's time alone.
template <class Call>
double microseconds(const Call& call) {
  constexpr int calls = 200;
  tilewright::synchronize(0);
  const auto start = std::chrono::steady_clock::now();
  for (int count = 0; count < calls; ++count) call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
}

}  // namespace

int main() try {
  const auto program = T::program("add", [] {
    const auto a = T::tensor("A", {length}, T::float32);
    const auto b = T::tensor("B", {length}, T::float32);
    const auto c = T::tensor("C", {length}, T::float32);
    T::kernel({1}, length,
              [&](const T::Value&) { T::parallel({length}, [&](const T::Value& i) { c(i) = a(i) + b(i); }); });
  });
  const tilewright::Kernel add = tilewright::compile(program, "cuda");
  const tilewright::Tensor a(T::float32, {length}, 0);
  const tilewright::Tensor b(T::float32, {length}, 0);
  const tilewright::Tensor c(T::float32, {length}, 0);

  void* context = nullptr;
  void* module = nullptr;
  void* function = nullptr;
  call_driver("cuDevicePrimaryCtxRetain", &context, 0);
  call_driver("cuCtxPushCurrent_v2", context);
  call_driver("cuModuleLoadData", &module, empty_kernel);
  call_driver("cuModuleGetFunction", &function, module, "empty");
  const auto launch =
      driver_function<void*, int, int, int, int, int, int, int, void*, void**, void**>("cuLaunchKernel");
  void* address = a.data();
  std::array<void*, 3> arguments{&address, &address, &address};

  std::array<double, 101> bare;
  std::array<double, bare.size()> ours;
  for (size_t round = 0; round < bare.size(); ++round) {
    bare[round] = microseconds([&] { launch(function, 1, 1, 1, length, 1, 1, 0, nullptr, arguments.data(), nullptr); });
    ours[round] = microseconds([&] { add(a, b, c); });
  }
  std::sort(bare.begin(), bare.end());
  std::sort(ours.begin(), ours.end());
  const size_t middle = bare.size() / 2;
  std::printf("cuLaunchKernel %.2f us, tilewright %.2f us: %.2f times (medians of %zu alternating rounds)\n",
              bare[middle], ours[middle], ours[middle] / bare[middle], bare.size());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
