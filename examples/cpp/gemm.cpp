// C = A * B in float16. Each block computes one tile of C, while the next tiles of A and B load.
#include <tilewright/language.h>

#include "example.h"

namespace T = tilewright::tile;

tilewright::Program gemm(int m, int n, int k, int block_m = 128, int block_n = 128, int block_k = 64, int stages = 3) {
  return T::program("gemm", [&] {
    auto A = T::tensor("A", {m, k}, T::float16);
    auto B = T::tensor("B", {k, n}, T::float16);
    auto C = T::empty("C", {m, n}, T::float16);
    T::kernel({T::ceildiv(n, block_n), T::ceildiv(m, block_m)}, 128, [&](T::Value column, T::Value row) {
      auto a = T::alloc_shared("a", {block_m, block_k}, T::float16);
      auto b = T::alloc_shared("b", {block_k, block_n}, T::float16);
      auto total = T::alloc_fragment("total", {block_m, block_n}, T::float32);

      T::clear(total);
      T::pipelined(T::ceildiv(k, block_k), stages, [&](T::Value step) {
        T::copy(A(row * block_m, step * block_k), a);
        T::copy(B(step * block_k, column * block_n), b);
        T::gemm(a, b, total);
      });
      T::copy(total, C(row * block_m, column * block_n));
    });
  });
}

int main(int count, char** arguments) try {
  constexpr int m = 200;
  constexpr int n = 136;
  constexpr int k = 264;
  const Example example(count, arguments);
  const tilewright::Kernel multiply = example.compile(gemm(m, n, k));

  const auto a = random_numbers<half>(m * k);
  const auto b = random_numbers<half>(k * n);
  const tilewright::Tensor c = multiply(example.upload(a, {m, k}), example.upload(b, {k, n})).front();

  std::vector<float> expected(m * n);
  for (int i = 0; i < m; ++i) {
    for (int step = 0; step < k; ++step) {
      for (int j = 0; j < n; ++j) expected[i * n + j] += float(a[i * k + step]) * float(b[step * n + j]);
    }
  }
  return Example::check<half>(c, expected, 1e-3F);
} catch (const tilewright::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
