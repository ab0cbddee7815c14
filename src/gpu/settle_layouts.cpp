#include <algorithm>

#include "analysis/simplify.h"
#include "gpu/carried_operands.h"
#include "gpu/layouts.h"
#include "gpu/passes.h"
#include "gpu/products.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::StorageSet;

namespace {

Block move_to_shared(const Block& body, const Storage& fragment, Lowering& lowering) {
  const Buffer shared =
      make_buffer(fragment->name, Memory::Shared, fragment->type, fragment->shape, fragment->declared);
  lowering.overflow.insert(shared->storage);
  return rewrite(move_storage(body, fragment, shared), [&](const Stmt& statement) -> Block {
    const Location& where = statement->where;
    if (allocated_by(statement) == fragment) return {stmt(Allocate{shared}, where)};
    if (const auto* update = statement->as<Accumulate>(); update && is_shared(update->target)) {
      return {stmt(Atomic{Atomic::Kind::Update, update->combiner, update->target, update->value}, where)};
    }
    if (const auto* finalize = statement->as<FinalizeReducer>(); finalize && is_shared(finalize->reducer.corner))
      return {};
    if (const auto* reduce = statement->as<Reduce>(); reduce && is_shared(reduce->source.corner)) {
      Block result;
      Reduce moved = *reduce;
      moved.source = whole(
          allocate(result, fragment->name + "_held", Memory::Fragment, fragment->type, reduce->source.extents, where));
      append(result, {copy_tile(reduce->source, moved.source, where), stmt(moved, where)});
      return result;
    }
    return {statement};
  });
}

// Registers hold whole elements, so they can be viewed under another type only if it is as wide.
Evictions viewed_unevenly(const Block& body) {
  Evictions found;
  for (const analysis::Access& access : accesses_in(body)) {
    const Buffer& view = access.element.buffer;
    const Storage& storage = view->storage;
    if (!is_fragment(access.element)) continue;
    if (bits(view->type) != bits(storage->type) || known(product(view->shape)) != known(product(storage->shape)))
      found.push_back({storage, storage->declared, concat("it is viewed as ", view->type)});
  }
  return found;
}

// If shared memory has no room for them, they stay, and their products do without wgmma.
Evictions carried_operands(const Block& body, Lowering& lowering) {
  Evictions found;
  analysis::walk_with_facts(body, lowering.facts, [&](const Stmt& loop, const analysis::Facts& here) {
    if (!loop->is<For, Loop>()) return;
    const ExprSet counters = loop->is<For>() ? ExprSet{loop->as<For>()->var} : ExprSet();
    for_each_block(loop, [&](const Block& round) {
      for (const Stmt& product : products_with_carried_operands(round, counters, body, here, lowering)) {
        found.push_back({product->as<Gemm>()->a.storage(), product->where,
                         "wgmma cannot keep an operand in registers from round to round"});
      }
    });
  });
  StorageSet operands;
  for (const Eviction& eviction : found) operands.insert(eviction.fragment);
  int64_t bytes = 0;
  walk(body, [&](const Stmt& statement) {
    const Storage tile = allocated_by(statement);
    if (tile && (tile->memory == Memory::Shared || operands.contains(tile))) bytes += bytes_of(tile);
  });
  if (bytes <= lowering.chip.shared_bytes()) return found;
  lowering.carried = operands;
  return {};
}

// Returns whether any was left to move.
bool evict(const Evictions& evictions, Block& body, Lowering& lowering) {
  if (evictions.empty()) return false;
  const analysis::Effects effects = analysis::effects_of(body);
  StorageSet moved;
  for (const auto& [fragment, where, reason] : evictions) {
    lowering.remark(Remark::Kind::Fallback, where, concat(fragment->name, " lives in shared memory: ", reason));
    if (moved.contains(fragment) || !effects.touches(fragment)) continue;
    body = move_to_shared(body, fragment, lowering);
    moved.insert(fragment);
  }
  return !moved.empty();
}

// A tile operation on fragments that only some threads ever compute with belongs to those threads.
Block narrow_scopes(const Block& body, const Lowering& lowering) {
  if (!contains(body, [](const Stmt& s) { return s->is<ThreadScope>(); })) return body;
  StorageMap<Threads> narrowest;
  const auto for_each_fragment = [](const Stmt& statement, FunctionRef<void(const Storage&)> visit) {
    if (!is_tile_operation(statement)) return;
    for (const analysis::Access& access : accesses_in({statement})) {
      if (is_fragment(access.element)) visit(access.element.storage());
    }
  };
  analysis::walk_with_facts(body, lowering.facts, [&](const Stmt& statement, const analysis::Facts& here) {
    for_each_fragment(statement, [&](const Storage& fragment) {
      Threads& threads = narrowest.emplace(fragment, lowering.threads(here)).first->second;
      if (threads.contains(lowering.threads(here))) threads = lowering.threads(here);
    });
  });
  return analysis::rewrite_with_facts(body, lowering.facts, [&](const Stmt& statement, const analysis::Facts& here) {
    Threads threads = lowering.threads(here);
    for_each_fragment(statement, [&](const Storage& fragment) {
      if (threads.contains(narrowest.at(fragment))) threads = narrowest.at(fragment);
    });
    if (threads == lowering.threads(here)) return Block{statement};
    const analysis::Effects effects = analysis::effects_of(statement);
    const auto is_local = [](const Storage& storage) { return storage->memory == Memory::Local; };
    if (std::any_of(effects.writes.begin(), effects.writes.end(), is_local)) return Block{statement};
    return Block{stmt(ThreadScope{threads.first, threads.count, {statement}}, statement->where)};
  });
}

// A warp that holds an accumulator touches eight rows of a shared tile at once, which would all fall in one bank.
void swizzle_staging_tiles(const Block& body, Lowering& lowering) {
  const StorageSet exposed = analysis::exposed_in(body);
  walk(body, [&](const Stmt& statement) {
    const auto* loop = statement->as<Parallel>();
    if (!loop || !is_accumulator_like(lowering.loops.at(loop->vars[0]))) return;
    for (const analysis::Access& access : accesses_in(loop->body)) {
      if (!is_shared(access.element) || exposed.contains(access.element.storage())) continue;
      if (const auto swizzle = widest_swizzle(access.element.buffer))
        lowering.swizzles.emplace(access.element.storage(), *swizzle);
    }
  });
}

}  // namespace

Block settle_layouts(const Block& body, Lowering& lowering) {
  Block tiles = narrow_scopes(body, lowering);
  evict(viewed_unevenly(tiles), tiles, lowering);
  evict(carried_operands(tiles, lowering), tiles, lowering);
  // Each round moves at least one fragment to shared memory, where any access is right.
  while (true) {
    Evictions evictions;
    Lowering attempt = lowering;
    Block result = align_loops(select_products(tiles, attempt), attempt);
    infer_layouts(result, attempt);
    result = check_layouts(result, attempt, evictions);
    if (evictions.empty()) {
      lowering = attempt;
      swizzle_staging_tiles(result, lowering);
      return result;
    }
    require(evict(evictions, tiles, lowering), "a fragment that lowering made has no layout");
  }
}

}  // namespace tilewright::gpu
