#include "gpu/carried_operands.h"
#include "gpu/passes.h"
#include "gpu/split_roles.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// Why the compiler may not add a producer, or nothing if it may.
std::string_view producer_obstacle(const Block& body, const Lowering& lowering) {
  const auto is_explicit = [](const Stmt& s) {
    return s->is<Jump, ThreadScope, Mbarrier, Await, SetRegisters, Call>() || s->is(Barrier::Kind::Named) ||
           s->is(Barrier::Kind::Grid);
  };
  const Options& options = lowering.function->options;
  const int threads = lowering.source->thread_count();
  if (!options.allow_producer || !options.implicit_barriers) return "the pass configs rule it out";
  if (threads % warpgroup_size != 0 || threads + warpgroup_size > 1024)
    return "the block's threads must be a multiple of 128, below 1024";
  if (contains(body, is_explicit)) return "the program has warp roles, waits, jumps or calls of its own";
  return contains(body, [](const Stmt& s) { return s->is<Gemm>(); }) ? "" : "the kernel has no product on tensor cores";
}

void explain_refusal(const Block& body, std::string_view reason, Lowering& lowering) {
  walk(body, [&](const Stmt& statement) {
    if (const auto* loop = statement->as<For>(); loop && loop->kind == LoopKind::Pipelined && loop->stages > 0)
      lowering.remark(Remark::Kind::Missed, statement->where, "no producer with TMA loads: " + std::string(reason));
  });
}

// Turns are dealt out in advance, so they must be of equal length, and none may wait for another.
bool may_persist(const Block& body, const Lowering& lowering) {
  const ExprSet coordinates(lowering.source->block.begin(), lowering.source->block.end());
  if (!products_with_carried_operands(body, coordinates, body, lowering.facts, lowering).empty()) return false;
  ExprSet per_block = declared_in(body);
  per_block.insert(coordinates.begin(), coordinates.end());
  return lowering.plan.persistent && !contains(body, [&](const Stmt& s) {
           if (const auto* loop = s->as<For>(); loop && loop->kind == LoopKind::Pipelined)
             return uses_any(loop->end - loop->begin, per_block);
           return s->is<Loop, Print>() || (s->is<Atomic>() && !is_plain_sum(*s->as<Atomic>()));
         });
}

}  // namespace

Block add_producer(const Block& body, Lowering& lowering) {
  if (!lowering.plan.producer || !lowering.chip.is_hopper()) return body;
  if (const std::string_view obstacle = producer_obstacle(body, lowering); !obstacle.empty()) {
    explain_refusal(body, obstacle, lowering);
    return body;
  }
  Lowering attempt = lowering;
  const bool persistent = may_persist(body, lowering);
  std::optional<Roles> roles = split_roles(body, persistent ? lowering.plan.outer_stages : 1, attempt);
  if (!roles) {
    explain_refusal(
        body, "too few of the loads are plain copies of whole tiles from rows that lie a multiple of 16 bytes apart",
        lowering);
    return body;
  }

  const Location& where = lowering.source->where;
  if (persistent) {
    attempt.turn = variable("turn");
    attempt.turns = variable("turns");
    for (Role* role : {&roles->producer, &roles->consumers})
      role->work = {stmt(For{attempt.turn, 0, attempt.turns, role->work, LoopKind::Rolled}, where)};
    attempt.remark(Remark::Kind::Choice, where, "persistent: each resident block takes several of the grid's in turn");
  }
  const auto joined = [](Role role) { return append(role.declarations, role.work), role.declarations; };
  attempt.producer = joined(roles->producer);
  lowering = attempt;
  return joined(roles->consumers);
}

}  // namespace tilewright::gpu
