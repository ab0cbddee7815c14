#include "gpu/products.h"

#include <algorithm>
#include <numeric>

#include "gpu/tiles.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;
using layout::Fragment;

namespace {

// A lane holds `run` neighbouring columns.
Fragment warp_tile_layout(int64_t rows, int64_t columns, int run, WarpGrid warps, int threads) {
  const int64_t band = columns / warps.columns;
  return {{rows, columns},
          {{4, 1, run},
           {8, 0, 1},
           {warps.rows, 0, 16},
           {warps.columns, 1, band},
           {threads / warp_size / warps.rows / warps.columns}},
          {{run, 1, 1}, {2, 0, 8}, {band / (4 * run), 1, 4 * run}, {rows / 16 / warps.rows, 0, 16 * warps.rows}}};
}

// Whether a descriptor can name each piece of the operand that an instruction takes. For one whose rows run along M or
// N, that is `band` columns.
bool is_describable(const Region& operand, bool k_major, int64_t band, const Lowering& lowering, const Facts& here) {
  const auto found = lowering.swizzles.find(operand.storage());
  const std::optional<layout::Swizzle> own = widest_swizzle(operand.buffer());
  if (found == lowering.swizzles.end() || !own || own->rows != found->second.rows ||
      own->row_bytes != found->second.row_bytes)
    return false;
  const int64_t unit = (k_major ? product_step_bytes : found->second.bytes) * 8 / bits(operand.buffer()->type);
  const Exprs& corner = operand.corner.indices;
  return here.divides(8, corner.end()[-2]) && here.divides(unit, corner.back()) && (k_major || band % unit == 0);
}

}  // namespace

Element matrix_element(const Region& matrix, const Expr& row, const Expr& column, bool transposed) {
  Element element = matrix.corner;
  element.indices.end()[-2] = element.indices.end()[-2] + (transposed ? column : row);
  element.indices.end()[-1] = element.indices.end()[-1] + (transposed ? row : column);
  return element;
}

Fragment accumulator_layout(int64_t m, int64_t n, WarpGrid warps, int threads) {
  return warp_tile_layout(m, n, 2, warps, threads);
}

Fragment left_operand_layout(int64_t m, int64_t k, DType type, WarpGrid warps, int threads) {
  return warp_tile_layout(m, k, 32 / bits(type), {warps.rows, 1}, threads);
}

bool is_accumulator_like(const Fragment& layout) {
  const layout::Digits& thread = layout.thread_digits();
  const layout::Digits& slot = layout.slot_digits();
  if (thread.size() < 2 || slot.size() < 3) return false;
  const int column = thread[0].axis;
  const int row = thread[1].axis;
  return thread[0] == layout::Digit{4, column, 2} && thread[1] == layout::Digit{8, row, 1} &&
         slot[0] == layout::Digit{2, column, 1} && slot[1] == layout::Digit{2, row, 8} && slot[2].axis == column &&
         slot[2].step == 8 && slot[2].radix % 2 == 0;
}

std::optional<layout::Swizzle> widest_swizzle(const Buffer& tile) {
  if (tile->rank() < 2 || bits(tile->type) < 8) return std::nullopt;
  const int64_t rows = known(tile->shape.end()[-2]);
  const int64_t row_bytes = known(tile->shape.back()) * bits(tile->type) / 8;
  if (rows % 8 != 0 || row_bytes % 32 != 0 || bytes_of(tile->storage) % (rows * row_bytes) != 0) return std::nullopt;
  return layout::Swizzle{rows, row_bytes, static_cast<int>(std::gcd<int64_t>(row_bytes, 128))};
}

bool has_warpgroups(const Gemm& gemm, Threads threads, const Lowering& lowering) {
  const bool k_major = !gemm.transpose_a && gemm.transpose_b;
  return lowering.chip.is_hopper() && lowering.function->options.allow_wgmma && threads.first % warpgroup_size == 0 &&
         threads.count % warpgroup_size == 0 && gemm.m() % 64 == 0 && (k_major || bits(gemm.a.buffer()->type) == 16);
}

int wgmma_width(const Gemm& gemm, const Lowering& lowering, const Facts& here) {
  const WarpGrid warps = lowering.accumulators.at(gemm.c.storage());
  if (!has_warpgroups(gemm, lowering.threads(here), lowering) || warps.rows % 4 != 0) return 0;
  if (lowering.carried.contains(gemm.a.storage())) return 0;
  if (is_shared(gemm.a.corner) && !is_describable(gemm.a, !gemm.transpose_a, 64, lowering, here)) return 0;
  // wgmma would cut float32 operands down to TF32 where they should be rounded.
  const bool rounded = lowering.rounded.contains(gemm.a.storage()) && lowering.rounded.contains(gemm.b.storage());
  if (gemm.a.buffer()->type == DType::Float32 && !rounded) return 0;
  const int64_t band = gemm.n() / warps.columns;
  const int unit = is_float(gemm.a.buffer()->type) ? 8 : 16;
  const int threads = lowering.source->thread_count() + (lowering.producer.empty() ? 0 : warpgroup_size);
  const int registers =
      registers_per_processor / threads / std::max(lowering.source->min_blocks_per_processor, 1) / 8 * 8;
  for (int width = 256; width > 0; width -= unit) {
    if (registers_for_wgmma(width) > registers) continue;
    if (band % width == 0 && is_describable(gemm.b, gemm.transpose_b, width, lowering, here)) return width;
  }
  return 0;
}

}  // namespace tilewright::gpu
