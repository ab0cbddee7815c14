#include <unordered_set>

#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// The shared tile that the statement overwrites, or null.
Storage overwritten_by(const Stmt& statement) {
  const Store* store = overwrite_in(statement);
  return store && is_shared(store->target) ? store->target.storage() : nullptr;
}

// Finds the tiles of which every access sees the contents of one particular overwrite, which stands earlier in its own
// block or in an enclosing one.
class SeparateLives {
 public:
  SeparateLives(const Block& body, const Lowering& lowering)
      : allows_several_(lowering.plan.separate_lives), entangled_(lowering.awaited.begin(), lowering.awaited.end()) {
    entangled_.insert(lowering.overflow.begin(), lowering.overflow.end());  // the planner knows these by their storage
    scan(body);
  }

  bool contains(const Storage& tile) const { return overwritten_.contains(tile) && !entangled_.contains(tile); }

 private:
  void scan(const Block& block) {
    analysis::StorageSet born;
    for (const Stmt& statement : block) {
      if (const Storage tile = overwritten_by(statement)) {
        if (!overwritten_.insert(tile).second && !allows_several_) entangled_.insert(tile);
        if (alive_.insert(tile).second) born.insert(tile);
        if (!born.contains(tile)) entangled_.insert(tile);
      }
      analysis::for_each_access(statement, [&](const analysis::Access& access) {
        if (!alive_.contains(access.element.storage())) entangled_.insert(access.element.storage());
      });
      for_each_block(statement, [&](const Block& inner) { scan(inner); });
    }
    for (const Storage& tile : born) alive_.erase(tile);
  }

  bool allows_several_;
  std::unordered_set<Storage> overwritten_;
  std::unordered_set<Storage> entangled_;
  std::unordered_set<Storage> alive_;
};

Block separate(const Block& block, const SeparateLives& tiles) {
  Block result;
  StorageMap<Buffer> lives;
  for (Stmt statement : block) {
    if (tiles.contains(allocated_by(statement))) continue;
    if (const Storage tile = overwritten_by(statement); tiles.contains(tile)) {
      lives[tile] = allocate(result, tile->name, Memory::Shared, tile->type, known(tile->shape), tile->declared);
    }
    analysis::Effects effects = analysis::effects_of(statement);
    for (const Storage& tile : effects.writes) effects.reads.insert(tile);
    for (const Storage& tile : effects.reads) {
      if (lives.contains(tile)) statement = move_storage({statement}, tile, lives[tile]).front();
    }
    result.push_back(map_blocks(statement, [&](const Block& inner) { return separate(inner, tiles); }));
  }
  return result;
}

}  // namespace

Block split_tiles(const Block& body, Lowering& lowering) {
  return lowering.function->options.implicit_barriers ? separate(body, SeparateLives(body, lowering)) : body;
}

}  // namespace tilewright::gpu
