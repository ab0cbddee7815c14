#include <algorithm>
#include <utility>

#include "gpu/passes.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// `pending` holds the tiles that stores may still be reading.
Block await_before_writes(const Block& block, std::vector<Buffer>& pending, const Facts& facts) {
  Block result;
  for (const Stmt& statement : block) {
    std::vector<Buffer> stored;
    walk({statement}, [&](const Stmt& inner) {
      if (const auto* copy = inner->as<BulkCopy>(); copy && !copy->barrier) stored.push_back(copy->shared.buffer);
    });
    const auto add_stored = [&] {
      for (const Buffer& tile : stored) {
        if (std::find(pending.begin(), pending.end(), tile) == pending.end()) pending.push_back(tile);
      }
    };
    if (stored.empty()) {
      const analysis::StorageSet written =
          pending.empty() ? analysis::StorageSet() : analysis::effects_of(statement).writes;
      if (std::any_of(pending.begin(), pending.end(),
                      [&](const Buffer& tile) { return written.contains(tile->storage); })) {
        result.push_back(stmt(Await{Queue::BulkStore, 0, std::exchange(pending, {})}, statement->where));
      }
      result.push_back(statement);
      continue;
    }
    const auto* loop = statement->as<For>();
    if (loop) add_stored();
    std::vector<Buffer> inside;
    result.push_back(map_blocks(statement, [&](const Block& inner) {
      inside = pending;
      return await_before_writes(inner, inside, facts);
    }));
    add_stored();
    if (loop && facts.proves(loop->begin < loop->end) && !analysis::jumps_out(loop->body)) pending = inside;
  }
  return result;
}

}  // namespace

Block await_stores(const Block& body, Lowering& lowering) {
  std::vector<Buffer> pending;
  Block result = await_before_writes(body, pending, lowering.facts);
  if (!pending.empty()) result.push_back(stmt(Await{Queue::BulkStore, 0, pending}, lowering.source->where));
  return result;
}

}  // namespace tilewright::gpu
