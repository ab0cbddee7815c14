#include <algorithm>

#include "analysis/simplify.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// A comparison that has one outcome for all elements while the loop's variable is below `until`.
struct Mask {
  Expr condition;
  bool outcome;
  Expr until;
};

std::optional<Mask> as_mask(const Expr& condition, const For& loop, const Parallel& tile, const ExprSet& inner,
                            const ExprSet& modest) {
  if ((!condition.is(Op::Lt) && !condition.is(Op::Le)) || condition->reads || condition[0]->type != loop.var->type)
    return std::nullopt;
  const Expr margin = condition[1] - condition[0] - (condition.is(Op::Lt) ? 1 : 0);  // not negative where it holds
  const std::optional<analysis::Affine> form = analysis::affine_in(margin, loop.var);
  if (!form || form->stride == 0) return std::nullopt;

  const bool outcome = form->stride < 0;
  Expr least = outcome ? form->rest : -1 - form->rest;
  bool per_element = false;
  for (size_t i = 0; i < tile.vars.size(); ++i) {
    const std::optional<analysis::Affine> along = analysis::affine_in(least, tile.vars[i]);
    if (!along) return std::nullopt;
    least = along->rest + std::min<int64_t>(along->stride, 0) * (tile.extents[i] - 1);
    per_element |= along->stride != 0;
  }
  // The bound is computed before the loop, outside any branch that guards the mask.
  if (!per_element || uses_any(least, inner) || contains(least, analysis::may_divide_by_zero)) return std::nullopt;
  const bool may_overflow =
      contains(least, [&](const Expr& part) { return part.is(Op::Variable) && !modest.contains(part); });
  if (!may_overflow) return Mask{condition, outcome, cast(least / std::abs(form->stride) + 1, loop.var->type)};
  // A window of INT_MAX, for one, is a way to say that there is none.
  const Expr exact = analysis::Linear::of(least).to_expr(DType::Int64) / std::abs(form->stride) + 1;
  return Mask{condition, outcome, cast(maximum(minimum(exact, loop.end), loop.begin), loop.var->type)};
}

Block split(const Stmt& statement, const Facts& here, Lowering& lowering) {
  const auto* loop = statement->as<For>();
  if (!loop || same(loop->var, lowering.turn) || analysis::jumps_out(loop->body)) return {statement};
  // Only the innermost loop over tiles, so that the code at most doubles.
  const auto rules_out = [](const Stmt& s) {
    if (const auto* allocation = s->as<Allocate>()) return allocation->address.defined();
    return s->is<For, Loop>() && contains({s}, is_tile_operation);
  };
  if (contains(loop->body, rules_out)) return {statement};

  ExprSet inner = declared_in(loop->body);
  inner.insert(lowering.thread());
  ExprSet modest(lowering.function->sizes.begin(), lowering.function->sizes.end());
  modest.insert(lowering.source->block.begin(), lowering.source->block.end());
  ExprMap<Expr> outcomes;
  Expr until = loop->end;
  walk(loop->body, [&](const Stmt& tile) {
    if (!tile->is<Parallel>() || tile->as<Parallel>()->asynchronous) return;
    walk_exprs({tile}, [&](const Expr& expr) {
      const std::optional<Mask> mask = as_mask(expr, *loop, *tile->as<Parallel>(), inner, modest);
      if (!mask || here.proves(mask->until <= loop->begin)) return;
      outcomes[mask->condition] = boolean(mask->outcome);
      until = here.simplify(minimum(until, mask->until));
    });
  });
  if (outcomes.empty()) return {statement};

  Block result;
  const Block body = rewrite(loop->body, [&](const Stmt& s) {
    const bool is_tile = s->is<Allocate>() && s->as<Allocate>()->buffer->memory() != Memory::Local;
    if (is_tile) result.push_back(s);
    return is_tile ? Block{} : Block{s};
  });
  until = here.simplify(maximum(until, loop->begin));
  For plain = *loop;
  plain.end = until;
  plain.body = with_new_names(substitute(body, outcomes));
  For masked = *loop;
  masked.begin = until;
  masked.body = body;
  append(result, {stmt(plain, statement->where), stmt(masked, statement->where)});
  lowering.remark(Remark::Kind::Choice, statement->where, "split in two, so that the first iterations need no mask");
  return result;
}

}  // namespace

Block split_at_masks(const Block& body, Lowering& lowering) {
  const auto change = [&](const Stmt& statement, const Facts& here) { return split(statement, here, lowering); };
  return analysis::simplify(analysis::rewrite_with_facts(body, lowering.facts, change), lowering.facts);
}

}  // namespace tilewright::gpu
