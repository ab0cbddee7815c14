#include <algorithm>

#include "ascend/passes.h"
#include "ir/traverse.h"
#include "language/ascend/lanes.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

// Whether it is `x = ...` for a variable, or `for i: x[i] = ...` over all of an array.
bool fills(const Stmt& statement, const Storage& array) {
  const Expr size = product(array->shape);
  const auto stores_at = [&](const Stmt& each, const Expr& index) {
    const auto* store = each->as<Store>();
    return store && store->target.storage() == array && store->target.buffer->type == array->type &&
           same(store->target.indices[0], index);
  };
  const auto* loop = statement->as<For>();
  if (!loop) return is_constant(size, 1) && stores_at(statement, 0);
  return is_constant(loop->begin, 0) && same(loop->end, size) &&
         !contains(loop->body, [](const Stmt& each) { return each->is<Jump>(); }) &&
         std::any_of(loop->body.begin(), loop->body.end(),
                     [&](const Stmt& each) { return stores_at(each, loop->var); });
}

void add_arrays(const Block& block, const analysis::StorageSet& registers, analysis::StorageSet& found) {
  analysis::StorageSet untouched;
  for (const Stmt& statement : block) {
    for_each_block(statement, [&](const Block& inner) { add_arrays(inner, registers, found); });
    if (const auto* allocation = statement->as<Allocate>()) {
      const Storage& storage = allocation->buffer->storage;
      if (storage->memory == Memory::Local && !registers.contains(storage)) untouched.insert(storage);
      continue;
    }
    const analysis::Effects effects = analysis::effects_of(statement);
    analysis::StorageSet left;
    for (const Storage& array : untouched) {
      if (!effects.touches(array)) {
        left.insert(array);
      } else if (effects.reads.contains(array) || !fills(statement, array)) {
        found.insert(array);
      }
    }
    untouched = left;
  }
}

}  // namespace

analysis::StorageSet possibly_unset_arrays(const CoreKernel& kernel) {
  analysis::StorageSet found;
  add_arrays(kernel.cube_body, {}, found);
  add_arrays(kernel.vector_body, {}, found);
  for (const Routine& routine : kernel.routines) add_arrays(routine.body, registers_in(routine.body), found);
  return found;
}

}  // namespace tilewright::ascend
