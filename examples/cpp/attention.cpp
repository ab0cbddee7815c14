// Causal attention in one pass: each block keeps a running maximum and sum for its queries, so no score is stored.
#include <tilewright/language.h>

#include <numbers>

#include "example.h"

namespace T = tilewright::tile;
using T::Value;

tilewright::Program attention(int size, int tile = 64) {
  const double scale = std::numbers::log2e / std::sqrt(size);
  const auto body = [&] {
    auto heads = T::dynamic("heads");
    auto length = T::dynamic("length");
    auto Q = T::tensor("Q", {heads, length, size}, T::float16);
    auto K = T::tensor("K", {heads, length, size}, T::float16);
    auto V = T::tensor("V", {heads, length, size}, T::float16);
    auto Out = T::empty("Out", {heads, length, size}, T::float16);

    T::kernel({T::ceildiv(length, tile), heads}, 128, [&](Value block, Value head) {
      auto q = T::alloc_shared("q", {tile, size}, T::float16);
      auto k = T::alloc_shared("k", {tile, size}, T::float16);
      auto v = T::alloc_shared("v", {tile, size}, T::float16);
      auto scores = T::alloc_fragment("scores", {tile, tile}, T::float32);
      auto weights = T::alloc_fragment("weights", {tile, tile}, T::float16);
      auto out = T::alloc_fragment("out", {tile, size}, T::float32);
      auto peak = T::alloc_fragment("peak", tile, T::float32);
      auto decay = T::alloc_fragment("decay", tile, T::float32);
      auto sum = T::alloc_fragment("sum", tile, T::float32);

      T::copy(Q(head, block * tile, 0), q);
      T::clear(out);
      T::clear(sum);
      T::fill(peak, -T::infinity(T::float32));
      T::pipelined(block + 1, 2, [&](Value step) {
        T::copy(K(head, step * tile, 0), k);
        T::parallel({tile, tile}, [&](Value i, Value j) {
          scores(i, j) = T::if_then_else(step * tile + j <= block * tile + i, 0, -T::infinity(T::float32));
        });
        T::gemm(q, k, scores, {.transpose_b = true, .policy = T::GemmWarpPolicy::FullRow});

        T::copy(peak, decay);
        T::reduce_max(scores, peak, {.clear = false});
        T::parallel(tile, [&](Value i) {
          decay(i) = T::exp2((decay(i) - peak(i)) * scale);
          sum(i) *= decay(i);
        });
        T::parallel({tile, tile}, [&](Value i, Value j) { scores(i, j) = T::exp2((scores(i, j) - peak(i)) * scale); });
        T::reduce_sum(scores, sum, {.clear = false});

        T::copy(scores, weights);
        T::parallel({tile, size}, [&](Value i, Value j) { out(i, j) *= decay(i); });
        T::copy(V(head, step * tile, 0), v);
        T::gemm(weights, v, out, {.policy = T::GemmWarpPolicy::FullRow});
      });
      T::parallel({tile, size}, [&](Value i, Value j) { out(i, j) /= sum(i); });
      T::copy(out, Out(head, block * tile, 0));
    });
  };
  return T::program("attention", body, {.fast_math = true});
}

int main(int count, char** arguments) try {
  constexpr int heads = 2;
  constexpr int length = 150;
  constexpr int size = 64;
  const Example example(count, arguments);
  const tilewright::Kernel attend = example.compile(attention(size));

  const tilewright::Dimensions shape{heads, length, size};
  const auto q = random_numbers<half>(heads * length * size);
  const auto k = random_numbers<half>(q.size());
  const auto v = random_numbers<half>(q.size());
  const tilewright::Tensor out =
      attend(example.upload(q, shape), example.upload(k, shape), example.upload(v, shape)).front();

  std::vector<float> expected(q.size());
  for (int query = 0; query < heads * length; ++query) {
    float sum = 0;
    for (int key = query / length * length; key <= query; ++key) {
      float score = 0;
      for (int d = 0; d < size; ++d) score += float(q[query * size + d]) * float(k[key * size + d]);
      const float weight = std::exp(score / std::sqrt(float(size)));
      sum += weight;
      for (int d = 0; d < size; ++d) expected[query * size + d] += weight * float(v[key * size + d]);
    }
    for (int d = 0; d < size; ++d) expected[query * size + d] /= sum;
  }
  return Example::check<half>(out, expected, 2e-3F);
} catch (const tilewright::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
