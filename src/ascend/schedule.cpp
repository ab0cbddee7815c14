// Pipes pass a token for the memory that they share: only the pipe that holds it may touch that memory, and a flag
// hands it on. A token's home is the smallest block that holds all its uses. Where that block repeats, the last pipe
// hands the token back to the first for the next round, and with n versions, n tokens go round in turn:
//
//   set V->MTE2 0; set V->MTE2 1
//   loop:
//     wait V->MTE2 slot; load a[slot]; set MTE2->V slot
//     wait MTE2->V slot; use a[slot];  set V->MTE2 slot;  slot = 1 - slot
//   wait V->MTE2 0; wait V->MTE2 1
//
// Each wait follows its set in the program, so nothing deadlocks. A token must come back before its flag is set again,
// so no flag is set twice.
#include <algorithm>
#include <map>
#include <set>

#include "ascend/passes.h"
#include "ascend/steps.h"
#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

using Route = std::pair<Pipe, Pipe>;

Stmt drain(Pipe pipe, const Location& where) { return stmt(call_of(Command::Drain, {static_cast<int>(pipe)}), where); }

std::vector<Touch> touches_in(const Step& step, const analysis::StorageSet& storages) {
  std::vector<Touch> touches = step.touches;
  std::erase_if(touches, [&](const Touch& touch) { return !storages.contains(touch.storage); });
  return touches;
}

struct Token {
  Sequence* home;
  std::set<Pipe> pipes;
  int versions;
  analysis::StorageSet storages;
  Expr slot = 0;
  std::map<Route, int> first_ids;
};

class Scheduler {
 public:
  Scheduler(const Block& body, const analysis::Facts& facts, std::vector<Tile> tiles, const Location& where)
      : top_(steps_of(body, facts)), tiles_(std::move(tiles)), where_(where) {
    // The author's own flags keep their ids.
    walk(body, [&](const Stmt& statement) {
      if (command_of(statement) != Command::SetFlag && command_of(statement) != Command::WaitFlag) return;
      const Exprs& x = arguments_of(statement);
      int& next = next_ids_[{static_cast<Pipe>(known(x[0])), static_cast<Pipe>(known(x[1]))}];
      next = std::max<int>(next, as_integer(x[2]).value_or(flags_per_pair - 1) + 1);
    });
  }

  // Nothing if there are too few flags, or less UB than `limit`.
  std::optional<Block> overlap(bool add_versions, int64_t limit, CoreKernel& kernel) {
    analysis::StorageSet used;
    for (const Step& step : top_.steps) {
      for (const Touch& touch : step.touches) {
        if (touch.writes || touch.storage->memory == Memory::Shared) used.insert(touch.storage);
      }
    }
    for (const Storage& storage : used) join_token(storage, add_versions);
    for (Token& token : tokens_) circulate(token, kernel);
    const auto has_too_many = [](const auto& route) { return route.second > flags_per_pair; };
    if (kernel.ub_bytes > limit || std::any_of(next_ids_.begin(), next_ids_.end(), has_too_many)) return std::nullopt;
    return statements_of(top_);
  }

  Block in_order(bool add_drains, CoreKernel& kernel) {
    for (const Tile& tile : tiles_) top_.before.push_back(place(tile, 1, 0, kernel));
    if (add_drains) drain_after_each(top_);
    return statements_of(top_);
  }

 private:
  void drain_after_each(Sequence& sequence) {
    for (Step& step : sequence.steps) {
      for (Sequence& inner : step.blocks) drain_after_each(inner);
      if (step.blocks.empty() && !step.touches.empty()) step.after.push_back(drain(Pipe::All, step.statement->where));
    }
  }

  const Tile* tile_of(const Storage& storage) const {
    const auto found =
        std::find_if(tiles_.begin(), tiles_.end(), [&](const Tile& tile) { return tile.storage == storage; });
    return found == tiles_.end() ? nullptr : &*found;
  }

  static Stmt place(const Tile& tile, int versions, const Expr& slot, CoreKernel& kernel) {
    const Expr offset = kernel.ub_bytes + slot * tile.bytes;
    for (int version = 0; version < versions; ++version, kernel.ub_bytes += tile.bytes) {
      kernel.tiles.push_back({tile.storage, kernel.ub_bytes, tile.bytes});
    }
    const Buffer view = make_view(tile.storage->name, tile.storage, tile.storage->type, {1});
    return stmt(call_of(Command::Place, {address_of({view, {0}}), offset}), tile.storage->declared);
  }

  static std::vector<Step*> users_in(Sequence& sequence, const analysis::StorageSet& storages) {
    std::vector<Step*> users;
    for (Step& step : sequence.steps) {
      if (!touches_in(step, storages).empty()) users.push_back(&step);
    }
    return users;
  }

  static Sequence& home_of(Sequence& sequence, const analysis::StorageSet& storages) {
    const std::vector<Step*> users = users_in(sequence, storages);
    if (users.size() != 1) return sequence;
    std::vector<Sequence*> blocks;
    for (Sequence& inner : users.front()->blocks) {
      if (!users_in(inner, storages).empty()) blocks.push_back(&inner);
    }
    return blocks.size() == 1 ? home_of(*blocks.front(), storages) : sequence;
  }

  // Storages that go the same way share a token.
  void join_token(const Storage& storage, bool add_versions) {
    analysis::StorageSet alone;
    alone.insert(storage);
    Token wanted{.home = &home_of(top_, alone), .versions = 1};
    const std::vector<Step*> users = users_in(*wanted.home, alone);
    for (const Step* step : users) {
      for (const Touch& touch : touches_in(*step, alone)) wanted.pipes.insert(touch.pipe);
    }
    if (const Tile* tile = tile_of(storage); tile && wanted.home->repeats && wanted.pipes.size() > 1) {
      const bool starts_afresh = users.front()->blocks.empty() && touches_in(*users.front(), alone).front().replaces;
      const int wished = add_versions && starts_afresh ? std::clamp(wanted.home->stages, 1, flags_per_pair) : 1;
      wanted.versions = tile->versions > 0 ? tile->versions : wished;
    }
    auto token = std::find_if(tokens_.begin(), tokens_.end(), [&](const Token& other) {
      return other.home == wanted.home && other.pipes == wanted.pipes && other.versions == wanted.versions;
    });
    if (token == tokens_.end()) token = tokens_.insert(token, wanted);
    token->storages.insert(storage);
  }

  Stmt flag(Command command, Token& token, Route route, const Expr& slot, const Location& where) {
    if (!token.first_ids.contains(route)) {
      token.first_ids[route] = next_ids_[route];
      next_ids_[route] += token.versions;
    }
    const Exprs arguments = {static_cast<int>(route.first), static_cast<int>(route.second),
                             token.first_ids[route] + slot};
    return stmt(call_of(command, arguments), where);
  }

  // Where a token is.
  struct Holder {
    Pipe pipe;
    std::set<const StorageNode*> landing;  // what its transfers may still be writing, since they overlap each other
  };

  void hand_over(Token& token, Holder& holder, Pipe to, Block& sets, Block& waits, const Location& where) {
    if (holder.pipe == to) return;
    sets.push_back(flag(Command::SetFlag, token, {holder.pipe, to}, token.slot, where));
    waits.push_back(flag(Command::WaitFlag, token, {holder.pipe, to}, token.slot, where));
    holder = {to};
  }

  // Returns where the last pipe's work ends.
  Block& pass_along(Token& token, Sequence& sequence, Holder& holder) {
    Block* finished = nullptr;
    for (Step* step : users_in(sequence, token.storages)) {
      const std::vector<Touch> touches = touches_in(*step, token.storages);
      const Pipe pipe = touches.front().pipe;
      const Location& where = step->statement->where;
      hand_over(token, holder, pipe, finished ? *finished : step->before, step->before, where);
      finished = &step->after;

      const Holder entering = holder;
      for (Sequence& inner : step->blocks) {
        Holder leaving = entering;
        Block& done = pass_along(token, inner, leaving);
        hand_over(token, leaving, pipe, done, inner.after, where);
        if (!step->statement->is<If>()) settle(leaving, inner.after, where);
        holder.landing.merge(leaving.landing);
      }
      for (const Touch& touch : step->blocks.empty() ? touches : std::vector<Touch>()) {
        if (!touch.writes || (pipe != Pipe::MTE2 && pipe != Pipe::MTE3)) continue;
        if (holder.landing.contains(touch.storage.get())) settle(holder, step->before, where);
        holder.landing.insert(touch.storage.get());
      }
    }
    return finished ? *finished : sequence.after;
  }

  static void settle(Holder& holder, Block& block, const Location& where) {
    if (!holder.landing.empty()) block.push_back(drain(holder.pipe, where));
    holder.landing.clear();
  }

  void circulate(Token& token, CoreKernel& kernel) {
    Sequence& home = *token.home;
    const Element turn{make_buffer((*token.storages.begin())->name + "_turn", Memory::Local, DType::Int32, {1}), {0}};
    if (token.versions > 1) {
      token.slot = variable((*token.storages.begin())->name + "_slot");
      append(top_.before, {stmt(Allocate{turn.buffer}, where_), stmt(Store{turn, 0}, where_)});
      append(home.before, {stmt(Let{token.slot, load(turn)}, where_),
                           stmt(Store{turn, make(Op::TruncMod, {token.slot + 1, token.versions})}, where_)});
    }
    for (const Storage& storage : token.storages) {
      const Tile* tile = tile_of(storage);
      if (tile) (token.versions > 1 ? home : top_).before.push_back(place(*tile, token.versions, token.slot, kernel));
    }

    Step& first_user = *users_in(home, token.storages).front();
    const Location& where = first_user.statement->where;
    const Pipe first = touches_in(first_user, token.storages).front().pipe;
    Holder holder{first};
    Block& finished = pass_along(token, home, holder);
    if (!home.repeats) return;
    if (holder.pipe == first) return settle(holder, finished, where);
    const Route back{holder.pipe, first};
    hand_over(token, holder, first, finished, first_user.before, where);
    for (int version = 0; version < token.versions; ++version) {
      top_.before.push_back(flag(Command::SetFlag, token, back, version, where_));
      top_.after.push_back(flag(Command::WaitFlag, token, back, version, where_));
    }
  }

  Sequence top_;
  std::vector<Tile> tiles_;
  Location where_;
  std::vector<Token> tokens_;
  std::map<Route, int> next_ids_;
};

bool has_jumps(const Block& block) {
  return std::any_of(block.begin(), block.end(), [](const Stmt& statement) {
    bool found = statement->is<Jump>();
    if (!vector_function(statement)) for_each_block(statement, [&](const Block& inner) { found |= has_jumps(inner); });
    return found;
  });
}

}  // namespace

Block schedule(const Block& body, Ordering ordering, const analysis::Facts& facts, CoreKernel& kernel) {
  std::vector<Tile> tiles = tiles_of(body);
  walk(body, [&](const Stmt& statement) {
    for (const Tile& own : vector_function(statement) ? tiles_of({statement}) : std::vector<Tile>()) {
      std::erase_if(tiles, [&](const Tile& tile) { return tile.storage == own.storage; });
    }
  });
  check_ub(tiles, kernel.ub_bytes, has_simt(body), kernel.where);
  for (const Step& step : steps_of(body, facts).steps) {
    for (const Touch& touch : step.touches) {
      if (touch.writes) kernel.written.insert(touch.storage);
    }
  }
  // A jump would skip a token's way home.
  if (ordering == Ordering::Overlapped && !has_jumps(body)) {
    for (const bool add_versions : {true, false}) {
      CoreKernel attempt = kernel;
      const auto result =
          Scheduler(body, facts, tiles, kernel.where).overlap(add_versions, usable_ub(has_simt(body)), attempt);
      if (result) return kernel = std::move(attempt), *result;
    }
  }
  return Scheduler(body, facts, tiles, kernel.where).in_order(ordering != Ordering::Manual, kernel);
}

}  // namespace tilewright::ascend
