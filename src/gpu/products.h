// What tensor cores need of a product's operands.
//
// Both mma.sync and wgmma give a warp 16 rows at a time, with lane l in row l / 4 and four lanes side by side, so one
// family of layouts serves both. For 16-bit operands, an accumulator's layout is also the next product's left
// operand's.
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

// Every instruction is this deep.
constexpr int product_step_bytes = 32;
inline int64_t product_step(DType operand) { return product_step_bytes * 8 / bits(operand); }

// Along the last two axes of a region.
ir::Element matrix_element(const ir::Region& matrix, const ir::Expr& row, const ir::Expr& column, bool transposed);

// Of m x n elements.
layout::Fragment accumulator_layout(int64_t m, int64_t n, WarpGrid warps, int threads);
// Of m x k elements in registers.
layout::Fragment left_operand_layout(int64_t m, int64_t k, DType type, WarpGrid warps, int threads);
// Whether each thread's slots go in eights that stmatrix can store.
bool is_accumulator_like(const layout::Fragment& layout);

// The swizzle with the widest panels that suits the last two axes of a shared buffer.
std::optional<layout::Swizzle> widest_swizzle(const ir::Buffer& tile);

// ptxas refuses a wgmma unless threads start with this many registers, even if they are given more later.
inline int registers_for_wgmma(int width) { return width / 2 + 32; }

// Whether the chip, the threads and the shape allow wgmma.
bool has_warpgroups(const ir::Gemm& gemm, Threads threads, const Lowering& lowering);
// The N of each wgmma for this product, or 0 if it takes mma.sync.
int wgmma_width(const ir::Gemm& gemm, const Lowering& lowering, const analysis::Facts& here);

// One thread's part in a product that select_products left. `registers` gives a fragment's array.
ir::Block lower_product(const ir::Gemm& gemm, const Location& where, Lowering& lowering, const analysis::Facts& here,
                        FunctionRef<ir::Buffer(const ir::Storage&)> registers);

}  // namespace tilewright::gpu
