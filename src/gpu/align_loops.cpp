#include <algorithm>

#include "analysis/simplify.h"
#include "gpu/layouts.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// The one element, of one shape of fragment, that the loop writes; or failing any, the first that it reads.
std::optional<Element> anchor_of(const Parallel& loop) {
  std::vector<analysis::Access> accesses = accesses_in(loop.body);
  std::erase_if(accesses, [](const auto& access) { return !is_fragment(access.element); });
  if (accesses.empty() || contains(loop.body, [](const Stmt& s) { return s->is<Accumulate>(); })) return std::nullopt;
  const auto written =
      std::find_if(accesses.begin(), accesses.end(), [](const auto& access) { return access.writes(); });
  const auto rank_below = [](const auto& a, const auto& b) {
    return a.element.buffer->rank() < b.element.buffer->rank();
  };
  const Element& anchor =
      (written != accesses.end() ? written : std::max_element(accesses.begin(), accesses.end(), rank_below))->element;
  for (const analysis::Access& access : accesses) {
    const Element& other = access.element;
    if (written == accesses.end() && covers(loop, other)) return std::nullopt;
    const bool alike = same(other.indices, anchor.indices) && same(other.buffer->shape, anchor.buffer->shape);
    if (!alike && (access.writes() || other.storage() == anchor.storage())) return std::nullopt;
  }
  return anchor;
}

std::optional<Parallel> over_anchor(const Parallel& loop, const Element& anchor, const Location& where) {
  const ExprSet inner = declared_in({stmt(loop, where)});
  const auto is_fixed = [&](const Expr& expr) { return !expr->reads && !uses_any(expr, inner); };

  Parallel result = loop;
  result.vars.clear();
  result.extents = anchor.buffer->shape;
  ExprMap<Expr> values;
  Expr inside = boolean(true);
  for (const Expr& index : anchor.indices) {
    const Var coordinate = result.vars.emplace_back(variable("i"));
    if (is_fixed(index)) {
      inside = inside && eq(coordinate, index);
      continue;
    }
    const auto var = std::find_if(loop.vars.begin(), loop.vars.end(), [&](const Var& v) { return uses(index, v); });
    if (var == loop.vars.end() || values.contains(*var)) return std::nullopt;
    const std::optional<analysis::Affine> form = analysis::affine_in(index, *var);
    if (!form || std::abs(form->stride) != 1 || !is_fixed(form->rest)) return std::nullopt;
    const Expr value = values[*var] = cast((coordinate - form->rest) * form->stride, DType::Int32);
    inside = inside && 0 <= value && value < loop.extents[var - loop.vars.begin()];
  }
  if (values.size() != loop.vars.size()) return std::nullopt;

  const Block body = rewrite_elements(loop.body, [&](const Element& element) {
    const bool alike = is_fragment(element) && same(element.indices, anchor.indices) &&
                       same(element.buffer->shape, anchor.buffer->shape);
    return alike ? Element{element.buffer, result.vars} : element;
  });
  result.body = when(inside, substitute(body, values), where);
  return result;
}

// New variables, for the extents other than 1. A loop with none keeps one, by which it is known.
Parallel renamed(const Parallel& loop) {
  Parallel result = loop;
  result.vars.clear();
  result.extents.clear();
  ExprMap<Expr> values;
  for (size_t i = 0; i < loop.vars.size(); ++i) {
    const bool single = is_constant(loop.extents[i], 1) && !loop.placement;
    values[loop.vars[i]] = single ? Expr(0) : result.vars.emplace_back(variable(loop.vars[i]->name));
    if (!single) result.extents.push_back(loop.extents[i]);
  }
  if (result.vars.empty()) {
    result.vars = {variable("once")};
    result.extents = {1};
  }
  result.body = substitute(loop.body, values);
  return result;
}

// A run-time extent becomes its upper bound if that is small, and otherwise a serial loop over pieces.
Block with_constant_extents(Parallel loop, int threads, const analysis::Facts& facts, const Location& where) {
  std::vector<std::pair<Var, Expr>> pieces;
  int64_t iterations = 1;
  for (const Expr& extent : loop.extents) iterations *= as_integer(extent).value_or(1);
  for (size_t i = loop.vars.size(); i-- > 0;) {
    const Expr extent = loop.extents[i];
    if (extent.is(Op::Constant)) continue;
    const Var& var = loop.vars[i];
    const int64_t piece = std::max<int64_t>(8 * threads / iterations, 1);
    const int64_t most = std::max<int64_t>(facts.range(extent).max, 1);
    const bool small = most <= 8 * piece;
    loop.extents[i] = small ? most : piece;
    loop.body = when(var < extent, loop.body, where);
    iterations *= known(loop.extents[i]);
    if (small) continue;
    pieces.emplace_back(variable(var->name + "_piece"), cast(ceil_divide(extent, piece), DType::Int32));
    loop.body = substitute(loop.body, {{var, pieces.back().first * piece + var}});
  }
  Block result = {stmt(renamed(loop), where)};
  for (const auto& [var, count] : pieces) result = repeat(var, count, LoopKind::Serial, result, where);
  return result;
}

}  // namespace

Block align_loops(const Block& body, const Lowering& lowering) {
  const auto align = [&](const Stmt& statement, const analysis::Facts& here) -> Block {
    const auto* given = statement->as<Parallel>();
    if (!given) return {statement};
    if (here.proves(product(given->extents) <= 0)) return {};
    Parallel loop = renamed(*given);
    if (const std::optional<Element> anchor = anchor_of(loop); anchor && !covers(loop, *anchor) && !loop.placement) {
      Parallel bare = loop;
      if (is_constant(product(loop.extents), 1)) bare.vars.clear();
      loop = over_anchor(bare, *anchor, statement->where).value_or(loop);
    }
    return with_constant_extents(loop, lowering.threads(here).count, here, statement->where);
  };
  return analysis::simplify(analysis::rewrite_with_facts(body, lowering.facts, align), lowering.facts);
}

}  // namespace tilewright::gpu
