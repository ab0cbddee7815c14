#include <algorithm>
#include <numeric>

#include "analysis/simplify.h"
#include "gpu/layouts.h"
#include "gpu/products.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;
using layout::Fragment;

namespace {

// The layout of a matrix, given to the last two axes of a region.
Fragment for_region(const Fragment& matrix, const Region& region, bool transposed) {
  std::vector<int> axes(region.extents.size(), -1);
  axes.end()[-2] = transposed ? 1 : 0;
  axes.end()[-1] = transposed ? 0 : 1;
  return matrix.with_axes(axes, region.extents);
}

DType sum_type(DType operand) { return is_float(operand) ? DType::Float32 : DType::Int32; }

// Why no tensor core can run the product, or nothing if one can.
std::string tensor_core_obstacle(const Gemm& gemm, Threads threads, Chip chip) {
  const DType type = gemm.a.buffer()->type;
  const DType sums = gemm.c.buffer()->type;
  const bool float8 = type == DType::Float8E4M3 || type == DType::Float8E5M2;
  const bool supported = type == DType::Float16 || type == DType::BFloat16 || type == DType::Float32 ||
                         type == DType::Int8 || type == DType::UInt8 || (float8 && chip.has_float8());
  if (!supported || is_float(type) != is_float(sums) || bits(sums) > 32) {
    return concat(chip.name(), " has no tensor-core product of ", type, " into ", sums);
  }
  if (threads.count % warp_size != 0) return "the threads are not whole warps";
  if (gemm.m() % 16 != 0 || gemm.n() % 8 != 0 || gemm.k() % product_step(type) != 0) {
    return concat("tensor cores need M, N and K to be multiples of 16, 8 and ", product_step(type));
  }
  constexpr int64_t most_sums = 512;
  return gemm.m() * gemm.n() > most_sums * threads.count ? "the accumulator is far larger than the registers" : "";
}

class Selector {
 public:
  Selector(const Block& body, Lowering& lowering) : lowering_(lowering), exposed_(analysis::exposed_in(body)) {
    // Rows that stay within a warp can be reduced, and multiplied again, with no trip through shared memory.
    whole_rows_ = contains(
        body, [](const Stmt& s) { return s->is<Reduce>() || (s->is<Gemm>() && is_fragment(s->as<Gemm>()->a.corner)); });
  }

  Block select(Gemm gemm, const Location& where, const Facts& here) {
    const Threads threads = lowering_.threads(here);
    if (const std::string obstacle = tensor_core_obstacle(gemm, threads, lowering_.chip); !obstacle.empty()) {
      lowering_.remark(Remark::Kind::Missed, where, "plain multiply-adds: " + obstacle);
      return multiply_add(gemm, threads, where);
    }

    Block result;
    Block after;
    const auto replace = [&](Region& operand, Memory memory, DType type, bool copy_in) {
      const Region copy =
          whole(allocate(result, operand.buffer()->name + "_operand", memory, type, operand.extents, where));
      lowering_.overflow.insert(copy.storage());
      if (copy_in) result.push_back(copy_tile(operand, copy, where));
      operand = copy;
    };
    const DType type = gemm.a.buffer()->type;
    const auto known_grid = lowering_.accumulators.find(gemm.c.storage());
    const bool reuse = known_grid != lowering_.accumulators.end() && is_whole(gemm.c) &&
                       lowering_.fragments.at(gemm.c.storage()).threads == threads;
    const WarpGrid warps = reuse ? known_grid->second : choose_grid(gemm, threads);

    const Fragment sums = for_region(accumulator_layout(gemm.m(), gemm.n(), warps, threads.count), gemm.c, false);
    const bool reads_its_result = gemm.c.storage() == gemm.a.storage();
    if (gemm.c.buffer()->type != sum_type(type) || reads_its_result || !pin(gemm.c, {sums, threads})) {
      const Region target = gemm.c;
      replace(gemm.c, Memory::Fragment, sum_type(type), !is_constant(gemm.clear, 1));
      after.push_back(copy_tile(gemm.c, target, where));
      pin(gemm.c, {sums, threads});
    }
    lowering_.accumulators.emplace(gemm.c.storage(), warps);

    if (is_fragment(gemm.a.corner)) {
      const Fragment matrix = left_operand_layout(gemm.m(), gemm.k(), type, warps, threads.count);
      if (!pin(gemm.a, {for_region(matrix, gemm.a, gemm.transpose_a), threads}))
        replace(gemm.a, Memory::Shared, type, true);
    }
    if (is_fragment(gemm.b.corner)) replace(gemm.b, Memory::Shared, gemm.b.buffer()->type, true);
    if (is_shared(gemm.a.corner)) swizzle(gemm.a, gemm.transpose_a ? 64 : 0, here);
    swizzle(gemm.b, gemm.transpose_b || !has_warpgroups(gemm, threads, lowering_) ? 0 : gemm.n() / warps.columns, here);

    result.push_back(stmt(gemm, where));
    append(result, after);
    return result;
  }

 private:
  WarpGrid choose_grid(const Gemm& gemm, Threads threads) const {
    const auto share = [](int64_t workers, int64_t pieces) { return static_cast<int>(std::gcd(workers, pieces)); };
    const int warps = threads.count / warp_size;
    if (has_warpgroups(gemm, threads, lowering_)) {
      const int rows = 4 * share(warps / 4, gemm.m() / 64);
      return {rows, share(warps / rows, gemm.n() / 8)};
    }
    // Fewest sums for each warp, and then fewest operands.
    const auto cost = [&](WarpGrid grid) {
      return std::pair(-grid.rows * grid.columns,
                       whole_rows_ ? -grid.rows : gemm.m() / grid.rows + gemm.n() / grid.columns);
    };
    WarpGrid best{1, 1};
    for (int rows = warps; rows >= 1; --rows) {
      if (warps % rows != 0 || gemm.m() / 16 % rows != 0) continue;
      const WarpGrid grid{rows, share(warps / rows, gemm.n() / 8)};
      if (cost(grid) < cost(best)) best = grid;
    }
    return best;
  }

  bool pin(const Region& region, const FragmentHome& home) {
    const auto annotated = [&](const auto& entry) { return entry.first->storage == region.storage(); };
    const auto& placements = lowering_.source->placements;
    if (!is_fragment(region.corner) || !is_whole(region) ||
        std::any_of(placements.begin(), placements.end(), annotated))
      return false;
    return lowering_.fragments.emplace(region.storage(), home).first->second == home;
  }

  // `band`, unless 0, is the number of columns that one warpgroup takes, which must be whole panels.
  void swizzle(const Region& operand, int64_t band, const Facts& here) {
    const std::optional<layout::Swizzle> widest = widest_swizzle(operand.buffer());
    if (!widest || exposed_.contains(operand.storage())) return;
    layout::Swizzle& chosen = lowering_.swizzles.emplace(operand.storage(), *widest).first->second;
    if (band == 0) return;
    const int64_t columns = std::gcd(band, here.divisor(operand.corner.indices.back()));
    const int64_t bytes = std::gcd<int64_t>(columns * bits(operand.buffer()->type) / 8, chosen.bytes);
    if (bytes >= 32) chosen.bytes = static_cast<int>(bytes);
  }

  static Block multiply_add(const Gemm& gemm, Threads threads, const Location& where) {
    const DType type = gemm.c.buffer()->type;
    // Unsigned sums wrap.
    const DType wide = is_integer(type)  ? (bits(type) == 64 ? DType::UInt64 : DType::UInt32)
                       : bits(type) < 32 ? sum_type(type)
                                         : type;
    Block result;
    Region operands[] = {gemm.a, gemm.b};
    for (Region& operand : operands) {
      if (is_shared(operand.corner) && operand.storage() != gemm.c.storage()) continue;
      const Buffer& held = operand.buffer();
      const Region copy =
          whole(allocate(result, held->name + "_operand", Memory::Shared, held->type, operand.extents, where));
      result.push_back(copy_tile(operand, copy, where));
      operand = copy;
    }
    const bool is_small = gemm.m() * gemm.n() * gemm.k() / threads.count <= 1024;
    const Var i = variable("i");
    const Var j = variable("j");
    const Var k = variable("k");
    const Element c = matrix_element(gemm.c, i, j, false);
    Block body;
    const Element sum{allocate(body, "sum", Memory::Local, wide, {1}, where), {0}};
    const Expr term = cast(load(matrix_element(operands[0], i, k, gemm.transpose_a)), wide) *
                      cast(load(matrix_element(operands[1], k, j, gemm.transpose_b)), wide);
    body.push_back(stmt(Store{sum, ir::select(gemm.clear, integer(0, wide), cast(load(c), wide))}, where));
    append(body, repeat(k, gemm.k(), is_small ? LoopKind::Serial : LoopKind::Rolled,
                        {stmt(Store{sum, load(sum) + term}, where)}, where));
    body.push_back(stmt(Store{c, cast(load(sum), type)}, where));
    result.push_back(stmt(Parallel{{i, j}, {gemm.m(), gemm.n()}, body}, where));
    return result;
  }

  Lowering& lowering_;
  analysis::StorageSet exposed_;
  bool whole_rows_;
};

}  // namespace

Block select_products(const Block& body, Lowering& lowering) {
  Selector selector(body, lowering);
  return analysis::rewrite_with_facts(body, lowering.facts, [&](const Stmt& statement, const Facts& here) {
    const auto* gemm = statement->as<Gemm>();
    if (!gemm) return Block{statement};
    // The flag is read once, before the product writes anything.
    Gemm plain = *gemm;
    Block result;
    if (gemm->clear->reads) {
      plain.clear = variable("clear", DType::Bool);
      result.push_back(stmt(Let{plain.clear, gemm->clear}, statement->where));
    }
    append(result, selector.select(plain, statement->where, here));
    return result;
  });
}

}  // namespace tilewright::gpu
