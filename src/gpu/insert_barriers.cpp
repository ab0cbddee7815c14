#include <algorithm>
#include <span>

#include "gpu/hazards.h"
#include "gpu/passes.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// An access that no barrier has followed yet.
struct Pending {
  const Touch* touch;
  const Passage* passage = nullptr;  // the last that it made, if any

  auto operator<=>(const Pending&) const = default;
};
using Unordered = std::vector<Pending>;  // a sorted set

// Each access is compared with all of those, so a very long stretch gets a barrier that it may not need.
constexpr size_t most_unordered = 256;

// Returns whether any was new.
bool merge(Unordered& into, const Unordered& more) {
  Unordered both;
  both.reserve(into.size() + more.size());
  std::set_union(into.begin(), into.end(), more.begin(), more.end(), std::back_inserter(both));
  into.swap(both);
  return into.size() > both.size();
}

Unordered pending(std::span<const Touch> touches) {
  Unordered result;
  result.reserve(touches.size());
  for (const Touch& touch : touches) result.push_back({&touch});
  return result;
}

Unordered after(const Passage& passage, Unordered unordered) {
  for (Pending& each : unordered) each.passage = &passage;
  unordered.erase(std::unique(unordered.begin(), unordered.end()), unordered.end());
  return unordered;
}

void pass_barrier(Unordered& unordered, Threads threads) {
  std::erase_if(unordered, [&](const Pending& each) { return threads.contains(each.touch->threads); });
}

// Whether this is a loop that is sure to reach a barrier before it touches memory, as one that awaits a ring does.
bool opens_with_barrier(const Stmt& statement, const Facts& facts) {
  const auto* loop = statement->as<For>();
  if (!loop || !facts.proves(loop->begin < loop->end)) return false;
  const auto first =
      std::find_if(loop->body.begin(), loop->body.end(), [](const Stmt& s) { return !s->is<Await, Fence>(); });
  return first != loop->body.end() && (*first)->is(Barrier::Kind::Scope);
}

struct OrderedLoop {
  Passage back_edge;
  Passage exit;
  Block body;
  Unordered leaving;
};

// A statement, surveyed once however often the loops around it go round.
struct Step {
  Stmt statement;
  Facts facts;
  Threads threads;
  bool indivisible;  // no barrier can go inside it
  // Its accesses, among all in the order of the text. Those of `blocks` begin at `nested`.
  size_t first = 0;
  size_t nested = 0;
  size_t end = 0;
  std::vector<std::vector<Step>> blocks;  // unless it is indivisible
  std::unique_ptr<OrderedLoop> loop;      // once it is ordered
};

class BarrierInserter {
 public:
  BarrierInserter(const Block& body, const Lowering& lowering)
      : hazards_(body, lowering), steps_(survey(body, lowering.facts, lowering.threads(lowering.facts), false)) {}

  Block run() {
    Unordered unordered;
    Unordered escaped;
    return order(steps_, unordered, escaped);
  }

 private:
  std::vector<Step> survey(const Block& block, Facts facts, Threads threads, bool self_ordered) {
    std::vector<Step> steps;
    for (const Stmt& statement : block) {
      const bool indivisible = is_one_step(statement) || !statement->is<If, For, Loop, ThreadScope>() ||
                               hazards_.uniformity().diverges(statement);
      Step step{statement, facts, threads, indivisible, touches_.size()};
      for (Touch& touch : hazards_.touches(statement, facts, threads, indivisible)) {
        touch.self_ordered |= self_ordered;
        touches_.push_back(std::move(touch));
      }
      step.nested = touches_.size();
      const auto survey_inner = [&](const Block& inner) {
        step.blocks.push_back(survey(inner, facts.inside(statement, inner), threads_inside(statement, threads),
                                     self_ordered || orders_itself(statement)));
      };
      if (!indivisible) for_each_block(statement, survey_inner);
      step.end = touches_.size();
      steps.push_back(std::move(step));
      facts.pass(statement);
    }
    return steps;
  }

  std::span<const Touch> touches(size_t first, size_t end) const { return {touches_.data() + first, end - first}; }

  // `escaped` gathers what is unordered where a Jump leaves.
  Block order(std::vector<Step>& steps, Unordered& unordered, Unordered& escaped) const {
    Block result;
    for (Step& step : steps) {
      const Stmt& statement = step.statement;
      const bool after_barrier = needs_barrier_before(step, unordered);
      if (after_barrier) pass_barrier(unordered, step.threads);
      merge(unordered, pending(touches(step.first, step.nested)));
      if (statement->is(Barrier::Kind::Scope) || statement->is(Barrier::Kind::Grid))
        pass_barrier(unordered, step.threads);
      if (step.indivisible && analysis::jumps_out({statement})) merge(escaped, unordered);
      const Stmt ordered = step.indivisible ? statement : descend(step, unordered, escaped);
      if (after_barrier && !opens_with_barrier(ordered, step.facts))
        result.push_back(stmt(Barrier{}, statement->where));
      result.push_back(ordered);
    }
    return result;
  }

  // A barrier before a loop or branch serves all of it. A scope orders its own threads within.
  bool needs_barrier_before(const Step& step, const Unordered& unordered) const {
    const std::span<const Touch> coming = touches(step.first, step.end);
    if (coming.empty() || unordered.empty()) return false;
    if (unordered.size() > most_unordered) return true;
    const bool is_scope = step.statement->is<ThreadScope>();
    const Threads inside = threads_inside(step.statement, step.threads);
    Unordered all;
    Unordered writes;  // all that a read can conflict with
    for (const Pending& earlier : unordered) {
      if (is_scope && inside.contains(earlier.touch->threads)) continue;
      all.push_back(earlier);
      if (earlier.touch->access.writes()) writes.push_back(earlier);
    }
    return std::any_of(coming.begin(), coming.end(), [&](const Touch& later) {
      const Unordered& rivals = later.access.writes() ? all : writes;
      return std::any_of(rivals.begin(), rivals.end(), [&](const Pending& earlier) {
        return hazards_.conflict(*earlier.touch, later, earlier.passage);
      });
    });
  }

  Stmt descend(Step& step, Unordered& unordered, Unordered& escaped) const {
    Unordered before = unordered;
    if (step.statement->is<For, Loop>()) {
      // What a loop needs within does not depend on what comes before it.
      if (!step.loop) step.loop = order_loop(step);
      merge(unordered, step.loop->leaving);
      return map_blocks(step.statement, [&](const Block&) { return step.loop->body; });
    }
    if (step.statement->is<ThreadScope>()) {
      const Threads inside = threads_inside(step.statement, step.threads);
      std::erase_if(before, [&](const Pending& each) { return !inside.contains(each.touch->threads); });
      merge(unordered, pending(touches(step.first, step.end)));
      return map_blocks(step.statement, [&](const Block&) { return order(step.blocks[0], before, escaped); });
    }
    unordered.clear();
    auto arm = step.blocks.begin();
    return map_blocks(step.statement, [&](const Block&) {
      Unordered state = before;
      Block ordered = order(*arm++, state, escaped);
      merge(unordered, state);
      return ordered;
    });
  }

  // Goes round until the back edge brings nothing new.
  std::unique_ptr<OrderedLoop> order_loop(Step& step) const {
    const Passage back_edge(step.statement);
    auto loop = std::make_unique<OrderedLoop>(OrderedLoop{back_edge, back_edge.without_round()});
    Unordered carried;
    Unordered state;
    do {
      state = carried;
      Unordered escaped;
      loop->body = order(step.blocks[0], state, escaped);
      merge(state, escaped);
    } while (merge(carried, after(loop->back_edge, state)));
    loop->leaving = after(loop->exit, state);
    return loop;
  }

  Hazards hazards_;
  std::vector<Touch> touches_;
  std::vector<Step> steps_;
};

}  // namespace

Block insert_barriers(const Block& body, Lowering& lowering) {
  Block result = BarrierInserter(body, lowering).run();
  walk(result, [&](const Stmt& statement) {
    if (statement->is(Barrier::Kind::Scope)) lowering.remark(Remark::Kind::Choice, statement->where, "barrier");
  });
  return result;
}

}  // namespace tilewright::gpu
