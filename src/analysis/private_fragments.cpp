#include "analysis/private_fragments.h"

#include "analysis/uniformity.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

struct FragmentUses {
  StorageSet contested;  // threads store different values to one element
  StorageSet tiles;      // used as one tile
};

void survey_fragments(const Block& block, const Uniformity& uniformity, bool in_tile, bool divergent,
                      FragmentUses& found) {
  for (const Stmt& statement : block) {
    const bool as_tile = in_tile || is_tile_operation(statement);
    for_each_access(statement, [&](const Access& access) {
      const Storage& storage = access.element.storage();
      if (storage->memory != Memory::Fragment) return;
      if (as_tile || statement->is<Accumulate>() || uniformity.varies(offset_of(access.element)))
        found.tiles.insert(storage);
      const auto* store = statement->as<Store>();
      if (store && access.writes() && !divergent && uniformity.varies(store->value)) found.contested.insert(storage);
    });
    const bool inside = divergent || uniformity.diverges(statement);
    for_each_block(statement, [&](const Block& inner) { survey_fragments(inner, uniformity, as_tile, inside, found); });
  }
}

}  // namespace

Block privatize_fragments(const Kernel& kernel) {
  FragmentUses found;
  survey_fragments(kernel.body, Uniformity(kernel.body, kernel.thread), false, false, found);
  std::unordered_map<Storage, Storage> locals;
  for (const Storage& fragment : found.contested) {
    if (found.tiles.contains(fragment)) continue;
    locals[fragment] =
        make_buffer(fragment->name, Memory::Local, fragment->type, fragment->shape, fragment->declared)->storage;
  }
  if (locals.empty()) return kernel.body;

  std::unordered_map<Buffer, Buffer> views;
  const auto moved = [&](const Buffer& view) {
    if (!locals.contains(view->storage)) return view;
    return views.emplace(view, make_view(view->name, locals.at(view->storage), view->type, view->shape)).first->second;
  };
  const Block body = rewrite_elements(
      kernel.body, [&](const Element& element) { return Element{moved(element.buffer), element.indices}; });
  Kernel result = kernel;
  result.body = rewrite(body, [&](const Stmt& statement) {
    const auto* allocation = statement->as<Allocate>();
    return Block{allocation ? stmt(Allocate{moved(allocation->buffer), allocation->address}, statement->where)
                            : statement};
  });
  // What is loaded from them now varies too.
  return privatize_fragments(result);
}

}  // namespace tilewright::analysis
