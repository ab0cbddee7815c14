// With three stages:
//
//   for k < n:            load 0; commit; load 1; commit
//     load k        =>    for k < n:
//     use k                 await all but one; load k + 2; commit
//                           use k
#include <algorithm>

#include "analysis/simplify.h"
#include "gpu/loads.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

struct Parts {
  Block ahead;  // the loads, with the names and branches that they need
  Block rest;
};

Parts pull_loads(const Block& block, Foresight& foresight, std::vector<Storage>& tiles) {
  Parts parts;
  bool found = false;
  for (size_t i = 0; i < block.size(); ++i) {
    const Stmt& statement = block[i];
    if (const std::optional<TileLoad> load = TileLoad::at(block, i); load && foresight.sees(*load)) {
      Parallel early = *load->loop;
      early.asynchronous = true;
      parts.ahead.push_back(stmt(early, statement->where));
      parts.rest.pop_back();  // its Allocate
      tiles.push_back(load->tile.storage());
      found = true;
      continue;
    }
    const bool foreseen = foresight.pass(statement);
    if (const auto* branch = statement->as<If>(); branch && foreseen) {
      const Parts taken = pull_loads(branch->then_body, foresight, tiles);
      const Parts other = pull_loads(branch->else_body, foresight, tiles);
      parts.rest.push_back(stmt(If{branch->condition, taken.rest, other.rest}, statement->where));
      if (taken.ahead.empty() && other.ahead.empty()) continue;
      parts.ahead.push_back(stmt(If{branch->condition, taken.ahead, other.ahead}, statement->where));
      found = true;
      continue;
    }
    if (foreseen && statement->is<Let, Assume>()) parts.ahead.push_back(statement);
    parts.rest.push_back(statement);
  }
  if (!found) parts.ahead.clear();
  return parts;
}

Block pipeline(const Stmt& statement, Lowering& lowering) {
  const auto* loop = statement->as<For>();
  if (!loop || loop->kind != LoopKind::Pipelined || analysis::jumps_out(loop->body)) return {statement};
  const int stages = std::min(loop->stages, lowering.plan.most_stages);
  if (stages < 2 || !lowering.function->options.implicit_barriers) return {statement};

  analysis::StorageSet changing = analysis::effects_of(loop->body).writes;
  for (const Storage& own : analysis::allocated_in(loop->body)) changing.insert(own);
  const bool waits_on_others =
      contains(loop->body, [](const Stmt& s) { return s->is<Mbarrier>() || s->is(Barrier::Kind::Named); });
  const auto is_steady = [&](const Storage& storage) {
    if (changing.contains(storage) || lowering.awaited.contains(storage)) return false;
    return storage->memory == Memory::Global ? lowering.read_only.contains(storage) : !waits_on_others;
  };
  Foresight foresight(is_steady, {});
  std::vector<Storage> tiles;
  auto [ahead, rest] = pull_loads(loop->body, foresight, tiles);
  if (tiles.empty()) return {statement};

  const Location& where = statement->where;
  const Expr stage = cast((loop->var - loop->begin) % stages, DType::Int32);
  Block result;
  std::vector<Buffer> rings;
  for (const Storage& tile : tiles) {
    const Buffer& ring = rings.emplace_back(make_ring(tile, stages, lowering));
    result.push_back(stmt(Allocate{ring}, where));
    ahead = move_storage(ahead, tile, ring, {stage});
    rest = move_storage(rest, tile, ring, {stage});
    lowering.remark(Remark::Kind::Choice, where,
                    concat(tile->name, " is loaded ahead by cp.async, in ", stages, " stages"));
  }
  const auto load_round = [&, &ahead = ahead](const Expr& round) {
    Block loads = when(round < loop->end, substitute(with_new_names(ahead), {{loop->var, round}}), where);
    loads.push_back(stmt(Commit{Queue::AsyncCopy}, where));
    return loads;
  };
  append(result,
         unrolled("first", stages - 1, where, [&](const Expr& first) { return load_round(loop->begin + first); }));

  For steady = *loop;
  steady.body = {stmt(Await{Queue::AsyncCopy, stages - 2, rings}, where)};
  append(steady.body, load_round(loop->var + (stages - 1)));
  append(steady.body, rest);
  result.push_back(stmt(steady, where));
  return result;
}

}  // namespace

Block add_copy_rings(const Block& body, Lowering& lowering) {
  return rewrite(body, [&](const Stmt& statement) { return pipeline(statement, lowering); });
}

}  // namespace tilewright::gpu
