#include "ops/products.h"

#include <algorithm>
#include <bit>

#include "tilewright/language.h"

namespace tilewright::ops {
namespace {

namespace T = tile;
using Result = ProductForm::Result;
using T::Buffer;
using T::Value;

// No larger than the matrix needs.
int64_t tile_extent(int64_t extent, int64_t most) {
  return std::clamp<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent)), 64, most);
}

// c = a * b, plus `bias` or c's old value if the form says so.
void multiply(const ProductForm& form, const Buffer& a, const Buffer& b, const Buffer& c, const Buffer& bias) {
  const bool transpose_a = form.result == Result::Weight;
  const bool transpose_b = form.result == Result::Logits;
  const int64_t height = 128;
  const int64_t width = tile_extent(transpose_b ? form.classes : form.features, 256);
  const int64_t depth = form.target == driver::Target::Kind::Cpu ? 128 : 1024 / bits(form.type);

  T::kernel({T::ceildiv(c.shape(1), width), T::ceildiv(c.shape(0), height)}, 256, [&](Value bx, Value by) {
    T::use_swizzle(8);
    const Value row("row", by * height);
    const Value column("column", bx * width);
    const Buffer a_tile =
        T::alloc_shared("a_tile", {transpose_a ? depth : height, transpose_a ? height : depth}, form.type);
    const Buffer b_tile =
        T::alloc_shared("b_tile", {transpose_b ? width : depth, transpose_b ? depth : width}, form.type);
    const Buffer sums = T::alloc_fragment("sums", {height, width}, T::float32);
    if (!form.adds) {
      T::clear(sums);
    } else if (form.result == Result::Logits) {
      T::parallel({height, width}, [&](Value i, Value j) { sums(i, j) = bias(column + j); });
    } else {
      T::copy(c(row, column), sums);
    }
    T::pipelined(T::ceildiv(a.shape(transpose_a ? 0 : 1), depth), 4, [&](Value k) {
      T::copy(transpose_a ? a(k * depth, row) : a(row, k * depth), a_tile);
      T::copy(transpose_b ? b(column, k * depth) : b(k * depth, column), b_tile);
      T::gemm(a_tile, b_tile, sums, {.transpose_a = transpose_a, .transpose_b = transpose_b});
    });
    T::copy(sums, c(row, column));
  });
}

void add_columns(const ProductForm& form, const Buffer& matrix, const Buffer& totals) {
  constexpr int64_t height = 64;
  constexpr int64_t width = 128;
  T::kernel(T::ceildiv(form.classes, width), 256, [&](Value block) {
    const Buffer sums = T::alloc_fragment("sums", {height, width}, T::float32);
    T::clear(sums);
    T::serial({0, matrix.shape(0), height}, [&](Value row) {
      T::parallel({height, width}, [&](Value i, Value j) { sums(i, j) += matrix(row + i, block * width + j); });
    });
    const Buffer total = T::alloc_fragment("total", width, T::float32);
    if (form.adds) T::copy(totals(block * width), total);
    T::reduce_sum(sums, total, {.axis = 0, .clear = !form.adds});
    T::copy(total, totals(block * width));
  });
}

}  // namespace

Program make_program(const ProductForm& form) {
  return T::program("linear", [&] {
    const Value rows = T::dynamic("rows");
    const Buffer input = T::tensor("input", {rows, form.features}, form.type);
    const Buffer weight = T::tensor("weight", {form.classes, form.features}, form.type);
    const Buffer logits = T::tensor("logits", {rows, form.classes}, form.type, {form.logits_stride, 1});
    const Buffer bias = T::tensor("bias", form.classes, form.result == Result::Bias ? T::float32 : form.type);
    switch (form.result) {
      case Result::Logits: return multiply(form, input, weight, logits, bias);
      case Result::Input: return multiply(form, logits, weight, input, bias);
      case Result::Weight: return multiply(form, logits, input, weight, bias);
      case Result::Bias: return add_columns(form, logits, bias);
    }
  });
}

}  // namespace tilewright::ops
