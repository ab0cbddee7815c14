// c = a + b, for vectors of any length, with one compilation.
#include <tilewright/language.h>

#include "example.h"

namespace T = tilewright::tile;

tilewright::Program vector_add(int tile) {
  return T::program("vector_add", [&] {
    auto n = T::dynamic("n");
    auto a = T::tensor("a", n, T::float32);
    auto b = T::tensor("b", n, T::float32);
    auto c = T::empty("c", n, T::float32);
    T::kernel(T::ceildiv(n, tile), 256, [&](T::Value block) {
      T::parallel(tile, [&](T::Value lane) {
        T::Value i = block * tile + lane;
        c(i) = a(i) + b(i);  // past the end, loads give zero and stores are dropped
      });
    });
  });
}

int main(int count, char** arguments) try {
  const Example example(count, arguments);
  const tilewright::Kernel add = example.compile(vector_add(1024));

  constexpr int n = 10'000;
  const auto a = random_numbers<float>(n);
  const auto b = random_numbers<float>(n);
  const tilewright::Tensor c = add(example.upload(a, {n}), example.upload(b, {n})).front();

  std::vector<float> expected(n);
  for (int i = 0; i < n; ++i) expected[i] = a[i] + b[i];
  return Example::check<float>(c, expected, 0);
} catch (const tilewright::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
