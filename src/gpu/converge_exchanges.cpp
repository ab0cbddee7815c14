#include <algorithm>

#include "analysis/convergence.h"
#include "gpu/hazards.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

bool is_exchanged_through(const Element& element, const Lowering& lowering) {
  return is_shared(element) || lowering.overflow.contains(element.storage());
}

// Threads that were held at a barrier here could be the very ones that it waits for.
bool waits_by_itself(const Stmt& statement) {
  if (const auto* atomic = statement->as<Atomic>())
    return atomic->kind == Atomic::Kind::Load || atomic->order != MemoryOrder::Relaxed;
  if (const auto* barrier = statement->as<Barrier>()) return barrier->kind != Barrier::Kind::Warp;
  return statement->is<Mbarrier>();
}

// Whether a Break or Continue in the statement can leave it.
bool leaves_round(const Stmt& statement) {
  if (const auto* jump = statement->as<Jump>()) return jump->kind != Jump::Kind::Return;
  const auto* branch = statement->as<If>();
  const auto in = [](const Block& arm) { return std::any_of(arm.begin(), arm.end(), leaves_round); };
  return branch && (in(branch->then_body) || in(branch->else_body));
}

// Finds the branches and loops within which two threads may use one element of a tile, one of them writing.
class Exchanges {
 public:
  Exchanges(const Stmt& statement, const Facts& facts, Threads threads, const Hazards& hazards,
            const Lowering& lowering)
      : hazards_(hazards), lowering_(lowering), threads_(threads) {
    scan(statement, facts, boolean(true));
  }

  bool lie_within(const Stmt& statement) const { return holders_.contains(statement); }

 private:
  // Returns the statement's accesses.
  std::vector<Touch> scan(const Stmt& statement, const Facts& facts, const Expr& reached) {
    std::vector<Touch> seen = hazards_.touches(statement, facts, threads_, is_one_step(statement));
    std::erase_if(seen, [&](const Touch& touch) { return !is_exchanged_through(touch.access.element, lowering_); });
    for (Touch& touch : seen) touch.reached = reached;
    if (is_one_step(statement)) return seen;

    bool found = false;
    const auto* branch = statement->as<If>();
    for_each_block(statement, [&](const Block& block) {
      const Expr taken = !branch                        ? boolean(true)
                         : &block == &branch->then_body ? branch->condition
                                                        : !branch->condition;
      Facts inner = facts.inside(statement, block);
      for (const Stmt& child : block) {
        const std::vector<Touch> more = scan(child, inner, reached && taken);
        found = found || lie_within(child) || conflict(seen, more, nullptr);
        seen.insert(seen.end(), more.begin(), more.end());
        inner.pass(child);
      }
    });
    if (found || (statement->is<For, Loop>() && rounds_conflict(statement, seen))) holders_.insert(statement);
    return seen;
  }

  bool rounds_conflict(const Stmt& loop, const std::vector<Touch>& touches) const {
    // A loop that each thread starts elsewhere comes to values that other threads have had.
    const bool in_step = loop->is<For>() && !hazards_.uniformity().varies(loop->as<For>()->begin);
    const Passage passage = in_step ? Passage(loop) : Passage(loop).without_round();
    return conflict(touches, touches, &passage);
  }

  bool conflict(const std::vector<Touch>& earlier, const std::vector<Touch>& later, const Passage* passage) const {
    return std::any_of(earlier.begin(), earlier.end(), [&](const Touch& a) {
      return std::any_of(later.begin(), later.end(), [&](const Touch& b) {
        // One store is taken to go to a new place in each round.
        const bool same_store = a.statement == b.statement && !a.access.reads() && !b.access.reads();
        return a.access.element.storage() == b.access.element.storage() && !same_store &&
               hazards_.conflict(a, b, passage);
      });
    });
  }

  const Hazards& hazards_;
  const Lowering& lowering_;
  Threads threads_;
  std::unordered_set<Stmt> holders_;
};

// Puts a statement that reads and writes one tile in two, so that a barrier can go between.
Block separate_updates(const Block& block, const Lowering& lowering) {
  Block result;
  for (Stmt statement : block) {
    const auto* store = statement->as<Store>();
    const auto* atomic = statement->as<Atomic>();
    const Element* target = store ? &store->target : atomic ? &atomic->target : nullptr;
    if (target && is_exchanged_through(*target, lowering)) {
      const auto in_tile = [&](const Expr& part) { return part->buffer && part->buffer->storage == target->storage(); };
      statement = map_exprs(statement, [&](const Expr& operand) {
        if (!contains(operand, in_tile)) return operand;
        Var value = variable("value", operand->type);
        result.push_back(stmt(Let{value, operand}, statement->where));
        return value;
      });
    }
    const auto descend = [&](const Block& inner) { return separate_updates(inner, lowering); };
    result.push_back(is_one_step(statement) ? statement : map_blocks(statement, descend));
  }
  return result;
}

bool has_own_vector_loop(const Block& block) {
  return std::any_of(block.begin(), block.end(), [](const Stmt& statement) {
    if (is_one_step(statement)) return statement->is<For>();
    bool found = false;
    for_each_block(statement, [&](const Block& inner) { found = found || has_own_vector_loop(inner); });
    return found;
  });
}

// A thread's own vectorized loop becomes an ordinary one if it needs barriers.
Block without_vector_exchanges(const Block& block, Facts facts, Threads threads, const Hazards& hazards,
                               const Lowering& lowering) {
  Block result;
  for (const Stmt& statement : block) {
    const auto* loop = statement->as<For>();
    if (loop && loop->kind == LoopKind::Vectorized) {
      const Stmt plain =
          separate_updates({stmt(For{loop->var, loop->begin, loop->end, loop->body}, statement->where)}, lowering)[0];
      result.push_back(Exchanges(plain, facts, threads, hazards, lowering).lie_within(plain) ? plain : statement);
    } else {
      result.push_back(statement->is<Distributed>() ? statement : map_blocks(statement, [&](const Block& inner) {
        return without_vector_exchanges(inner, facts.inside(statement, inner), threads, hazards, lowering);
      }));
    }
    facts.pass(statement);
  }
  return result;
}

Block converge_on(const Stmt& statement, const Facts& facts, Threads threads, const Hazards& hazards,
                  Lowering& lowering) {
  if (contains({statement}, waits_by_itself)) return {statement};
  const Exchanges exchanges(statement, facts, threads, hazards, lowering);
  if (!exchanges.lie_within(statement)) return {statement};
  lowering.remark(Remark::Kind::Choice, statement->where, "all threads step through this, to meet at its barriers");
  const auto within = [&](const Stmt& part) { return exchanges.lie_within(part) || leaves_round(part); };
  // What all threads agree on must stay so, as loops that hold barriers may depend on it.
  const analysis::Uniformity& uniformity = hazards.uniformity();
  const auto per_thread = [&](const Stmt& part) { return !part->is<Let>() || uniformity.varies(part->as<Let>()->var); };
  return analysis::converge({statement}, uniformity, {within, per_thread});
}

Block converge_all(const Block& block, Facts facts, Threads threads, const Hazards& hazards, Lowering& lowering) {
  Block result;
  for (const Stmt& statement : block) {
    if (is_one_step(statement)) {
      result.push_back(statement);
    } else if (hazards.uniformity().diverges(statement)) {
      append(result, converge_on(statement, facts, threads, hazards, lowering));
    } else {
      result.push_back(map_blocks(statement, [&](const Block& inner) {
        return converge_all(inner, facts.inside(statement, inner), threads_inside(statement, threads), hazards,
                            lowering);
      }));
    }
    facts.pass(statement);
  }
  return result;
}

}  // namespace

Block converge_exchanges(const Block& body, Lowering& lowering) {
  const Threads threads = lowering.threads(lowering.facts);
  Block result = separate_updates(body, lowering);
  if (has_own_vector_loop(result))
    result = without_vector_exchanges(result, lowering.facts, threads, Hazards(result, lowering), lowering);
  return converge_all(result, lowering.facts, threads, Hazards(result, lowering), lowering);
}

}  // namespace tilewright::gpu
