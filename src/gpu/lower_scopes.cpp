#include <algorithm>

#include "analysis/simplify.h"
#include "gpu/passes.h"
#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

class ScopeLowering {
 public:
  ScopeLowering(const Block& body, const Lowering& lowering) : lowering_(lowering) {
    walk(body, [&](const Stmt& statement) {
      if (const auto* barrier = statement->as<Barrier>(); barrier && barrier->kind == Barrier::Kind::Named) {
        if (const std::optional<int64_t> id = as_integer(barrier->id)) std::erase(free_, *id);
      }
    });
  }

  Block run(const Block& block, Threads threads) {
    Block result;
    for (const Stmt& statement : block) {
      const Location& where = statement->where;
      if (const auto* work = statement->as<Distributed>()) {
        append(result, run(work->body, threads));
      } else if (const auto* scope = statement->as<ThreadScope>()) {
        const Threads members = threads_inside(statement, threads);
        append(result, when(is_member(members, threads), run(scope->body, members), where));
      } else if (statement->is(Barrier::Kind::Scope)) {
        result.push_back(stmt(barrier_of(threads, where), where));
      } else {
        result.push_back(map_blocks(statement, [&](const Block& inner) { return run(inner, threads); }));
      }
    }
    return result;
  }

 private:
  Expr is_member(Threads scope, Threads outer) const {
    // The branch between the roles has already chosen the consumers.
    if (!lowering_.producer.empty()) return boolean(true);
    const Var& thread = lowering_.thread();
    return (scope.first > outer.first ? scope.first <= thread : boolean(true)) &&
           (scope.end() < outer.end() ? thread < scope.end() : boolean(true));
  }

  Barrier barrier_of(Threads threads, const Location& where) {
    if (threads.count == lowering_.kernel.threads) return {};
    if (threads.count <= warp_size) return {Barrier::Kind::Warp};
    const auto index = static_cast<size_t>(std::find(named_.begin(), named_.end(), threads) - named_.begin());
    if (index == named_.size()) named_.push_back(threads);
    if (index >= free_.size())
      fail(where,
           "this kernel needs more than the 16 barriers that a block has\nhelp: use fewer different groups of threads");
    return {Barrier::Kind::Named, free_[index], round_up(threads.count, warp_size)};
  }

  const Lowering& lowering_;
  std::vector<int64_t> free_ = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  std::vector<Threads> named_;
};

}  // namespace

Block lower_scopes(const Block& body, Lowering& lowering) {
  return analysis::remove_dead_code(ScopeLowering(body, lowering).run(body, {0, lowering.kernel.threads}));
}

}  // namespace tilewright::gpu
