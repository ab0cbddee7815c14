#include "gpu/products.h"
#include "gpu/tiles.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// The left operand, M x K, or the right one seen as N x K.
struct Operand {
  const Region& region;
  bool k_major;

  DType type() const { return region.buffer()->type; }
  Element at(const Expr& outer, const Expr& k) const { return matrix_element(region, outer, k, !k_major); }
};

class ProductLowering {
 public:
  ProductLowering(const Gemm& gemm, const Location& where, const Lowering& lowering, const analysis::Facts& here,
                  FunctionRef<Buffer(const Storage&)> registers)
      : gemm_(gemm),
        where_(where),
        lowering_(lowering),
        here_(here),
        threads_(lowering.threads(here)),
        warps_(lowering.accumulators.at(gemm.c.storage())),
        a_{gemm.a, !gemm.transpose_a},
        b_{gemm.b, gemm.transpose_b},
        sums_(registers(gemm.c.storage())),
        held_a_(is_fragment(gemm.a.corner) ? registers(gemm.a.storage()) : nullptr),
        step_(product_step(a_.type())),
        steps_(gemm.k() / step_),
        band_(gemm.n() / warps_.columns),
        row_tiles_(gemm.m() / 16 / warps_.rows) {}

  Block with_wgmma(int width) const {
    const int groups = warps_.rows / 4;
    const Expr group = (lowering_.warpgroup - threads_.first / warpgroup_size) % (groups * warps_.columns);
    const auto one = [&](const Expr& k, const Expr& m, const Expr& n) {
      const MatrixOperand a =
          held_a_ ? MatrixOperand{held_operand(m, k)} : described(a_, (m * groups + group % groups) * 64, k);
      const MatrixOperand b = described(b_, group / groups * band_ + n * width, k);
      return Block{stmt(Wgmma{a, b, {sums_, {(m * band_ + n * width) / 2}}, width, !gemm_.clear || 0 < k}, where_)};
    };
    Fence fence{Fence::Kind::Wgmma, {sums_}};
    if (held_a_) fence.registers.push_back(held_a_);
    Block result = {stmt(fence, where_)};
    append(result, unrolled("k", steps_, where_, [&](const Expr& k) {
             return unrolled("m", row_tiles_, where_, [&](const Expr& m) {
               return unrolled("n", band_ / width, where_, [&](const Expr& n) { return one(k, m, n); });
             });
           }));
    result.push_back(stmt(Commit{Queue::Wgmma}, where_));
    return result;
  }

  Block with_mma() const {
    const auto clear = [&](const Expr& slot) {
      return Block{stmt(Store{{sums_, {slot}}, integer(0, sums_->type)}, where_)};
    };
    Block result = when(gemm_.clear, unrolled("i", known(sums_->shape[0]), where_, clear), where_);
    append(result, unrolled("k", steps_, where_, [&](const Expr& k) { return mma_step(k); }));
    return result;
  }

 private:
  // The elements in one register.
  int64_t run() const { return step_ / 8; }
  Expr lane() const { return lowering_.thread() % warp_size; }

  Element held_operand(const Expr& m, const Expr& k) const { return {held_a_, {(m * steps_ + k) * 4 * run()}}; }

  MatrixOperand described(const Operand& operand, const Expr& outer, const Expr& k) const {
    const layout::Swizzle& swizzle = lowering_.swizzles.at(operand.region.storage());
    const int leading = operand.k_major ? 16 : static_cast<int>(swizzle.panel_bytes());
    return {operand.at(outer, k * step_), leading, 8 * swizzle.bytes, swizzle.bytes, !operand.k_major};
  }

  // Loads `count` registers, each a block of 8 rows by 16 bytes of K. `block` gives the corner of each.
  Block load_blocks(const Operand& operand, const Element& to, int count,
                    FunctionRef<std::pair<Expr, Expr>(const Expr&)> block) const {
    const Buffer& tile = operand.region.buffer();
    const int64_t chunk = 4 * run();
    const bool aligned =
        known(tile->shape.back()) % chunk == 0 && alignment_of(operand.region.corner, chunk, here_) == chunk;
    if (aligned && (operand.k_major || bits(operand.type()) == 16)) {
      const auto [outer, k] = block(lane() / 8 % count);
      const Element row = operand.k_major ? operand.at(outer + lane() % 8, k) : operand.at(outer, k + lane() % 8);
      return {stmt(MoveMatrix{to, row, count, !operand.k_major}, where_)};
    }
    return unrolled("i", count * run(), where_, [&](const Expr& i) {
      const auto [outer, k] = block(i / run());
      const Expr value = load(operand.at(outer + lane() / 4, k + lane() % 4 * run() + i % run()));
      return Block{stmt(Store{{to.buffer, {to.indices[0] + i}}, value}, where_)};
    });
  }

  Block mma_step(const Expr& k) const {
    const Expr warp = lowering_.rank_in(threads_) / warp_size;
    const int64_t column_tiles = band_ / 8;
    const int together = column_tiles % 2 == 0 ? 2 : 1;
    Block result;

    const Buffer b = allocate(result, "b", Memory::Local, b_.type(), {column_tiles * 2 * run()}, where_);
    append(result, unrolled("n", column_tiles / together, where_, [&](const Expr& n) {
             const Expr first = warp / warps_.rows % warps_.columns * band_ + n * together * 8;
             const auto block = [&](const Expr& i) {
               return std::pair(first + i / 2 * 8, k * step_ + i % 2 * (step_ / 2));
             };
             return load_blocks(b_, {b, {n * together * 2 * run()}}, 2 * together, block);
           }));

    round_for_tensor_cores({b, {0}}, b, result);

    append(result, unrolled("m", row_tiles_, where_, [&](const Expr& m) {
             Block body;
             const Element a = left_operand(warp, m, k, body);
             append(body, unrolled("n", column_tiles, where_, [&](const Expr& n) {
                      return Block{stmt(Mma{a, {b, {n * 2 * run()}}, {sums_, {(m * column_tiles + n) * 4}}}, where_)};
                    }));
             return body;
           }));
    return result;
  }

  Element left_operand(const Expr& warp, const Expr& m, const Expr& k, Block& out) const {
    if (held_a_ && a_.type() != DType::Float32) return held_operand(m, k);
    const Element a{allocate(out, "a", Memory::Local, a_.type(), {4 * run()}, where_), {0}};
    const Expr first = (m * warps_.rows + warp % warps_.rows) * 16;
    const auto block = [&](const Expr& i) { return std::pair(first + i % 2 * 8, k * step_ + i / 2 * (step_ / 2)); };
    if (!held_a_) append(out, load_blocks(a_, a, 4, block));
    round_for_tensor_cores(held_a_ ? held_operand(m, k) : a, a.buffer, out);
    return a;
  }

  // They ignore the low 13 bits of a float32, so adding half of what those can hold makes them round.
  void round_for_tensor_cores(const Element& from, const Buffer& to, Block& out) const {
    if (to->type != DType::Float32) return;
    append(out, unrolled("i", known(to->shape[0]), where_, [&](const Expr& i) {
             const Expr value = load({from.buffer, {from.indices[0] + i}});
             const Expr sign_and_exponent =
                 make(Op::BitAnd, {bitcast(value, DType::UInt32), integer(0xFF800000, DType::UInt32)});
             const Expr nudged =
                 make(Op::Fma, {bitcast(sign_and_exponent, DType::Float32), real(0x1p-11, DType::Float32), value});
             return Block{stmt(Store{{to, {i}}, nudged}, where_)};
           }));
  }

  const Gemm& gemm_;
  const Location& where_;
  const Lowering& lowering_;
  const analysis::Facts& here_;
  Threads threads_;
  WarpGrid warps_;
  Operand a_;
  Operand b_;
  Buffer sums_;
  Buffer held_a_;
  int64_t step_;
  int64_t steps_;
  int64_t band_;       // the columns of one warp
  int64_t row_tiles_;  // and its tiles of 16 rows
};

}  // namespace

Block lower_product(const Gemm& gemm, const Location& where, Lowering& lowering, const analysis::Facts& here,
                    FunctionRef<Buffer(const Storage&)> registers) {
  const ProductLowering product(gemm, where, lowering, here, registers);
  const int width = wgmma_width(gemm, lowering, here);
  const WarpGrid warps = lowering.accumulators.at(gemm.c.storage());
  const std::string shape = width > 0 ? concat("wgmma m64n", width) : "mma.sync m16n8";
  lowering.remark(Remark::Kind::Choice, where,
                  concat(shape, 'k', product_step(gemm.a.buffer()->type), " on ", warps.rows, " x ", warps.columns,
                         " warps, with A in ", is_fragment(gemm.a.corner) ? "registers" : "shared memory"));
  if (lowering.carried.contains(gemm.a.storage())) {
    lowering.remark(
        Remark::Kind::Missed, where,
        "no wgmma: it cannot keep A in registers from round to round, and shared memory has no room for it");
  } else if (width == 0 && lowering.chip.is_hopper() && lowering.function->options.allow_wgmma) {
    lowering.remark(
        Remark::Kind::Missed, where,
        "no wgmma: it needs M and the threads to be multiples of 64 and 128, aligned operands, and unless they "
        "are 16 bits wide, transpose_B=True and A untransposed; float32 ones must come straight from the producer");
  }
  return width > 0 ? product.with_wgmma(width) : product.with_mma();
}

}  // namespace tilewright::gpu
