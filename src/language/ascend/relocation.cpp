#include "language/ascend/relocation.h"

#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;

Block Relocation::reallocate(const Block& block, FunctionRef<std::optional<Memory>(const Storage&)> choose) {
  return redirect(rewrite(block, [&](const Stmt& statement) -> Block {
    const Buffer old = statement->is<Allocate>() ? statement->as<Allocate>()->buffer : nullptr;
    const std::optional<Memory> memory = old ? choose(old->storage) : std::nullopt;
    if (!memory) return {statement};
    const Buffer buffer = make_buffer(old->name, *memory, old->type, old->shape, old->storage->declared);
    add(old->storage, buffer->storage);
    return {stmt(Allocate{buffer}, statement->where)};
  }));
}

Block Relocation::redirect(const Block& block) {
  return rewrite_elements(block, [&](const Element& element) -> Element {
    const Buffer& old = element.buffer;
    if (!storages_.contains(old->storage)) return element;
    if (!views_.contains(old)) views_[old] = make_view(old->name, storages_[old->storage], old->type, old->shape);
    return {views_[old], element.indices};
  });
}

Block moved_to(Memory memory, const Block& body, FunctionRef<bool(const Storage&)> is_chosen) {
  return Relocation().reallocate(
      body, [&](const Storage& storage) { return is_chosen(storage) ? std::optional(memory) : std::nullopt; });
}

}  // namespace tilewright::ascend
