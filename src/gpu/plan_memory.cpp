#include "gpu/plan_memory.h"

#include <algorithm>

#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// The next plan that keeps all the stages, if there is one that could need less than `failed` did.
std::optional<Plan> with_fewer_comforts(const Lowering& failed) {
  constexpr int most_pieces = 4;
  Plan plan = failed.plan;
  const bool persistent = failed.turn.defined();
  if (persistent && plan.outer_stages > 1) {
    plan.outer_stages = 1;
  } else if (plan.store_pieces > 0 && plan.store_pieces < most_pieces && !failed.kernel.maps.empty()) {
    plan.store_pieces *= 2;
  } else if (persistent) {
    // The last tile's staging can then reuse the rings.
    plan.persistent = false;
    plan.store_pieces = 1;
  } else if (plan.store_pieces > 0 && !failed.kernel.maps.empty()) {
    plan.store_pieces = 0;
  } else {
    return std::nullopt;
  }
  return plan;
}

[[noreturn]] void refuse(const Lowering& lowering) {
  std::string message = concat("this kernel needs ", lowering.kernel.shared_bytes, " bytes of shared memory, and ",
                               lowering.chip.name(), " has ", lowering.chip.shared_bytes());
  for (const SharedTile& tile : lowering.kernel.shared) {
    const Storage& storage = tile.storage;
    message += concat('\n', storage->name, ": ", tile.bytes, " bytes",
                      storage->declared ? concat(" (line ", storage->declared->line, ')') : "",
                      lowering.overflow.contains(storage) ? ", through which threads exchange a fragment" : "");
  }
  fail(lowering.source->where, message + "\nhelp: use smaller tiles");
}

// Of the shared storages that stand in for fragments, but not for the operands of tensor cores.
Storage largest_stand_in(const Block& body, const Lowering& lowering) {
  Storage largest;
  for (const analysis::Access& access : accesses_in(body)) {
    const Storage& storage = access.element.storage();
    if (!is_shared(access.element) || !lowering.overflow.contains(storage)) continue;
    if (largest && bytes_of(storage) <= bytes_of(largest)) continue;
    const auto multiplies = [&](const Stmt& s) { return s->is<Gemm>() && analysis::effects_of(s).touches(storage); };
    if (!contains(body, multiplies)) largest = storage;
  }
  return largest;
}

// Gives each block of the grid a row of a new global buffer in place of the tile.
Block move_to_scratch(const Block& body, const Storage& tile, Lowering& lowering, std::vector<Buffer>& scratch) {
  Expr blocks = 1;
  Expr block = 0;
  for (int axis = 0; axis < 3; ++axis) {
    block = block + lowering.source->block[axis] * blocks;
    blocks = blocks * maximum(lowering.source->grid[axis], 0);
  }
  const int64_t length = round_up(bytes_of(tile), 16) * 8 / bits(tile->type);
  const Buffer& rows =
      scratch.emplace_back(make_buffer(tile->name, Memory::Global, tile->type, {blocks, length}, tile->declared));
  lowering.overflow.insert(rows->storage);
  lowering.remark(Remark::Kind::Fallback, tile->declared,
                  concat(tile->name, " lives in global memory: shared memory has no room for it"));
  const Block unallocated = rewrite(
      body, [&](const Stmt& statement) { return allocated_by(statement) == tile ? Block{} : Block{statement}; });
  return move_storage(unallocated, tile, rows, {block});
}

struct Attempt {
  Lowering lowering;
  Block body;

  int64_t bytes() const { return lowering.kernel.shared_bytes; }
};

// The first attempt that fits, or else the last.
Attempt fit(const Block& body, const Lowering& start, Passes lower) {
  const int64_t limit = start.chip.shared_bytes();
  // A block of one warpgroup cannot keep the tensor cores busy, so room for a second block is worth more than comforts.
  const int64_t half = (limit - reserved_shared_bytes) / 2;
  std::optional<Attempt> fitting;
  for (Plan plan = start.plan;;) {
    Attempt attempt{start};
    attempt.lowering.plan = plan;
    attempt.body = lower(body, attempt.lowering);
    const bool wants_company = start.source->thread_count() <= warpgroup_size && !start.accumulators.empty();
    if (attempt.bytes() <= (wants_company ? half : limit)) return attempt;
    if (attempt.bytes() <= limit && !fitting) fitting = attempt;
    const std::optional<Plan> next = with_fewer_comforts(attempt.lowering);
    if (!next) return fitting.value_or(attempt);
    plan = *next;
  }
}

void give_up(Lowering& lowering, const std::string& what) {
  lowering.remark(Remark::Kind::Missed, lowering.source->where, "too little shared memory for " + what);
}

// Gives up what `fit` will not, a step at a time.
class Squeeze {
 public:
  Squeeze(const Block& source, const Lowering& start, Passes settle, std::vector<Buffer>& scratch)
      : source_(source), start_(start), settle_(settle), scratch_(scratch), given_scratch_(scratch.size()) {
    settle_tiles();
  }

  Attempt attempt(Passes lower) const { return fit(body_, lowering_, lower); }

  // Returns whether there was anything left to give up.
  bool tighten(const Attempt& failed) {
    if (stages_ > 1) {
      give_up(lowering_, concat(stages_, " stages"));
      lowering_.plan.most_stages = --stages_;
    } else if (!failed.lowering.producer.empty()) {
      give_up(lowering_, "a producer");
      lowering_.plan.producer = false;
    } else if (const Storage tile = largest_stand_in(body_, lowering_)) {
      body_ = move_to_scratch(body_, tile, lowering_, scratch_);
    } else if (lowering_.plan.separate_lives) {
      // The lives of one tile cannot always share bytes again once they are apart. Joined, they may leave room for all
      // that the other steps gave up.
      lowering_ = start_;
      scratch_.resize(given_scratch_);
      give_up(lowering_, "a separate tile for each use of a buffer");
      lowering_.plan.separate_lives = false;
      settle_tiles();
    } else {
      return false;
    }
    return true;
  }

 private:
  void settle_tiles() {
    body_ = settle_(source_, lowering_);
    walk(body_, [&](const Stmt& s) { stages_ = std::max(stages_, s->is<For>() ? s->as<For>()->stages : 0); });
  }

  const Block& source_;
  const Lowering& start_;
  Passes settle_;
  std::vector<Buffer>& scratch_;
  size_t given_scratch_;
  Lowering lowering_ = start_;
  Block body_;
  int stages_ = 0;
};

}  // namespace

Block plan_memory(const Block& body, Lowering& lowering, Passes settle, Passes lower, std::vector<Buffer>& scratch) {
  Squeeze squeeze(body, lowering, settle, scratch);
  Attempt attempt = squeeze.attempt(lower);
  for (std::optional<Attempt> smallest; attempt.bytes() > lowering.chip.shared_bytes();) {
    if (!smallest || attempt.bytes() <= smallest->bytes()) smallest = attempt;
    if (!squeeze.tighten(attempt)) refuse(smallest->lowering);
    attempt = squeeze.attempt(lower);
  }
  lowering = attempt.lowering;
  if (!lowering.plan.persistent) give_up(lowering, "a persistent grid");
  if (lowering.plan.store_pieces == 0) give_up(lowering, "staged stores");
  return attempt.body;
}

}  // namespace tilewright::gpu
