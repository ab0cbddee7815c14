#include <algorithm>

#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// Makes the first statement from `from` on that touches the fragment clear it when `first` holds, if it is a product.
bool clear_in_product(Block& block, size_t from, const Storage& sums, const Expr& first, const Facts& facts) {
  for (size_t i = from; i < block.size(); ++i) {
    const Stmt statement = block[i];
    if (analysis::jumps_out({statement})) return false;
    if (!analysis::effects_of(statement).touches(sums)) continue;
    if (const auto* gemm = statement->as<Gemm>(); gemm && gemm->c.storage() == sums) {
      Gemm clearing = *gemm;
      clearing.clear = gemm->clear || first;
      block[i] = stmt(clearing, statement->where);
      return true;
    }
    const auto* given = statement->as<For>();
    if (!given || !facts.proves(given->begin < given->end)) return false;
    For loop = *given;
    if (!clear_in_product(loop.body, 0, sums, first && eq(loop.var, loop.begin), facts)) return false;
    block[i] = stmt(loop, statement->where);
    return true;
  }
  return false;
}

Block fold(Block block, Facts facts, const Lowering& lowering) {
  Block result;
  for (size_t i = 0; i < block.size(); ++i) {
    const Stmt statement = block[i];
    const Store* fill = overwrite_in(statement);
    const bool clears = fill && fill->value.is(Op::Constant) && fill->value->value.to_bits() == 0;
    // Only wgmma has the flag: for mma.sync, a test in each iteration would cost more than the fill.
    if (clears && lowering.accumulators.contains(fill->target.storage()) && lowering.chip.is_hopper() &&
        clear_in_product(block, i + 1, fill->target.storage(), boolean(true), facts)) {
      continue;
    }
    result.push_back(map_blocks(
        statement, [&](const Block& inner) { return fold(inner, facts.inside(statement, inner), lowering); }));
    facts.pass(statement);
  }
  return result;
}

}  // namespace

Block fold_clears(const Block& body, Lowering& lowering) { return fold(body, lowering.facts, lowering); }

}  // namespace tilewright::gpu
