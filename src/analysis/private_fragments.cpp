#include "analysis/private_fragments.h"

#include "analysis/takers.h"
#include "analysis/thread_scopes.h"
#include "analysis/thread_values.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

// The storage that a tile operation only serves to set, as a fill, a copy or a reduction to one number does.
Storage set_by(const Stmt& statement) {
  if (const auto* reduce = statement->as<Reduce>())
    return reduce->clear && is_constant(product(reduce->target.storage()->shape), 1) ? reduce->target.storage()
                                                                                     : Storage();
  const auto* loop = statement->as<Parallel>();
  const auto* store = loop && loop->body.size() == 1 ? loop->body[0]->as<Store>() : nullptr;
  return store ? store->target.storage() : Storage();
}

class FragmentSurvey {
 public:
  explicit FragmentSurvey(const Kernel& kernel)
      : uniformity_(kernel.body, kernel.thread), values_(kernel.thread, uniformity_) {
    visit(kernel.body, Takers(kernel.thread, kernel.thread_count(), uniformity_));
    // A parallel loop cannot tell which threads' copies were set, so it must mean one value.
    for (const Storage& storage : set_by_some_) {
      if (!read_in_parallel_.contains(storage)) contested.insert(storage);
    }
  }

  StorageSet contested;  // threads store different values to one element
  StorageSet tiles;      // used in a way that needs one tile for all of them

 private:
  void visit(const Block& block, const Takers& takers) {
    for (const Stmt& statement : block) {
      if (statement->is<Parallel>()) {
        visit_parallel(statement);
        continue;
      }
      values_.pass(statement);
      for_each_access(statement, [&](const Access& access) { note(statement, access, takers.kind()); });
      for_each_block(statement, [&](const Block& inner) { visit(inner, within(statement, inner, takers)); });
    }
  }

  Takers within(const Stmt& statement, const Block& inner, Takers takers) const {
    if (const auto* scope = statement->as<ThreadScope>()) takers.keep({scope->first, scope->count});
    if (inner.empty() || !uniformity_.diverges(statement)) return takers;
    const auto* branch = statement->as<If>();
    branch ? takers.part(values_.written_out(branch->condition), &inner == &branch->then_body) : takers.part();
    return takers;
  }

  void note(const Stmt& statement, const Access& access, Takers::Kind takers) {
    const Storage& storage = access.element.storage();
    if (storage->memory != Memory::Fragment || (access.writes() && storage == set_by(statement))) return;
    if (is_tile_operation(statement) || statement->is<Accumulate>() || uniformity_.varies(offset_of(access.element)))
      tiles.insert(storage);
    const auto* store = statement->as<Store>();
    // What one chosen thread stores, as under `tx == 0`, is for all to see.
    if (!store || !access.writes() || takers == Takers::Kind::Chosen) return;
    const bool accumulates = effects_of({statement}).reads.contains(storage);
    const bool varies = uniformity_.varies(store->value);
    if (takers == Takers::Kind::All ? varies : accumulates) contested.insert(storage);
    if (takers == Takers::Kind::Some && varies) set_by_some_.insert(storage);
  }

  // Each iteration may read its thread's copy of a small fragment, and each thread can set all of its own.
  void visit_parallel(const Stmt& loop) {
    constexpr int64_t small = 64;
    walk({loop}, [&](const Stmt& statement) {
      for_each_access(statement, [&](const Access& access) {
        const Storage& storage = access.element.storage();
        if (storage->memory != Memory::Fragment) return;
        if (access.writes() ? set_by(loop) != storage : known(product(storage->shape)) > small) tiles.insert(storage);
        if (access.reads()) read_in_parallel_.insert(storage);
      });
    });
  }

  Uniformity uniformity_;
  ThreadValues values_;
  StorageSet set_by_some_;
  StorageSet read_in_parallel_;
};

Block in_every_thread(const Stmt& statement) {
  if (const auto* reduce = statement->as<Reduce>()) {
    const Element own = reduce->target.corner;
    Reduce common = *reduce;
    Buffer& result = common.target.corner.buffer;
    result = make_buffer(result->name, Memory::Fragment, result->type, result->shape, statement->where);
    return {stmt(Allocate{result}, statement->where), stmt(common, statement->where),
            stmt(Store{own, load(common.target.corner)}, statement->where)};
  }
  return serial_nest(*statement->as<Parallel>(), LoopKind::Unrolled, statement->where);
}

}  // namespace

Block privatize_fragments(const Kernel& kernel) {
  const FragmentSurvey found(kernel);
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
  Block body = rewrite(kernel.body, [&](const Stmt& statement) {
    return locals.contains(set_by(statement)) ? in_every_thread(statement) : Block{statement};
  });
  body =
      rewrite_elements(body, [&](const Element& element) { return Element{moved(element.buffer), element.indices}; });
  Kernel result = kernel;
  result.body = rewrite(body, [&](const Stmt& statement) {
    const auto* allocation = statement->as<Allocate>();
    return Block{allocation ? stmt(Allocate{moved(allocation->buffer), allocation->address}, statement->where)
                            : statement};
  });
  // What is loaded from them now varies too, and may steer tile operations.
  result.body = find_thread_scopes(result);
  return privatize_fragments(result);
}

}  // namespace tilewright::analysis
