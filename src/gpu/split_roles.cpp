#include "gpu/split_roles.h"

#include <algorithm>
#include <map>

#include "gpu/bulk_copy.h"
#include "gpu/loads.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// What each role runs of some code.
struct Slices {
  Block producer;
  Block consumers;
};

// A place in a ring, which each role keeps for itself.
class Cursor {
 public:
  Cursor(int stages, Block& declarations, const Location& where) : stages_(stages), where_(where) {
    const auto declare = [&](const char* name) {
      Element counter{allocate(declarations, name, Memory::Local, DType::Int32, {1}, where), {0}};
      declarations.push_back(stmt(Store{counter, 0}, where));
      return counter;
    };
    if (stages > 1) next_stage_ = declare("next_stage");
    phase_ = declare("phase");
  }

  const Expr& stage() const { return stage_; }
  Expr phase() const { return load(phase_); }
  Block enter() const {
    if (stages_ == 1) return {};
    return {stmt(Let{stage_, load(next_stage_)}, where_), stmt(Assume{0 <= stage_ && stage_ < stages_}, where_)};
  }
  Block advance() const {
    if (stages_ == 1) return {stmt(Store{phase_, phase() ^ 1}, where_)};
    const Expr wraps = eq(stage_, stages_ - 1);
    return {stmt(Store{next_stage_, select(wraps, 0, stage_ + 1)}, where_),
            stmt(Store{phase_, phase() ^ cast(wraps, DType::Int32)}, where_)};
  }

 private:
  int stages_;
  Location where_;
  Expr stage_ = stages_ > 1 ? variable("stage") : Expr(0);
  Element next_stage_;
  Element phase_;
};

struct Moved {
  size_t position;
  size_t first_use;
  size_t last_use;
  BulkTransfer transfer;
};

bool feeds_only_products(const Block& block, size_t from, const Storage& tile) {
  return !contains(Block(block.begin() + static_cast<ptrdiff_t>(from), block.end()), [&](const Stmt& statement) {
    bool other_use = false;
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      other_use |=
          access.element.storage() == tile && (!statement->is<Gemm>() || access.element.buffer->type != tile->type);
    });
    return other_use;
  });
}

class RoleSplitter {
 public:
  RoleSplitter(Lowering& lowering, Foresight foresight) : lowering_(lowering), foresight_(std::move(foresight)) {}

  // `stages` is 0 outside pipelined loops, where loads get `spare_stages`.
  Slices split(const Block& block, Facts facts, int stages, int spare_stages) {
    std::vector<Slices> pieces(block.size());
    std::vector<Moved> moved;
    bool produces = false;
    for (size_t i = 0; i < block.size(); ++i) {
      const Stmt& statement = block[i];
      if (std::optional<Moved> load = movable(block, i, facts, stages > 0)) {
        moved.push_back(*load);
        pieces[i - 1] = {};  // its Allocate
        continue;
      }
      pieces[i] = {{}, {statement}};
      if (foresight_.pass(statement)) {
        pieces[i] = statement->is<Let, Assume>() ? Slices{{statement}, {statement}}
                                                 : descend(statement, facts, stages, spare_stages);
        produces |= statement->is<If, For>() && !pieces[i].producer.empty();
      }
      facts.pass(statement);
    }

    Slices slices;
    if (!moved.empty())
      slices = connect(block, pieces, moved, std::min(stages > 0 ? stages : spare_stages, lowering_.plan.most_stages));
    for (size_t i = 0; moved.empty() && i < pieces.size(); ++i) {
      if (produces) append(slices.producer, pieces[i].producer);
      append(slices.consumers, pieces[i].consumers);
    }
    return slices;
  }

  // Worth it if there is a pipelined load to move, and few bytes that only cp.async could run ahead.
  bool pays() const { return moved_bytes_ > 8 * left_bytes_; }

  Slices declarations;

 private:
  std::optional<Moved> movable(const Block& block, size_t index, const Facts& here, bool pipelined) {
    const std::optional<TileLoad> load = TileLoad::at(block, index);
    if (!load) return std::nullopt;
    const Storage& tile = load->tile.storage();
    std::vector<size_t> uses;
    bool rewritten = false;
    for (size_t i = index + 1; i < block.size(); ++i) {
      const analysis::Effects effects = analysis::effects_of(block[i]);
      if (effects.touches(tile)) uses.push_back(i);
      rewritten |= effects.writes.contains(tile);
    }
    std::optional<BulkTransfer> transfer;
    if (!uses.empty() && !rewritten && !load->masked && foresight_.sees(*load)) {
      transfer = BulkTransfer::match(*load->loop, load->tile, load->source, lowering_, here);
    }
    if (transfer && tile->type == DType::Float32 && feeds_only_products(block, index + 1, tile))
      transfer->round_to_tf32();
    if (pipelined) (transfer ? moved_bytes_ : left_bytes_) += bytes_of(tile);
    return transfer ? std::optional(Moved{index, uses.front(), uses.back(), *transfer}) : std::nullopt;
  }

  Slices descend(const Stmt& statement, const Facts& facts, int stages, int spare_stages) {
    if (const auto* loop = statement->as<For>()) {
      if (loop->kind == LoopKind::Pipelined && loop->stages > 0) stages = loop->stages;
      spare_stages = 1;
    }
    std::vector<Block> produced;
    const Stmt consumed = map_blocks(statement, [&](const Block& inner) {
      Slices slices = split(inner, facts.inside(statement, inner), stages, spare_stages);
      produced.push_back(slices.producer);
      return slices.consumers;
    });
    if (std::all_of(produced.begin(), produced.end(), [](const Block& b) { return b.empty(); }))
      return {{}, {consumed}};
    auto next = produced.begin();
    return {{map_blocks(statement, [&](const Block&) { return *next++; })}, {consumed}};
  }

  Buffer make_barriers(const std::string& name, int stages, int arrivals, const Location& where) {
    Buffer barriers = make_buffer(name, Memory::Shared, DType::UInt64, {stages}, where);
    const auto init = [&](const Expr& stage) {
      return Block{stmt(Mbarrier{Mbarrier::Kind::Init, {barriers, {stage}}, arrivals}, where)};
    };
    append(lowering_.setup, unrolled("stage", stages, where, init));
    lowering_.rings.insert(barriers->storage);
    return barriers;
  }

  Slices connect(const Block& block, std::vector<Slices>& pieces, const std::vector<Moved>& moved, int stages) {
    const Location& where = block[moved[0].position]->where;
    const Cursor filling(stages, declarations.producer, where);
    const Cursor reading(stages, declarations.consumers, where);
    std::vector<std::pair<Storage, Buffer>> rings;
    std::map<size_t, std::pair<ReleaseStage, Location>> releases;  // by the statement that they follow

    // Tiles with the same first and last use share their barriers.
    for (auto leader = moved.begin(); leader != moved.end(); ++leader) {
      const auto alike = [&](const Moved& other) {
        return other.first_use == leader->first_use && other.last_use == leader->last_use;
      };
      if (std::any_of(moved.begin(), leader, alike)) continue;
      const Location& line = block[leader->position]->where;
      const std::string& name = leader->transfer.shared_corner().buffer->name;
      const Buffer full = make_barriers(name + "_full", stages, 1, line);
      // A wait for an earlier tile that is released no sooner serves for this one too.
      Block waits;
      if (releases.lower_bound(leader->last_use) == releases.end()) {
        const Buffer empty = make_barriers(name + "_empty", stages, lowering_.source->thread_count() / warp_size, line);
        releases[leader->last_use] = {{{empty, {reading.stage()}}}, line};
        waits = {stmt(Mbarrier{Mbarrier::Kind::Wait, {empty, {filling.stage()}}, filling.phase() ^ 1}, line)};
      }
      ReleaseStage& release = releases.lower_bound(leader->last_use)->second.first;
      int64_t bytes = 0;
      for (const Moved& load : moved) {
        if (!alike(load)) continue;
        const Element& corner = load.transfer.shared_corner();
        const Buffer& ring =
            rings.emplace_back(corner.storage(), make_ring(corner.storage(), stages, lowering_)).second;
        const Location& own_line = block[load.position]->where;
        const Block issue = load.transfer.issue(corner, Element{full, {filling.stage()}}, false, own_line, lowering_);
        pieces[load.position].producer = move_storage(issue, corner.storage(), ring, {filling.stage()});
        lowering_.remark(Remark::Kind::Choice, own_line,
                         concat("loaded ahead by the producer, in ", stages, stages > 1 ? " stages" : " stage"));
        lowering_.rings.insert(ring->storage);
        if (load.transfer.rounds()) lowering_.rounded.insert(ring->storage);
        release.tiles.push_back(ring);
        bytes += load.transfer.bytes();
      }
      Block& start = pieces[leader->position].producer;
      waits.push_back(stmt(Mbarrier{Mbarrier::Kind::ArriveExpecting, {full, {filling.stage()}}, bytes}, line));
      start.insert(start.begin(), waits.begin(), waits.end());
      Block& first = pieces[leader->first_use].consumers;
      first.insert(first.begin(),
                   stmt(Mbarrier{Mbarrier::Kind::Wait, {full, {reading.stage()}}, reading.phase()}, line));
    }
    for (const auto& [last_use, release] : releases)
      pieces[last_use].consumers.push_back(stmt(release.first, release.second));

    Slices slices{filling.enter(), reading.enter()};
    for (const Slices& piece : pieces) {
      append(slices.producer, piece.producer);
      append(slices.consumers, piece.consumers);
    }
    append(slices.producer, filling.advance());
    append(slices.consumers, reading.advance());
    for (const auto& [tile, ring] : rings)
      slices.consumers = move_storage(slices.consumers, tile, ring, {reading.stage()});
    return slices;
  }

  Lowering& lowering_;
  Foresight foresight_;
  int64_t moved_bytes_ = 0;
  int64_t left_bytes_ = 0;
};

}  // namespace

std::optional<Roles> split_roles(const Block& body, int outer_stages, Lowering& lowering) {
  const auto is_steady = [&](const Storage& storage) {
    return lowering.read_only.contains(storage) && (lowering.is_parameter(storage) || lowering.is_aligned(storage));
  };
  RoleSplitter splitter(lowering, Foresight(is_steady, {lowering.thread()}));
  const Slices work = splitter.split(body, lowering.facts, 0, outer_stages);
  if (!splitter.pays()) return std::nullopt;
  return Roles{{splitter.declarations.producer, work.producer}, {splitter.declarations.consumers, work.consumers}};
}

}  // namespace tilewright::gpu
