#include "gpu/hazards.h"

#include <algorithm>
#include <set>

#include "analysis/thread_values.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;
using analysis::Linear;
using analysis::Range;
using analysis::Use;

namespace {

bool is_read_by_product(const StmtNode* statement) {
  return statement->is<Wgmma>() || (statement->is<Await>() && statement->as<Await>()->queue == Queue::Wgmma);
}

bool lie_apart(const Touch& a, const Touch& b) {
  for (size_t axis = 0; axis < a.access.element.indices.size(); ++axis) {
    const Range first = a.facts.range(a.access.element.indices[axis]);
    const Range second = b.facts.range(b.access.element.indices[axis]);
    if (first.max < second.min || second.max < first.min) return true;
  }
  return false;
}

Range either(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }
double width(Range range) { return static_cast<double>(range.max) - static_cast<double>(range.min); }

// The atoms that must have one value in both accesses if their indices on this axis are equal, as each outweighs all
// that is lighter or that the two do not share. Terms that are `fixed` are the same for all threads in both.
Exprs readable_atoms(const Touch& a, const Touch& b, size_t axis, FunctionRef<bool(const Expr&)> fixed) {
  const Expr& index = a.access.element.indices[axis];
  const Expr& other = b.access.element.indices[axis];
  Linear only_a = Linear::of(index);
  Linear only_b = Linear::of(other);
  Linear common;
  for (const Linear::Term& term : only_a.terms) {
    const auto matches = [&](const Linear::Term& t) { return t.factor == term.factor && same(t.atom, term.atom); };
    if (std::any_of(only_b.terms.begin(), only_b.terms.end(), matches)) common.terms.push_back(term);
  }
  only_a.add(common, -1);
  only_b.add(common, -1);
  std::erase_if(common.terms, [&](const Linear::Term& term) { return fixed(term.atom); });
  std::sort(common.terms.begin(), common.terms.end(),
            [](const auto& x, const auto& y) { return std::abs(x.factor) < std::abs(y.factor); });

  Exprs atoms;
  double reach = width(either(a.facts.range(only_a.to_expr(index->type)), b.facts.range(only_b.to_expr(other->type))));
  for (const Linear::Term& term : common.terms) {
    const auto weight = static_cast<double>(std::abs(term.factor));
    weight > reach ? atoms.push_back(term.atom) : atoms.clear();
    reach += weight * width(either(a.facts.range(term.atom), b.facts.range(term.atom)));
  }
  return atoms;
}

analysis::Effects effects_of_tile_operations(const Block& body) {
  Block operations;
  walk(body, [&](const Stmt& statement) {
    if (statement->is<Distributed>()) operations.push_back(statement);
  });
  return analysis::effects_of(operations);
}

}  // namespace

Passage::Passage(const Stmt& loop)
    : round_(loop->is<For>() ? loop->as<For>()->var : Var()),
      declared_(std::make_shared<const ExprSet>(declared_in({loop}))) {}

Passage Passage::without_round() const {
  Passage result = *this;
  result.round_ = {};
  return result;
}

bool Passage::may_change(const Expr& expr) const { return uses_any(expr, *declared_); }

bool orders_itself(const Stmt& statement) {
  return statement->is<ThreadScope>() &&
         contains({statement}, [](const Stmt& s) { return s->is<Mbarrier>() || s->is(Barrier::Kind::Named); });
}

bool is_one_step(const Stmt& statement) {
  return statement->is<Distributed>() || (statement->is<For>() && statement->as<For>()->kind == LoopKind::Vectorized);
}

// Each thread computes a replicated fragment in its own way, but all get one value, so a branch on it can hold
// barriers.
analysis::Uniformity uniformity_of(const Block& body, const Lowering& lowering) {
  const Block without_replica_stores = rewrite(body, [&](const Stmt& statement) {
    const auto* store = statement->as<Store>();
    return store && lowering.replicas.contains(store->target.storage()) ? Block{} : Block{statement};
  });
  return {without_replica_stores, lowering.thread()};
}

Hazards::Hazards(const Block& body, const Lowering& lowering)
    : lowering_(lowering), uniformity_(uniformity_of(body, lowering)) {
  for (const SharedTile& tile : lowering.kernel.shared) tiles_.emplace(tile.storage, &tile);
  if (lowering.function->options.implicit_barriers) return;
  left_to_program_ = analysis::allocated_in(lowering.source->body);
  // In a tile operation, several threads may read an element that only the first then writes. The program cannot know.
  const analysis::Effects shared_out = effects_of_tile_operations(body);
  for (const analysis::Access& access : accesses_in(body)) {
    const Storage& storage = access.element.storage();
    const bool updated = shared_out.reads.contains(storage) && shared_out.writes.contains(storage);
    if (is_global(access.element) && !updated) left_to_program_.insert(storage);
  }
}

std::vector<Touch> Hazards::touches(const Stmt& statement, const Facts& facts, Threads threads, bool nested) const {
  std::vector<Touch> found;
  const auto add = [&](const analysis::Access& access) {
    const Storage& storage = access.element.storage();
    const auto* bulk = statement->as<BulkCopy>();
    const bool fills = bulk && bulk->barrier && storage == bulk->shared.storage();
    const bool by_engine = bulk && (is_global(access.element) || bulk->barrier) && !fills;
    if (storage->memory == Memory::Local || lowering_.read_only.contains(storage) || by_engine) return;
    if (left_to_program_.contains(storage) && !lowering_.overflow.contains(storage)) return;
    found.push_back({access, facts, statement.get(), threads, false, fills});
  };
  analysis::for_each_access(statement, add);
  if (const auto* wait = statement->as<Await>()) {
    for (const Buffer& buffer : wait->settles)
      add({{buffer}, wait->queue == Queue::AsyncCopy ? Use::Write : Use::Read, false});
  }
  if (!nested) return found;

  const bool self_ordered = orders_itself(statement);
  const auto* work = statement->as<Distributed>();
  for_each_block(statement, [&](const Block& block) {
    Facts inner = statement->is<If>() ? facts : facts.inside(statement, block);
    for (const Stmt& child : block) {
      for (Touch& touch : touches(child, inner, threads_inside(statement, threads), true)) {
        touch.self_ordered |= self_ordered;
        touch.lands_later |= work && work->asynchronous && touch.access.writes();
        found.push_back(std::move(touch));
      }
      inner.pass(child);
    }
  });
  return found;
}

bool Hazards::share_bytes(const Storage& a, const Storage& b) const {
  if (a == b) return true;
  if (a->memory != b->memory) return false;
  if (a->memory == Memory::Global) return lowering_.may_alias(a) && lowering_.may_alias(b);
  const SharedTile& first = *tiles_.at(a);
  const SharedTile& second = *tiles_.at(b);
  return first.offset < second.offset + second.bytes && second.offset < first.offset + first.bytes;
}

// Those that may make either access.
std::vector<int> Hazards::threads_making(const Touch& earlier, const Touch& later) const {
  const bool all = is_constant(earlier.reached, 1) || is_constant(later.reached, 1);
  const int end = std::max(earlier.threads.end(), later.threads.end());
  std::vector<int> threads;
  for (int thread = std::min(earlier.threads.first, later.threads.first); thread < end; ++thread) {
    const auto makes = [&](const Touch& touch) {
      return analysis::outcome_in(touch.reached, lowering_.thread(), thread).value_or(true);
    };
    if (all || makes(earlier) || makes(later)) threads.push_back(thread);
  }
  return threads;
}

// Whether an element that both accesses touch tells which thread, or which round, touches it.
bool Hazards::stays_in_one_thread(const Touch& earlier, const Touch& later, const Passage* passage) const {
  const ExprSet shares = {lowering_.slot, lowering_.lane};
  const auto roams = [&](const Expr& atom) {
    return atom->reads || uses_any(atom, shares) || (passage && passage->may_change(atom));
  };
  Exprs of_thread;
  const auto fixed = [&](const Expr& atom) { return !roams(atom) && !uniformity_.varies(atom); };
  for (size_t axis = 0; axis < earlier.access.element.indices.size(); ++axis) {
    for (const Expr& atom : readable_atoms(earlier, later, axis, fixed)) {
      if (passage && passage->advances(atom)) return true;
      if (!roams(atom)) of_thread.push_back(atom);
    }
  }

  std::set<std::vector<int64_t>> seen;
  for (const int thread : threads_making(earlier, later)) {
    const ExprMap<Scalar> values = {{lowering_.thread(), {DType::Int32, thread}}};
    std::vector<int64_t> key;
    for (const Expr& atom : of_thread) key.push_back(evaluate(atom, values).value_or(Scalar{}).integer);
    if (!seen.insert(key).second) return false;
  }
  return true;
}

bool Hazards::conflict(const Touch& earlier, const Touch& later, const Passage* passage) const {
  const analysis::Access& a = earlier.access;
  const analysis::Access& b = later.access;
  if ((!a.writes() && !b.writes()) || (a.use == Use::Atomic && b.use == Use::Atomic)) return false;
  if (earlier.self_ordered && later.self_ordered && earlier.threads != later.threads) return false;
  if (!share_bytes(a.element.storage(), b.element.storage())) return false;
  if (!is_constant(later.reached, 1) && threads_making(earlier, later).size() <= 1) return false;
  // What a bulk store reads is free once it is awaited, and that counts as a read of its own.
  if (earlier.statement->is<BulkCopy>() && !a.single) return false;
  // Any of a warpgroup's threads may refill what its products read, once it has awaited them.
  const bool in_one_warpgroup = earlier.threads == later.threads && later.threads.count == warpgroup_size;
  if (in_one_warpgroup && later.statement->is<BulkCopy>() && b.writes() && is_read_by_product(earlier.statement))
    return false;
  // A copy counts where it is awaited, and the stages of a ring are kept apart by its waits.
  if (earlier.lands_later || (later.statement->is<Await>() && b.writes())) return false;
  const bool refills_ring = later.lands_later && !lowering_.awaited.contains(b.element.storage());
  if (refills_ring && earlier.statement->is<Await>() && a.writes()) return false;
  // The turns of a persistent block stand for different blocks, which may not write one element.
  const bool in_tensor = is_global(a.element) && !lowering_.overflow.contains(a.element.storage());
  const bool other_block = passage && passage->advances(lowering_.turn);
  if (in_tensor && other_block && a.use == Use::Write && b.use == Use::Write && earlier.statement == later.statement)
    return false;

  const bool comparable = a.single && b.single && a.element.storage() == b.element.storage() &&
                          a.element.buffer->type == b.element.buffer->type &&
                          same(a.element.buffer->shape, b.element.buffer->shape) &&
                          same(a.element.buffer->strides, b.element.buffer->strides);
  if (!comparable) return true;
  return !lie_apart(earlier, later) && !stays_in_one_thread(earlier, later, passage);
}

}  // namespace tilewright::gpu
