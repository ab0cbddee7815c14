#include "analysis/thread_scopes.h"

#include <algorithm>

#include "analysis/agreement.h"
#include "analysis/roles.h"
#include "analysis/split_variables.h"
#include "analysis/thread_values.h"
#include "analysis/threads.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

bool needs_whole_warps(const Stmt& statement) {
  return is_tile_operation(statement) || statement->is(Barrier::Kind::Scope);
}

// Whether threads may pass data to each other through shared memory within this block, and so need a barrier in it.
bool exchanges_data(const Block& block) {
  std::vector<Access> accesses = accesses_in(block);
  std::erase_if(accesses, [](const Access& access) { return access.element.buffer->memory() != Memory::Shared; });
  return std::any_of(accesses.begin(), accesses.end(), [&](const Access& write) {
    return write.writes() && std::any_of(accesses.begin(), accesses.end(), [&](const Access& other) {
             const bool both_atomic = write.use == Use::Atomic && other.use == Use::Atomic;
             return other.element.storage() == write.element.storage() && other.reads() && !both_atomic &&
                    &other != &write;
           });
  });
}

bool needs_scope(const If& branch) {
  // A scope would hide that its threads leave a loop without the others.
  const bool jumps = jumps_out(branch.then_body) || jumps_out(branch.else_body);
  return contains(branch.then_body, needs_whole_warps) || contains(branch.else_body, needs_whole_warps) ||
         (!jumps && (exchanges_data(branch.then_body) || exchanges_data(branch.else_body)));
}

void conjuncts(const Expr& condition, Exprs& parts) {
  if (!condition.is(Op::And)) return parts.push_back(condition);
  conjuncts(condition[0], parts);
  conjuncts(condition[1], parts);
}

class ScopeFinder {
 public:
  explicit ScopeFinder(const Kernel& kernel) : kernel_(kernel), uniformity_(kernel.body, kernel.thread) {}

  Block run(const Block& block, Threads scope) {
    Block result;
    for (const Stmt& statement : block) {
      values_.pass(statement);
      if (statement->is<If>() && uniformity_.diverges(statement) && needs_scope(*statement->as<If>())) {
        if (const std::optional<Block> scopes = split(*statement->as<If>(), scope, statement->where)) {
          append(result, *scopes);
          continue;
        }
      }
      const Threads threads = threads_inside(statement, scope);
      result.push_back(map_blocks(statement, [&](const Block& body) { return run(body, threads); }));
    }
    return result;
  }

 private:
  // A scope for each run of threads that agree, or nothing if the condition is not a function of the thread index.
  std::optional<Block> split(const If& branch, Threads scope, const Location& where) {
    Exprs parts;
    conjuncts(branch.condition, parts);
    Expr by_thread = boolean(true);
    Expr common = boolean(true);
    for (const Expr& part : parts) {
      Expr& side = uniformity_.varies(part) ? by_thread : common;
      side = side && part;
    }
    by_thread = values_.written_out(by_thread);

    std::vector<bool> taken;
    for (int thread = scope.first; thread < scope.end(); ++thread) {
      const std::optional<bool> holds = outcome_in(by_thread, kernel_.thread, thread);
      if (!holds) return std::nullopt;
      taken.push_back(*holds);
    }

    Block result;
    for (auto begin = taken.begin(); begin != taken.end();) {
      const auto end = std::find(begin, taken.end(), !*begin);
      const Threads threads{scope.first + static_cast<int>(begin - taken.begin()), static_cast<int>(end - begin)};
      Block body = branch.else_body;
      if (*begin)
        body = is_constant(common, 1) ? branch.then_body : Block{stmt(If{common, branch.then_body, body}, where)};
      begin = end;
      if (body.empty()) continue;
      if (threads.first % 32 != 0 || (threads.count % 32 != 0 && end != taken.end())) {
        const auto arm = [&](const Block& block, bool is_taken) {
          const auto first = std::find(taken.begin(), taken.end(), is_taken);
          const bool is_one_run = !std::count(std::find(first, taken.end(), !is_taken), taken.end(), is_taken);
          return run(is_one_run ? serialized(block, scope.first + static_cast<int>(first - taken.begin())) : block,
                     scope);
        };
        return Block{stmt(If{branch.condition, arm(branch.then_body, true), arm(branch.else_body, false)}, where)};
      }
      result.push_back(stmt(ThreadScope{threads.first, threads.count, run(body, threads)}, where));
    }
    return result;
  }

  // Under a condition like `tx == 0`, parallel loops have no whole warp to share them. The arm's first thread runs
  // them.
  Block serialized(const Block& block, int first) const {
    Block result;
    for (const Stmt& statement : block) {
      const auto* loop = statement->as<Parallel>();
      if (!loop || contains(loop->body, [](const Stmt& s) { return s->is<Accumulate, WarpOp>(); })) {
        const bool keeps_first = !loop && !uniformity_.diverges(statement);
        result.push_back(keeps_first ? map_blocks(statement, [&](const Block& b) { return serialized(b, first); })
                                     : statement);
        continue;
      }
      const Block nest = serial_nest(*loop, LoopKind::Serial, statement->where);
      append(result, when(eq(kernel_.thread, first), nest, statement->where));
    }
    return result;
  }

  const Kernel& kernel_;
  Uniformity uniformity_;
  ThreadValues values_{kernel_.thread, uniformity_};
};

void refuse_divergent_tiles(const Block& block, const Uniformity& uniformity, const Stmt& cause) {
  for (const Stmt& statement : block) {
    if (cause && is_tile_operation(statement)) {
      const std::string line = cause->where ? " (line " + std::to_string(cause->where->line) + ")" : "";
      fail(statement->where,
           "this tile operation is shared by the block, but only some threads may reach it\n"
           "it stands under a branch or loop" +
               line +
               " that depends on the thread\n"
               "help: branch on a run of whole warps, such as `tx < 128`, or write a T.serial loop");
    }
    if (statement->is<Parallel>()) continue;
    const Stmt& inner = !cause && uniformity.diverges(statement) ? statement : cause;
    for_each_block(statement, [&](const Block& body) { refuse_divergent_tiles(body, uniformity, inner); });
  }
}

// A variable may differ between threads at one time, and steer all of them alike at another.
Kernel with_variables_split(Kernel kernel) {
  const Uniformity uniformity(kernel.body, kernel.thread);
  const auto parts_threads = [&](const Stmt& s) { return uniformity.diverges(s) && contains({s}, needs_whole_warps); };
  if (!contains(kernel.body, parts_threads)) return kernel;
  const StorageSet exposed = exposed_in(kernel.body);
  const Effects effects = effects_of(kernel.body);
  for (const Storage& storage : effects.writes) {
    if (uniformity.varies(storage) && is_constant(product(storage->shape), 1) && !exposed.contains(storage))
      kernel.body = split_variable(kernel.body, storage);
  }
  return kernel;
}

}  // namespace

Block find_thread_scopes(const Kernel& kernel) {
  const Kernel split = with_variables_split(kernel);
  Block body = split_locals_by_role(ScopeFinder(split).run(split.body, {0, kernel.thread_count()}));
  body = agree_on_steering(body, kernel.thread);
  refuse_divergent_tiles(body, Uniformity(body, kernel.thread), nullptr);
  return body;
}

}  // namespace tilewright::analysis
