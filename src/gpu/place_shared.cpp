#include <algorithm>
#include <limits>
#include <utility>

#include "gpu/hazards.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// Statements are numbered in the order that they are written.
struct Life {
  Storage storage;
  int begin;
  int end;
  size_t depth = 0;  // the number of loops around its Allocate, which start it afresh
  bool is_barrier = false;
  int64_t bytes = 0;

  bool overlaps(const Life& other) const { return begin <= other.end && other.begin <= end; }
};
constexpr int forever = std::numeric_limits<int>::max();

class Lifetimes {
 public:
  Lifetimes(const Block& body, const Lowering& lowering) : uniformity_(uniformity_of(body, lowering)) {
    // The copy engine works on in the background, past any Allocate.
    walk(body, [&](const Stmt& statement) {
      if (const auto* copy = statement->as<BulkCopy>()) in_background_.insert(copy->shared.storage());
    });
    for (const Storage& tile : lowering.awaited) in_background_.insert(tile);
    scan(body, false);
  }

  Life& of(const Storage& storage) {
    const auto [found, added] = index_.emplace(storage, lives.size());
    if (added) lives.push_back({storage, forever, 0});
    return lives[found->second];
  }

  std::vector<Life> lives;

 private:
  struct OpenLoop {
    int begin;
    std::vector<Storage> spanned;
  };

  void touch(const Storage& storage) {
    if (storage->memory != Memory::Shared) return;
    Life& life = of(storage);
    const bool outlives_a_round = life.depth < loops_.size();
    life.begin = std::min(life.begin, outlives_a_round ? loops_[life.depth].begin : now_);
    life.end = std::max(life.end, now_);
    if (outlives_a_round) loops_[life.depth].spanned.push_back(storage);
  }

  // Time stands still where no barrier could come between one tile's last use and another's first.
  void scan(const Block& block, bool at_once) {
    for (const Stmt& statement : block) {
      if (!at_once) ++now_;
      const Storage tile = allocated_by(statement);
      if (tile && tile->memory == Memory::Shared && !in_background_.contains(tile)) of(tile).depth = loops_.size();
      analysis::for_each_access(statement, [&](const analysis::Access& access) { touch(access.element.storage()); });
      if (const auto* wait = statement->as<Await>()) {
        for (const Buffer& buffer : wait->settles) touch(buffer->storage);
      }
      if (const auto* operation = statement->as<Mbarrier>())
        of(operation->barrier.storage()) = {operation->barrier.storage(), 0, forever, 0, true};

      const bool spans = statement->is<For, Loop>();
      if (spans) loops_.push_back({now_});
      const bool indivisible = at_once || is_one_step(statement) || uniformity_.diverges(statement);
      for_each_block(statement, [&](const Block& inner) { scan(inner, indivisible); });
      if (!spans) continue;
      for (const Storage& storage : loops_.back().spanned) of(storage).end = std::max(of(storage).end, now_);
      loops_.pop_back();
    }
  }

  analysis::Uniformity uniformity_;
  analysis::StorageSet in_background_;
  StorageMap<size_t> index_;
  std::vector<OpenLoop> loops_;
  int now_ = 0;
};

int64_t alignment(const Storage& storage, bool is_barrier, const Lowering& lowering) {
  const auto swizzle = lowering.swizzles.find(storage);
  if (swizzle != lowering.swizzles.end()) return int64_t{8} * swizzle->second.bytes;
  return lowering.kernel.maps.empty() || is_barrier ? 16 : 128;
}

}  // namespace

Block place_shared(const Block& body, Lowering& lowering) {
  Lifetimes lifetimes(body, lowering);
  // Nothing obliges a program to await its last copies.
  for (const Storage& tile : lowering.awaited) lifetimes.of(tile).end = forever;
  for (const Storage& ring : lowering.rings) lifetimes.of(ring).begin = 0;
  // Where threads order themselves, the order of the statements says nothing.
  const bool reuse = lowering.function->options.implicit_barriers && !analysis::jumps_out(body) &&
                     !contains(body, [](const Stmt& s) { return s->is<ThreadScope, Call>(); });
  std::vector<Life>& lives = lifetimes.lives;
  std::erase_if(lives, [](const Life& life) { return life.begin == forever; });
  for (Life& life : lives) life.bytes = bytes_of(life.storage);
  std::stable_sort(lives.begin(), lives.end(), [](const Life& a, const Life& b) { return a.bytes > b.bytes; });

  std::vector<SharedTile>& tiles = lowering.kernel.shared;
  std::vector<std::pair<int64_t, size_t>> by_offset;  // of the tiles placed so far, with their numbers
  for (const Life& life : lives) {
    SharedTile tile{life.storage, 0, life.bytes, variable("position")};
    const int64_t multiple = alignment(life.storage, life.is_barrier, lowering);
    for (const auto& [offset, other] : by_offset) {
      if (offset >= tile.offset + tile.bytes) break;
      // Reuse costs a barrier, which the few bytes of a few reductions are not worth.
      const bool worth_reusing = tiles[other].bytes > 64 || lives.size() > 16;
      if (reuse && worth_reusing && !life.overlaps(lives[other])) continue;
      tile.offset = std::max(tile.offset, round_up(offset + tiles[other].bytes, multiple));
    }
    const std::pair place(tile.offset, tiles.size());
    by_offset.insert(std::upper_bound(by_offset.begin(), by_offset.end(), place), place);
    const auto swizzle = lowering.swizzles.find(life.storage);
    tile.element =
        swizzle == lowering.swizzles.end() ? tile.position : swizzle->second.offset(tile.position, life.storage->type);
    lowering.kernel.shared_bytes = std::max(lowering.kernel.shared_bytes, tile.offset + tile.bytes);
    tiles.push_back(tile);
  }
  return rewrite(body, [](const Stmt& statement) {
    const bool placed = statement->is<Allocate>() && statement->as<Allocate>()->buffer->memory() == Memory::Shared;
    return placed ? Block{} : Block{statement};
  });
}

}  // namespace tilewright::gpu
