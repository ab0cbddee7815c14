// The producer runs a slice of the program: its loops, branches and names, as far as they can be foreseen, and its
// loads. Each loaded tile becomes a ring, with a `full` and an `empty` mbarrier for each stage:
//
//   producer:  wait empty[stage]; expect the bytes on full[stage]; start the copy
//   consumers: wait full[stage] before the first use; release empty[stage] after the last
//
// Both count stages as they go, so rings keep step through branches, and from one loop or turn to the next.
#include <algorithm>
#include <map>

#include "analysis/simplify.h"
#include "gpu/bulk_copy.h"
#include "gpu/carried_operands.h"
#include "gpu/loads.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

struct Roles {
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
  Roles split(const Block& block, Facts facts, int stages, int spare_stages) {
    std::vector<Roles> pieces(block.size());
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
        pieces[i] = statement->is<Let, Assume>() ? Roles{{statement}, {statement}}
                                                 : descend(statement, facts, stages, spare_stages);
        produces |= statement->is<If, For>() && !pieces[i].producer.empty();
      }
      facts.pass(statement);
    }

    Roles roles;
    if (!moved.empty())
      roles = connect(block, pieces, moved, std::min(stages > 0 ? stages : spare_stages, lowering_.plan.most_stages));
    for (size_t i = 0; moved.empty() && i < pieces.size(); ++i) {
      if (produces) append(roles.producer, pieces[i].producer);
      append(roles.consumers, pieces[i].consumers);
    }
    return roles;
  }

  // Worth it if there is a pipelined load to move, and few bytes that only cp.async could run ahead.
  bool pays() const { return moved_bytes_ > 8 * left_bytes_; }

  Roles declarations;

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

  Roles descend(const Stmt& statement, const Facts& facts, int stages, int spare_stages) {
    if (const auto* loop = statement->as<For>()) {
      if (loop->kind == LoopKind::Pipelined && loop->stages > 0) stages = loop->stages;
      spare_stages = 1;
    }
    std::vector<Block> produced;
    const Stmt consumed = map_blocks(statement, [&](const Block& inner) {
      Roles roles = split(inner, facts.inside(statement, inner), stages, spare_stages);
      produced.push_back(roles.producer);
      return roles.consumers;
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

  Roles connect(const Block& block, std::vector<Roles>& pieces, const std::vector<Moved>& moved, int stages) {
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

    Roles roles{filling.enter(), reading.enter()};
    for (const Roles& piece : pieces) {
      append(roles.producer, piece.producer);
      append(roles.consumers, piece.consumers);
    }
    append(roles.producer, filling.advance());
    append(roles.consumers, reading.advance());
    for (const auto& [tile, ring] : rings)
      roles.consumers = move_storage(roles.consumers, tile, ring, {reading.stage()});
    return roles;
  }

  Lowering& lowering_;
  Foresight foresight_;
  int64_t moved_bytes_ = 0;
  int64_t left_bytes_ = 0;
};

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
  const auto is_steady = [&](const Storage& storage) {
    return lowering.read_only.contains(storage) && (lowering.is_parameter(storage) || lowering.is_aligned(storage));
  };
  RoleSplitter splitter(attempt, Foresight(is_steady, {lowering.thread()}));
  Roles roles = splitter.split(body, lowering.facts, 0, persistent ? lowering.plan.outer_stages : 1);
  if (!splitter.pays()) {
    explain_refusal(
        body, "too few of the loads are plain copies of whole tiles from rows that lie a multiple of 16 bytes apart",
        lowering);
    return body;
  }

  const Location& where = lowering.source->where;
  if (persistent) {
    attempt.turn = variable("turn");
    attempt.turns = variable("turns");
    for (Block* role : {&roles.producer, &roles.consumers})
      *role = {stmt(For{attempt.turn, 0, attempt.turns, *role, LoopKind::Rolled}, where)};
    attempt.remark(Remark::Kind::Choice, where, "persistent: each resident block takes several of the grid's in turn");
  }
  append(splitter.declarations.producer, roles.producer);
  append(splitter.declarations.consumers, roles.consumers);
  attempt.producer = splitter.declarations.producer;
  lowering = attempt;
  return splitter.declarations.consumers;
}

}  // namespace tilewright::gpu
