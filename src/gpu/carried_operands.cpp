#include "gpu/carried_operands.h"

#include "analysis/simplify.h"
#include "gpu/products.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// What differs from one round to the next, as far as the device compiler can tell.
class Changes {
 public:
  Changes(const Block& round, ExprSet counters)
      : vars_(std::move(counters)), waits_(contains(round, [](const Stmt& s) { return s->is<Mbarrier, Await>(); })) {
    while (spread(round, false)) {
    }
  }

  bool in(const Expr& expr) const {
    return contains(expr, [&](const Expr& part) {
      if (!part->buffer) return part.is(Op::Variable) && vars_.contains(part);
      return storages_.contains(part->buffer->storage) || (waits_ && part->buffer->memory() == Memory::Shared);
    });
  }
  // In the statement's own expressions.
  bool in(const Stmt& statement) const {
    bool found = false;
    for_each_expr(statement, [&](const Expr& expr) { found = found || in(expr); });
    return found;
  }

 private:
  bool spread(const Block& block, bool steered) {
    bool learned = false;
    for (const Stmt& statement : block) {
      const bool changes = steered || statement->is<Gemm, Reduce, Accumulate, Atomic, WarpOp, Call>() || in(statement);
      const Var declared = variable_of(statement);
      if (changes && declared.defined()) learned |= vars_.insert(declared).second;
      analysis::for_each_access(statement, [&](const analysis::Access& access) {
        const bool in_memory = is_shared(access.element) || is_global(access.element);
        // A counter has nothing but itself to change it.
        const bool counts = access.element.buffer->memory() == Memory::Local && statement->is<Store>() &&
                            analysis::effects_of(statement).reads.contains(access.element.storage());
        if (!access.writes() || !(changes || in_memory || counts) || storages_.contains(access.element.storage()))
          return;
        storages_.insert(access.element.storage());
        learned = true;
      });
      for_each_block(statement, [&](const Block& inner) { learned |= spread(inner, changes); });
    }
    return learned;
  }

  ExprSet vars_;
  analysis::StorageSet storages_;
  bool waits_;  // for what others write to shared memory
};

class Round {
 public:
  Round(const Block& body, ExprSet counters, const Block& kernel) : changes_(body, std::move(counters)) {
    for (const analysis::Access& access : accesses_in(kernel)) {
      if (is_fragment(access.element) && access.writes()) ++writes_to_come_[access.element.storage()];
    }
    std::unordered_set<Storage> renewed;
    scan(body, {}, renewed);
  }

  std::unordered_set<Stmt> suspects;

 private:
  struct Place {
    const Parallel* loop = nullptr;
    bool every_round = true;  // what runs here in one round runs in all
    bool nested = false;      // in a loop that has rounds of its own
  };

  // `renewed` holds the fragments all of whose elements this round has computed.
  void scan(const Block& block, Place place, std::unordered_set<Storage>& renewed) {
    for (const Stmt& statement : block) {
      if (const auto* gemm = statement->as<Gemm>()) {
        if (is_fragment(gemm->a.corner) && !place.nested && !renewed.contains(gemm->a.storage()) &&
            writes_to_come_[gemm->a.storage()] > 0)
          suspects.insert(statement);
        if (is_whole(gemm->c)) renewed.insert(gemm->c.storage());
      }
      if (const auto* store = statement->as<Store>(); store && is_fragment(store->target)) note(*store, place, renewed);

      Place inner = place;
      if (statement->is<Parallel>()) inner.loop = statement->as<Parallel>();
      inner.every_round &=
          !changes_.in(statement) && !statement->is<Loop>() &&
          !(statement->is<For>() && contains({statement}, [](const Stmt& s) { return s->is<Jump>(); }));
      inner.nested |= statement->is<For, Loop>();
      std::optional<std::unordered_set<Storage>> on_all_paths;
      if (statement->is<For, Loop>()) on_all_paths = renewed;
      for_each_block(statement, [&](const Block& body) {
        std::unordered_set<Storage> after = renewed;
        scan(body, inner, after);
        if (on_all_paths) std::erase_if(after, [&](const Storage& s) { return !on_all_paths->contains(s); });
        on_all_paths = std::move(after);
      });
      if (on_all_paths) renewed = std::move(*on_all_paths);
    }
  }

  void note(const Store& store, Place place, std::unordered_set<Storage>& renewed) {
    const Storage& fragment = store.target.storage();
    if (!is_new(store.value, renewed)) return void(renewed.erase(fragment));
    if (place.loop && covers(*place.loop, store.target)) renewed.insert(fragment);
    // Pieces will do if each round writes the same ones, and nothing else writes any.
    if (place.every_round && !changes_.in(offset_of(store.target))) --writes_to_come_[fragment];
  }

  // Whether an instruction in this round makes the value.
  bool is_new(const Expr& value, const std::unordered_set<Storage>& renewed) const {
    if (value.is(Op::Load) && is_fragment(value->element())) return renewed.contains(value->buffer->storage);
    if (!value.is(Op::Select)) return changes_.in(value);
    const auto will_do = [&](const Expr& arm) { return arm.is(Op::Constant) || is_new(arm, renewed); };
    return changes_.in(value) && will_do(value[1]) && will_do(value[2]);
  }

  Changes changes_;
  StorageMap<int> writes_to_come_;  // the kernel's writes, less the pieces that this round has renewed
};

}  // namespace

Block products_with_carried_operands(const Block& round, ExprSet counters, const Block& kernel,
                                     const analysis::Facts& here, const Lowering& lowering) {
  Block products;
  if (!contains(round, [](const Stmt& s) { return s->is<Gemm>() && is_fragment(s->as<Gemm>()->a.corner); })) return {};
  const std::unordered_set<Stmt> suspects = Round(round, std::move(counters), kernel).suspects;
  analysis::walk_with_facts(round, here, [&](const Stmt& statement, const analysis::Facts& facts) {
    if (!suspects.contains(statement)) return;
    const Gemm& gemm = *statement->as<Gemm>();
    if (gemm.a.buffer()->type != DType::Float32 && has_warpgroups(gemm, lowering.threads(facts), lowering))
      products.push_back(statement);
  });
  return products;
}

}  // namespace tilewright::gpu
