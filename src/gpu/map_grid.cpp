#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/simplify.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// Where some loads depend on x alone and others on y alone, as in a matrix product, the blocks that run together should
// form a patch that loads as little as it can. Returns its width, or 0.
int64_t strip_width(const Lowering& lowering) {
  const ir::Kernel& source = *lowering.source;
  double bytes[2] = {};
  walk(source.body, [&](const Stmt& statement) {
    const Store* fill = overwrite_in(statement);
    if (!fill || !is_shared(fill->target)) return;
    const bool along[2] = {uses(fill->value, source.block[0]), uses(fill->value, source.block[1])};
    if (along[0] != along[1]) bytes[along[1] ? 1 : 0] += static_cast<double>(bytes_of(fill->target.storage()));
  });
  if (bytes[0] == 0 || bytes[1] == 0 || lowering.accumulators.empty()) return source.swizzle_panel;
  constexpr double resident_blocks = 128;
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(resident_blocks * bytes[1] / bytes[0]))));
}

// The axis along which blocks have more and more rounds to go, as in causal attention. The long ones should start
// first.
std::optional<int> lengthening_axis(const Lowering& lowering) {
  const ir::Kernel& source = *lowering.source;
  std::optional<int> found;
  walk(analysis::simplify(source.body, lowering.facts), [&](const Stmt& statement) {
    const auto* loop = statement->as<For>();
    for (int axis = 0; axis < 3 && loop && loop->kind == LoopKind::Pipelined; ++axis) {
      const auto rounds_at = [&](int64_t index) {
        return lowering.facts.simplify(substitute(loop->end - loop->begin, {{source.block[axis], index}}));
      };
      if (uses(loop->end, source.block[axis]) && lowering.facts.proves(rounds_at(0) <= rounds_at(1 << 12)))
        found = axis;
    }
  });
  return found;
}

// Counts are not negative, and unsigned division is cheaper.
Expr natural(const Expr& value) { return cast(value, DType::UInt32); }
Expr quotient(const Expr& a, const Expr& b) { return cast(make(Op::TruncDiv, {natural(a), natural(b)}), DType::Int32); }
Expr remainder(const Expr& a, const Expr& b) {
  return cast(make(Op::TruncMod, {natural(a), natural(b)}), DType::Int32);
}

// Declares the coordinates of the program's block number `tile`.
Block coordinates_of(const Expr& tile, int64_t strip, std::optional<int> reversed, const ir::Kernel& source) {
  Block lets;
  const auto let = [&](const char* name, const Expr& value) {
    lets.push_back(stmt(Let{variable(name), value}, source.where));
    return lets.back()->as<Let>()->var;
  };
  const auto& [width, height, depth] = source.grid;
  const Expr number = let("tile", tile);
  const Expr in_plane = is_constant(depth, 1) ? number : let("in_plane", remainder(number, width * height));
  std::array<Expr, 3> at = {remainder(in_plane, width), quotient(in_plane, width),
                            is_constant(depth, 1) ? 0 : quotient(number, width * height)};
  if (strip > 1) {
    const Expr left = let("left", quotient(in_plane, height * strip) * strip);
    const Expr in_strip = let("in_strip", in_plane - left * height);
    const Expr columns = is_constant(width % strip, 0) ? Expr(strip) : let("columns", minimum(width - left, strip));
    at[0] = left + remainder(in_strip, columns);
    at[1] = quotient(in_strip, columns);
  }
  if (reversed) at[*reversed] = source.grid[*reversed] - 1 - at[*reversed];
  for (int axis = 0; axis < 3; ++axis) lets.push_back(stmt(Let{source.block[axis], at[axis]}, source.where));
  return lets;
}

}  // namespace

Block map_grid(const Block& body, Lowering& lowering) {
  const ir::Kernel& source = *lowering.source;
  Kernel& kernel = lowering.kernel;
  kernel.grid = source.grid;
  kernel.block = source.block;
  // Blocks that wait for each other may rely on the order in which they start, and printed lines show it.
  const bool ordered = contains(
      body, [](const Stmt& s) { return s->is<Print>() || (s->is<Atomic>() && s->as<Atomic>()->result.defined()); });
  int64_t strip = ordered ? 0 : strip_width(lowering);
  if (lowering.facts.proves(source.grid[0] <= strip || source.grid[1] <= 1)) strip = 0;
  const std::optional<int> reversed = ordered ? std::nullopt : lengthening_axis(lowering);
  constexpr int64_t longest_side = 65535;
  const bool fits = lowering.facts.proves(source.grid[1] <= longest_side && source.grid[2] <= longest_side);
  if (!lowering.turn.defined() && strip <= 1 && !reversed && fits) return body;
  if (strip > 1)
    lowering.remark(Remark::Kind::Choice, source.where,
                    concat("blocks run in strips ", strip, " wide, for the L2 cache"));
  if (reversed) lowering.remark(Remark::Kind::Choice, source.where, "the longest blocks start first");

  const Expr tiles = maximum(source.grid[0], 0) * maximum(source.grid[1], 0) * maximum(source.grid[2], 0);
  kernel.grid = {tiles, 1, 1};
  kernel.block = {variable("block"), variable("block_y"), variable("block_z")};
  const Var number = variable("number");
  kernel.block_map = {tiles, lowering.turn, number, coordinates_of(number, strip, reversed, source)};
  if (!lowering.turn.defined()) {
    Block result = coordinates_of(kernel.block[0], strip, reversed, source);
    append(result, body);
    return analysis::remove_dead_code(result);
  }

  const Expr resident = lowering.processors * kernel.min_blocks_per_processor;
  kernel.grid[0] = minimum(tiles, resident);
  Block result = {stmt(Let{lowering.turns, quotient(tiles - kernel.block[0] + resident - 1, resident)}, source.where)};
  append(result, rewrite(body, [&](const Stmt& statement) {
           if (!statement->is<For>() || !same(statement->as<For>()->var, lowering.turn)) return Block{statement};
           return Block{map_blocks(statement, [&](const Block& inner) {
             Block turn = coordinates_of(lowering.turn * resident + kernel.block[0], strip, reversed, source);
             append(turn, inner);
             return turn;
           })};
         }));
  return analysis::remove_dead_code(result);
}

}  // namespace tilewright::gpu
