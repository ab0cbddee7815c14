#include "gpu/registers.h"

#include <algorithm>

#include "analysis/stand_ins.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// Whether a statement's effect depends on which threads run it, or on how many.
bool counts_threads(const Stmt& statement, const Var& thread) {
  bool found = statement->is<ThreadScope, WarpOp, Print, Call, Mbarrier, SetRegisters>() ||
               (statement->is<Barrier>() && statement->as<Barrier>()->kind != Barrier::Kind::Scope);
  for_each_expr(statement, [&](const Expr& expr) {
    found |= contains(expr, [&](const Expr& part) { return same(part, thread) || analysis::is_opaque(part); });
  });
  return found;
}

bool is_blind_to_threads(const Block& block, const Var& thread) {
  return std::all_of(block.begin(), block.end(), [&](const Stmt& statement) {
    const auto* loop = statement->as<Parallel>();
    if (!loop) {
      bool blind = !statement->is<Atomic>() && !counts_threads(statement, thread);
      for_each_block(statement, [&](const Block& inner) { blind = blind && is_blind_to_threads(inner, thread); });
      return blind;
    }
    // A local that outlives an iteration would show which iterations a thread ran.
    const analysis::StorageSet own = analysis::allocated_in(loop->body);
    const analysis::StorageSet written = analysis::effects_of(statement).writes;
    const auto outlives = [&](const Storage& storage) {
      return storage->memory == Memory::Local && !own.contains(storage);
    };
    return !loop->placement && std::none_of(written.begin(), written.end(), outlives) &&
           !contains({statement}, [&](const Stmt& s) { return counts_threads(s, thread); });
  });
}

}  // namespace

int registers_wanted(const ir::Kernel& kernel) {
  analysis::StorageSet resident;
  walk(kernel.body, [&](const Stmt& statement) {
    if (const auto* gemm = statement->as<Gemm>()) {
      resident.insert(gemm->c.storage());
      resident.insert(gemm->a.storage());
    }
    if (!statement->is<For>() || !contains({statement}, [](const Stmt& s) { return s->is<Gemm>(); })) return;
    // What a round reads before it writes is carried round the loop.
    analysis::StorageSet seen;
    for (const analysis::Access& access : accesses_in({statement})) {
      if (access.reads() && !seen.contains(access.element.storage())) resident.insert(access.element.storage());
      seen.insert(access.element.storage());
    }
  });
  int64_t bytes = 0;
  for (const Storage& storage : resident) bytes += storage->memory == Memory::Fragment ? bytes_of(storage) : 0;
  constexpr int for_the_rest = 48;
  return static_cast<int>(std::min<int64_t>(bytes / 4 / kernel.thread_count(), 1 << 20)) + for_the_rest;
}

ir::Kernel with_enough_threads(const ir::Kernel& kernel, const Options& options) {
  // Past this, more threads only get fewer registers each.
  constexpr int most_threads = 256;
  constexpr int sure_to_spill = 288;
  const auto needs_more = [](const ir::Kernel& k) {
    return 2 * k.thread_count() <= most_threads && registers_wanted(k) > sure_to_spill;
  };
  ir::Kernel result = kernel;
  const bool free_to_choose =
      options.implicit_barriers && kernel.placements.empty() && kernel.min_blocks_per_processor == 0;
  if (!needs_more(kernel) || !free_to_choose || !is_blind_to_threads(kernel.body, kernel.thread)) return result;
  while (needs_more(result)) result.threads = {2 * result.thread_count(), 1, 1};
  return result;
}

}  // namespace tilewright::gpu
