#include <algorithm>
#include <bit>

#include "analysis/guards.h"
#include "analysis/restore_names.h"
#include "analysis/simplify.h"
#include "gpu/nibbles.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// Registers can only be indexed by constants, so a short loop that indexes them is unrolled.
Block unroll_register_loops(const Block& body) {
  return rewrite(body, [](const Stmt& statement) -> Block {
    const auto* loop = statement->as<For>();
    if (!loop || (loop->kind != LoopKind::Serial && loop->kind != LoopKind::Vectorized)) return {statement};
    const auto size_of = [](const auto& self, const Block& block) -> int64_t {
      int64_t size = 0;
      for (const Stmt& inner : block) {
        const auto* nested = inner->as<For>();
        const int64_t copies =
            nested && nested->kind == LoopKind::Unrolled ? as_integer(nested->end - nested->begin).value_or(1) : 1;
        for_each_block(inner, [&](const Block& child) { size += copies * self(self, child); });
        ++size;
      }
      return size;
    };
    const std::vector<analysis::Access> accesses = accesses_in(loop->body);
    const bool indexes_registers = std::any_of(accesses.begin(), accesses.end(), [&](const analysis::Access& access) {
      return access.element.buffer->memory() == Memory::Local && bytes_of(access.element.storage()) <= 1024 &&
             uses(offset_of(access.element), loop->var);
    });
    const std::optional<int64_t> count = as_integer(loop->end - loop->begin);
    constexpr int64_t largest_unrolled = 4096;
    For result = *loop;
    result.kind = indexes_registers && count && *count * size_of(size_of, loop->body) <= largest_unrolled
                      ? LoopKind::Unrolled
                      : LoopKind::Serial;
    return {stmt(result, statement->where)};
  });
}

class Flattener {
 public:
  explicit Flattener(const Lowering& lowering) : lowering_(lowering) {}

  Element operator()(const Element& given, const Facts& here) {
    Element element = given;
    const Buffer& buffer = given.buffer;
    for (size_t axis = 0; axis < buffer->rank() && !is_global(given); ++axis) {
      Expr& index = element.indices[axis];
      if (!analysis::is_index_type(index->type)) index = cast(index, DType::Int64);
      index = here.simplify(make(Op::InBounds, {index, buffer->shape[axis]}));
    }
    Expr offset = offset_of(element, analysis::offset_type(buffer, *lowering_.function, lowering_.assumptions));
    if (const auto swizzle = lowering_.swizzles.find(buffer->storage); swizzle != lowering_.swizzles.end()) {
      offset = swizzle->second.position(offset, buffer->type);
    }
    Buffer& flat = views_[buffer];
    if (!flat) flat = make_view(buffer->name, buffer->storage, buffer->type, {extent_of(buffer)});
    if (buffer->streamed && !flat->streamed) flat = streamed(flat);
    return {flat, {here.simplify(offset)}};
  }

 private:
  static Expr extent_of(const Buffer& buffer) {
    if (buffer->memory() == Memory::Global) return product(buffer->shape);
    return known(product(buffer->storage->shape)) * bits(buffer->storage->type) / bits(buffer->type);
  }

  const Lowering& lowering_;
  std::unordered_map<Buffer, Buffer> views_;
};

Block flatten_accesses(const Block& body, const Lowering& lowering) {
  Flattener flattener(lowering);
  return analysis::rewrite_with_facts(body, lowering.facts, [&](const Stmt& original, const Facts& here) {
    const auto flat = [&](const Element& element) { return flattener(element, here); };
    const Stmt statement = map_exprs(original, [&](const Expr& expr) { return rewrite_elements(expr, flat); });
    return Block{map_elements(statement, [&](const Element& element) {
      return statement->is<BulkCopy>() && is_global(element) ? element : flat(element);
    })};
  });
}

// Rounding down costs nothing where nothing is negative.
Expr cheaper(const Expr& expr, const Facts& here) {
  const Expr result = map_operands(expr, [&](const Expr& operand) { return cheaper(operand, here); });
  if ((!expr.is(Op::FloorDiv) && !expr.is(Op::FloorMod)) || result->op != expr->op) return result;
  const bool divides = expr.is(Op::FloorDiv);
  const DType type = expr->type;
  if (const int64_t divisor = as_integer(expr[1]).value_or(0); is_power_of_two(divisor)) {
    const Expr by = integer(divides ? std::countr_zero<uint64_t>(divisor) : divisor - 1, type);
    return make(divides ? Op::Shr : Op::BitAnd, {result[0], by});
  }
  if (!analysis::is_index_type(type) || here.range(expr[0]).min < 0 || here.range(expr[1]).min < 0) return result;
  const DType natural = type == DType::Int32 ? DType::UInt32 : DType::UInt64;
  return cast(make(divides ? Op::TruncDiv : Op::TruncMod, {cast(result[0], natural), cast(result[1], natural)}), type);
}

}  // namespace

Block flatten(const Block& body, Lowering& lowering) {
  const Facts& facts = lowering.facts;
  Block result = analysis::make_guards_explicit(analysis::simplify(body, facts), *lowering.source, facts);
  result = analysis::restore_names(split_nibbles(flatten_accesses(unroll_register_loops(result), lowering)));
  return analysis::rewrite_with_facts(result, facts, [](const Stmt& statement, const Facts& here) {
    return Block{map_exprs(statement, [&](const Expr& expr) { return cheaper(expr, here); })};
  });
}

}  // namespace tilewright::gpu
