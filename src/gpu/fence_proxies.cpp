#include <algorithm>

#include "gpu/hazards.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::StorageSet;

namespace {

class ProxyFences {
 public:
  ProxyFences(const Block& body, const Lowering& lowering) {
    StorageSet loaded;
    walk(body, [&](const Stmt& statement) {
      const bool in_background = statement->is<Wgmma, BulkCopy>();
      analysis::for_each_access(statement, [&](const analysis::Access& access) {
        if (!is_shared(access.element)) return;
        if (in_background) used_in_background_.insert(access.element.storage());
        if (in_background && access.writes()) loaded.insert(access.element.storage());
        if (!in_background && access.reads()) read_by_threads_.insert(access.element.storage());
      });
    });
    if (contains(body, [](const Stmt& s) { return s->is(Mbarrier::Kind::ArriveAfterCopies); })) {
      for (const Storage& tile : lowering.awaited) {
        if (used_in_background_.contains(tile)) announced_.insert(tile);
      }
    }
    arrivals_free_tiles_ = loaded.intersects(read_by_threads_);
  }

  // `scope` is the code that these threads run.
  Block run(const Block& block, const Block& scope) const {
    Block result;
    for (const Stmt& statement : block) {
      const Stmt fence = stmt(Fence{Fence::Kind::AsyncProxy}, statement->where);
      if (const auto* release = statement->as<ReleaseStage>()) fence_last_read(release->tiles, result);
      if (frees_what_threads_read(statement)) result.push_back(fence);
      // A vectorized loop's stores will move to its end, past any fence inside it.
      const bool whole = is_one_step(statement) || statement->is<Store, Atomic, Call>();
      result.push_back(whole ? statement : map_blocks(statement, [&](const Block& inner) {
        return run(inner, statement->is<ThreadScope>() ? inner : scope);
      }));
      if ((whole || statement->is<Await>()) && completes_a_write(statement)) result.push_back(fence);
      if (statement->is(Mbarrier::Kind::Wait) && !announced_.empty() &&
          analysis::effects_of(scope).reads.intersects(announced_))
        result.push_back(fence);
    }
    return result;
  }

 private:
  static bool any_in(const std::vector<Buffer>& tiles, const StorageSet& set) {
    return std::any_of(tiles.begin(), tiles.end(), [&](const Buffer& tile) { return set.contains(tile->storage); });
  }

  bool completes_a_write(const Stmt& statement) const {
    if (const auto* wait = statement->as<Await>())
      return wait->queue == Queue::AsyncCopy && any_in(wait->settles, used_in_background_);
    if (const auto* work = statement->as<Distributed>(); work && work->asynchronous) return false;
    return !used_in_background_.empty() && analysis::effects_of(statement).writes.intersects(used_in_background_);
  }

  // An arrival alone does not keep the next bulk load from overtaking a read that is still on its way.
  static void fence_last_read(const std::vector<Buffer>& tiles, Block& block) {
    const auto reads = [&](const Stmt& statement) {
      return !statement->is<Wgmma, BulkCopy>() && any_in(tiles, own_reads(statement));
    };
    const auto last = std::find_if(block.rbegin(), block.rend(), [&](const Stmt& s) {
      return s->is(Fence::Kind::AsyncProxy) || contains({s}, reads);
    });
    if (last != block.rend() && !(*last)->is<Fence>())
      block.insert(last.base(), stmt(Fence{Fence::Kind::AsyncProxy}, (*last)->where));
  }

  static StorageSet own_reads(const Stmt& statement) {
    StorageSet read;
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      if (access.reads()) read.insert(access.element.storage());
    });
    return read;
  }

  bool frees_what_threads_read(const Stmt& statement) const {
    return arrivals_free_tiles_ &&
           (statement->is(Mbarrier::Kind::Arrive) || statement->is(Mbarrier::Kind::ArriveAfterCopies));
  }

  StorageSet used_in_background_;
  StorageSet read_by_threads_;
  StorageSet announced_;  // tiles whose copies land when their threads have moved on, so that the reader must fence
  bool arrivals_free_tiles_;
};

}  // namespace

Block fence_proxies(const Block& body, Lowering& lowering) { return ProxyFences(body, lowering).run(body, body); }

}  // namespace tilewright::gpu
