#include "cpu/lockstep.h"

#include <algorithm>

#include "analysis/facts.h"
#include "cpu/loops.h"
#include "ir/traverse.h"

namespace tilewright::cpu {

using namespace ir;

void Footprint::Usage::add(const Usage& other) {
  reads |= other.reads;
  atomics |= other.atomics;
  writes += other.writes;
  if (view != other.view || axis != other.axis || !same(owner, other.owner)) owner = {};
}

void Footprint::add(const Storage& storage, const Usage& usage) {
  if (const auto [known, is_new] = usages_.try_emplace(storage, usage); !is_new) known->second.add(usage);
}

void Footprint::add(const Footprint& other) {
  for (const auto& [storage, usage] : other.usages_) add(storage, usage);
}

bool Footprint::races() const {
  return std::any_of(usages_.begin(), usages_.end(), [](const auto& entry) {
    const Usage& usage = entry.second;
    return !usage.owner.defined() && usage.writes + usage.reads + usage.atomics > 1;
  });
}

bool Footprint::races_with(const Footprint& other) const {
  return std::any_of(other.usages_.begin(), other.usages_.end(), [&](const auto& entry) {
    const auto found = usages_.find(entry.first);
    if (found == usages_.end()) return false;
    Usage both = found->second;
    both.add(entry.second);
    return !both.owner.defined() && (both.writes > 0 || (both.reads && both.atomics));
  });
}

bool Lockstep::per_thread(const Stmt& statement) const {
  return contains({statement}, [&](const Stmt& part) {
    bool found = part->is<Print, Atomic>();
    for_each_expr(part, [&](const Expr& expr) { found = found || uniformity_.varies(expr); });
    for_each_element(part, [&](const Element& element) { found = found || uniformity_.varies(element.storage()); });
    return found || (part->is<Allocate>() && uniformity_.varies(part->as<Allocate>()->buffer->storage));
  });
}

bool Lockstep::needs_cut(const Stmt& statement) const {
  const auto is_collective = [](const Stmt& part) {
    return is_tile_operation(part) || part->is<Barrier, ThreadScope>();
  };
  if (contains({statement}, is_collective) || analysis::jumps_out({statement})) return true;
  if (!per_thread(statement) || admits_one_thread(statement)) return false;
  analysis::StorageSet own;
  return writes_for_all(statement, own) || footprint(statement).races();
}

// Whether it holds a store that must happen once, such as `count[0] += 1` on a local that all threads agree on.
bool Lockstep::writes_for_all(const Stmt& statement, analysis::StorageSet& own) const {
  if (const auto* allocation = statement->as<Allocate>(); allocation && allocation->buffer->memory() == Memory::Local) {
    own.insert(allocation->buffer->storage);
  }
  bool found = false;
  if (statement->is<Store, Accumulate>() && !per_thread(statement)) {
    for_each_element(statement, [&](const Element& target) { found = !own.contains(target.storage()); });
  }
  if (uniformity_.diverges(statement)) return false;
  for_each_block(statement, [&](const Block& block) {
    for (const Stmt& inner : block) found = found || writes_for_all(inner, own);
  });
  return found;
}

bool Lockstep::admits_one_thread(const Stmt& statement) const {
  const auto* branch = statement->as<If>();
  if (!branch || !branch->else_body.empty() || !branch->condition.is(Op::Eq)) return false;
  return same(branch->condition[0], thread_) && branch->condition[1].is(Op::Constant);
}

Footprint Lockstep::footprint(const Stmt& statement) const {
  Footprint footprint;
  trace(statement, declared_in({statement}), false, footprint);
  return footprint;
}

void Lockstep::trace(const Stmt& statement, const ExprSet& inner, bool repeated, Footprint& footprint) const {
  analysis::for_each_access(statement, [&](const analysis::Access& access) {
    const Element& element = access.element;
    if (element.buffer->memory() == Memory::Global || element.buffer->memory() == Memory::Local) return;
    Footprint::Usage usage{.reads = access.use == analysis::Use::Read,
                           .atomics = access.reads() && access.writes(),
                           .writes = access.reads() ? 0
                                     : repeated     ? 2
                                                    : 1};
    for (size_t axis = 0; axis < element.indices.size() && !usage.owner.defined(); ++axis) {
      const auto index = analysis::affine_in(element.indices[axis], thread_);
      if (!index || index->stride == 0 || uniformity_.varies(index->rest) || !is_fixed(index->rest, inner)) continue;
      usage.view = element.buffer;
      usage.axis = axis;
      usage.owner = element.indices[axis];
    }
    footprint.add(element.storage(), usage);
  });
  for_each_block(statement, [&](const Block& block) {
    for (const Stmt& each : block) trace(each, inner, repeated || statement->is<For, Loop>(), footprint);
  });
}

}  // namespace tilewright::cpu
