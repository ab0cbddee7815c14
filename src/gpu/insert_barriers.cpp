#include <algorithm>
#include <unordered_map>

#include "gpu/hazards.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// The accesses made since the last barrier.
using Unordered = std::vector<Touch>;

// Each access is compared with all of those, so a very long stretch gets a barrier that it may not need.
constexpr size_t most_unordered = 256;

bool merge(Unordered& into, const Unordered& more) {
  const size_t before = into.size();
  for (const Touch& touch : more) {
    const auto repeats = [&](const Touch& other) {
      return other.statement == touch.statement && other.access.use == touch.access.use &&
             same(other.earlier_round, touch.earlier_round) && other.changed == touch.changed &&
             other.access.element.buffer == touch.access.element.buffer &&
             same(other.access.element.indices, touch.access.element.indices);
    };
    if (std::none_of(into.begin(), into.end(), repeats)) into.push_back(touch);
  }
  return into.size() > before;
}

// The accesses as a loop's next round sees them or, with no `round`, as what follows it does. Either may declare the
// same variables again, with other values.
Unordered seen_later(Unordered touches, const Var& round, const std::shared_ptr<const ExprSet>& declared) {
  for (Touch& touch : touches) {
    touch.earlier_round = round;
    touch.changed = declared;
  }
  return touches;
}

// Whether this is a loop that is sure to reach a barrier before it touches memory, as one that awaits a ring does.
bool opens_with_barrier(const Stmt& statement, const Facts& facts) {
  const auto* loop = statement->as<For>();
  if (!loop || !facts.proves(loop->begin < loop->end)) return false;
  const auto first =
      std::find_if(loop->body.begin(), loop->body.end(), [](const Stmt& s) { return !s->is<Await, Fence>(); });
  return first != loop->body.end() && (*first)->is<Barrier>() && (*first)->as<Barrier>()->kind == Barrier::Kind::Scope;
}

class BarrierInserter {
 public:
  BarrierInserter(const Block& body, const Lowering& lowering) : hazards_(body, lowering) {}

  struct Scope {
    Threads threads;
    bool self_ordered = false;
  };

  // `escaped` gathers what is unordered where a Jump leaves.
  Block run(const Block& block, Facts facts, Scope scope, Unordered& unordered, Unordered& escaped) {
    Block result;
    for (const Stmt& statement : block) {
      const bool indivisible = is_indivisible(statement);
      const Unordered all = touches(statement, facts, scope, true);
      const Unordered own = indivisible ? all : touches(statement, facts, scope, false);
      const bool after_barrier = needs_barrier_before(statement, unordered, all);
      if (after_barrier) pass_barrier(unordered, scope);
      merge(unordered, own);
      if (const auto* barrier = statement->as<Barrier>();
          barrier && (barrier->kind == Barrier::Kind::Scope || barrier->kind == Barrier::Kind::Grid)) {
        pass_barrier(unordered, scope);
      }
      if (indivisible && analysis::jumps_out({statement})) merge(escaped, unordered);
      const Stmt ordered = indivisible ? statement : descend(statement, facts, scope, unordered, escaped);
      if (after_barrier && !opens_with_barrier(ordered, facts)) result.push_back(stmt(Barrier{}, statement->where));
      result.push_back(ordered);
      facts.pass(statement);
    }
    return result;
  }

 private:
  // No barrier can go inside it.
  bool is_indivisible(const Stmt& statement) const {
    return is_one_step(statement) || !statement->is<If, For, Loop, ThreadScope>() ||
           hazards_.uniformity().diverges(statement);
  }

  Unordered touches(const Stmt& statement, const Facts& facts, Scope scope, bool nested) const {
    Unordered found = hazards_.touches(statement, facts, scope.threads, nested);
    for (Touch& touch : found) touch.self_ordered |= scope.self_ordered;
    return found;
  }

  static void pass_barrier(Unordered& unordered, Scope scope) {
    std::erase_if(unordered, [&](const Touch& touch) { return scope.threads.contains(touch.threads); });
  }

  // A barrier before a loop or branch serves all of it. A scope orders its own threads within.
  bool needs_barrier_before(const Stmt& statement, const Unordered& unordered, const Unordered& coming) const {
    if (unordered.size() > most_unordered && !coming.empty()) return true;
    const auto* inner = statement->as<ThreadScope>();
    return std::any_of(unordered.begin(), unordered.end(), [&](const Touch& earlier) {
      if (inner && Threads{inner->first, inner->count}.contains(earlier.threads)) return false;
      return std::any_of(coming.begin(), coming.end(),
                         [&](const Touch& later) { return hazards_.conflict(earlier, later); });
    });
  }

  Stmt descend(const Stmt& statement, const Facts& facts, Scope scope, Unordered& unordered, Unordered& escaped) {
    if (const auto* inner = statement->as<ThreadScope>()) {
      const Unordered all = touches(statement, facts, scope, true);
      const Scope narrower{{inner->first, inner->count}, !all.empty() && all[0].self_ordered};
      Unordered inside = unordered;
      std::erase_if(inside, [&](const Touch& touch) { return !narrower.threads.contains(touch.threads); });
      merge(unordered, all);
      return map_blocks(statement, [&](const Block& body) {
        return run(body, facts.inside(statement, body), narrower, inside, escaped);
      });
    }
    Unordered after;
    const Stmt result = map_blocks(statement, [&](const Block& body) {
      const Facts inner = facts.inside(statement, body);
      if (statement->is<If>()) {
        Unordered state = unordered;
        Block ordered = run(body, inner, scope, state, escaped);
        merge(after, state);
        return ordered;
      }
      merge(after, unordered);
      return run_loop(statement, body, inner, scope, after);
    });
    unordered = after;
    return result;
  }

  // What a loop needs within does not depend on what comes before it. Each is therefore ordered only once, however
  // often the loops around it go round: otherwise a nest would take exponential time.
  Block run_loop(const Stmt& loop, const Block& body, const Facts& facts, Scope scope, Unordered& after) {
    const size_t number = next_loop_++;
    if (!loops_.contains(number)) loops_.emplace(number, order_loop(loop, body, facts, scope));
    const OrderedLoop& ordered = loops_.at(number);
    next_loop_ = ordered.next_loop;
    merge(after, ordered.leaving);
    return ordered.body;
  }

  struct OrderedLoop {
    Block body;
    Unordered leaving;
    size_t next_loop;
  };

  // Goes round until the back edge brings nothing new.
  OrderedLoop order_loop(const Stmt& loop, const Block& body, const Facts& facts, Scope scope) {
    const auto changed = std::make_shared<const ExprSet>(declared_in({loop}));
    const size_t first_inner_loop = next_loop_;
    Unordered carried;
    while (true) {
      next_loop_ = first_inner_loop;
      Unordered state = carried;
      Unordered escaped;
      Block ordered = run(body, facts, scope, state, escaped);
      merge(state, escaped);
      const Var round = loop->is<For>() ? loop->as<For>()->var : Var();
      if (merge(carried, seen_later(state, round, changed))) continue;
      return {std::move(ordered), seen_later(state, {}, changed), next_loop_};
    }
  }

  Hazards hazards_;
  std::unordered_map<size_t, OrderedLoop> loops_;  // by their order in the text
  size_t next_loop_ = 0;
};

}  // namespace

Block insert_barriers(const Block& body, Lowering& lowering) {
  Unordered unordered;
  Unordered escaped;
  Block result =
      BarrierInserter(body, lowering).run(body, lowering.facts, {lowering.threads(lowering.facts)}, unordered, escaped);
  walk(result, [&](const Stmt& statement) {
    if (statement->is<Barrier>() && statement->as<Barrier>()->kind == Barrier::Kind::Scope)
      lowering.remark(Remark::Kind::Choice, statement->where, "barrier");
  });
  return result;
}

}  // namespace tilewright::gpu
