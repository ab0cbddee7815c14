#include "ascend/native/vector_core.h"

#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;

Stmt VectorCore::own(const Stmt& statement) {
  // A fragment ends with its vector function, and keeps its storage so that it keeps its layout.
  const Block allocated = rewrite({statement}, [&](const Stmt& inner) -> Block {
    const Storage old = inner->is<Allocate>() ? inner->as<Allocate>()->buffer->storage : nullptr;
    if (!old || old->memory == Memory::Fragment) return {inner};
    const Buffer buffer = make_buffer(old->name, old->memory, old->type, old->shape, old->declared);
    storages_[old] = buffer->storage;
    return {stmt(Allocate{buffer}, inner->where)};
  });
  const Stmt twin = rewrite_elements(substitute(allocated, values_), [&](const Element& element) -> Element {
    const Buffer& old = element.buffer;
    if (!storages_.contains(old->storage)) return element;
    if (!views_.contains(old)) views_[old] = make_view(old->name, storages_[old->storage], old->type, old->shape);
    return {views_[old], element.indices};
  })[0];
  const auto* let = twin->as<Let>();
  if (!let) return twin;
  return stmt(Let{values_[let->var] = variable(let->var->name, let->var->type), let->value}, twin->where);
}

Block VectorCore::deliveries(const MatrixCopy& copy, const Location& where) {
  using Split = MatrixCopy::Split;
  Block result;
  for (const int core : {0, 1}) {
    MatrixCopy part = copy;
    if (copy.split == Split::Rows) part.from = address_of(moved(copy.from, (part.rows = copy.rows / 2) * core, 0));
    if (copy.split == Split::Columns)
      part.from = address_of(moved(copy.from, 0, (part.columns = copy.columns / 2) * core));
    const Stmt one = stmt(call_of(Command::CopyMatrix, part.arguments()), where);
    const Expr gets_it = copy.split == Split::None ? eq(copy.vector_core, core) : boolean(true);
    append(result, when(gets_it, {core == 0 ? one : own(one)}, where));
  }
  return result;
}

Block VectorCore::own(const Block& block) {
  Block result;
  for (const Stmt& statement : block) result.push_back(own(statement));
  return result;
}

bool delivers_to_ub(const Stmt& statement) {
  return command_of(statement) == Command::CopyMatrix && MatrixCopy::of(statement).to_space == Space::UB;
}

}  // namespace tilewright::ascend
