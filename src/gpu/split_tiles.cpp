#include <algorithm>

#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

bool overwrites(const Stmt& statement, const Storage& tile) {
  const Store* store = overwrite_in(statement);
  return store && store->target.storage() == tile;
}

// Whether every access sees the contents of one particular overwrite, which stands earlier in its own block or in an
// enclosing one.
bool has_separate_lives(const Block& block, const Storage& tile) {
  bool alive = false;
  for (const Stmt& statement : block) {
    if (overwrites(statement, tile)) {
      alive = true;
    } else if (alive) {
      if (contains({statement}, [&](const Stmt& inner) { return overwrites(inner, tile); })) return false;
    } else {
      bool separate = true;
      analysis::for_each_access(statement,
                                [&](const analysis::Access& access) { separate &= access.element.storage() != tile; });
      for_each_block(statement, [&](const Block& inner) { separate = separate && has_separate_lives(inner, tile); });
      if (!separate) return false;
    }
  }
  return true;
}

Block separate(const Block& block, const Storage& tile) {
  Block result;
  Buffer life;
  for (const Stmt& statement : block) {
    if (statement->is<Allocate>() && statement->as<Allocate>()->buffer->storage == tile) continue;
    if (overwrites(statement, tile))
      life = allocate(result, tile->name, Memory::Shared, tile->type, known(tile->shape), tile->declared);
    if (life) {
      append(result, move_storage({statement}, tile, life));
    } else {
      result.push_back(map_blocks(statement, [&](const Block& inner) { return separate(inner, tile); }));
    }
  }
  return result;
}

}  // namespace

Block split_tiles(const Block& body, Lowering& lowering) {
  if (!lowering.function->options.implicit_barriers) return body;
  analysis::StorageSet tiles;
  walk(body, [&](const Stmt& statement) {
    if (const Store* store = overwrite_in(statement); store && is_shared(store->target))
      tiles.insert(store->target.storage());
  });
  Block result = body;
  for (const Storage& tile : tiles) {
    if (has_separate_lives(result, tile)) result = separate(result, tile);
  }
  return result;
}

}  // namespace tilewright::gpu
