#include "ascend/schedule/tokens.h"

#include <algorithm>

namespace tilewright::ascend {

using namespace ir;
using analysis::StorageSet;

namespace {

const Touch* first_touch(const Step& step, const StorageSet& storages) {
  const auto found = std::find_if(step.touches.begin(), step.touches.end(),
                                  [&](const Touch& touch) { return storages.contains(touch.storage); });
  return found == step.touches.end() ? nullptr : &*found;
}

std::vector<Step*> users_in(Sequence& sequence, const StorageSet& storages) {
  std::vector<Step*> users;
  for (Step& step : sequence.steps) {
    if (first_touch(step, storages)) users.push_back(&step);
  }
  return users;
}

Sequence& home_of(Sequence& sequence, const StorageSet& storages) {
  const std::vector<Step*> users = users_in(sequence, storages);
  if (users.size() != 1) return sequence;
  std::vector<Sequence*> blocks;
  for (Sequence& inner : users.front()->blocks) {
    if (!users_in(inner, storages).empty()) blocks.push_back(&inner);
  }
  return blocks.size() == 1 ? home_of(*blocks.front(), storages) : sequence;
}

}  // namespace

Addition place_tile(const Tile& tile, int versions, const Expr& slot, CoreKernel& kernel) {
  int64_t& used = kernel.bytes_in(tile.space);
  const Expr offset = used + slot * tile.bytes;
  for (int version = 0; version < versions; ++version, used += tile.bytes)
    kernel.tiles.push_back({tile.storage, used, tile.bytes, tile.space});
  const Buffer view = make_view(tile.storage->name, tile.storage, tile.storage->type, {1});
  return {{stmt(call_of(Command::Place, {address_of({view, {0}}), offset}), tile.storage->declared)}};
}

const Tile* Tokens::tile_of(const Storage& storage) const {
  const auto found =
      std::find_if(tiles_.begin(), tiles_.end(), [&](const Tile& tile) { return tile.storage == storage; });
  return found == tiles_.end() ? nullptr : &*found;
}

void Tokens::add(const Storage& storage, bool add_versions) {
  StorageSet alone;
  alone.insert(storage);
  Token wanted;
  wanted.home = &home_of(top_, alone);
  const std::vector<Step*> users = users_in(*wanted.home, alone);
  for (const Step* step : users) {
    for (const Touch& touch : step->touches) {
      if (touch.storage == storage) wanted.pipes.insert(touch.pipe);
    }
  }
  if (const Tile* tile = tile_of(storage); tile && wanted.home->repeats && wanted.pipes.size() > 1) {
    const bool starts_afresh = users.front()->blocks.empty() && first_touch(*users.front(), alone)->replaces;
    const int wished = add_versions && starts_afresh ? std::clamp(wanted.home->stages, 1, flags_per_pair) : 1;
    wanted.versions = tile->versions > 0 ? tile->versions : wished;
  }
  const auto found = std::find_if(tokens_.begin(), tokens_.end(), [&](const Token& other) {
    return other.home == wanted.home && other.pipes == wanted.pipes && other.versions == wanted.versions;
  });
  (found == tokens_.end() ? tokens_.emplace_back(wanted) : *found).storages.insert(storage);
}

void Tokens::circulate() {
  for (Token& token : tokens_) {
    place(token);
    circulate(token);
  }
}

void Tokens::place(Token& token) {
  Sequence& home = token.versions > 1 ? *token.home : top_;
  if (token.versions > 1) {
    const std::string& name = (*token.storages.begin())->name;
    const Location& where = kernel_.where;
    const Element turn{make_buffer(name + "_turn", Memory::Local, DType::Int32, {1}), {0}};
    token.slot = variable(name + "_slot");
    top_.before.push_back({{stmt(Allocate{turn.buffer}, where), stmt(Store{turn, 0}, where)}});
    home.before.push_back(
        {.statements = {stmt(Let{token.slot, load(turn)}, where),
                        stmt(Store{turn, make(Op::TruncMod, {token.slot + 1, token.versions})}, where)},
         .signal = {.kind = Signal::Kind::Turn, .ring = &token}});
  }
  for (const Storage& storage : token.storages) {
    if (const Tile* tile = tile_of(storage))
      home.before.push_back(place_tile(*tile, token.versions, token.slot, kernel_));
  }
}

void Tokens::circulate(Token& token) {
  Step& first_user = *users_in(*token.home, token.storages).front();
  const Pipe first = first_touch(first_user, token.storages)->pipe;
  Pipe holder = first;
  Additions& finished = pass_along(token, *token.home, holder);
  if (!token.home->repeats || holder == first) return;

  const Route back{holder, first};
  hand_over(token, holder, first, finished, first_user.before, first_user.statement->where);
  const std::optional<int> wait = first_user.before.back().wait;
  for (int version = 0; version < token.versions; ++version) {
    const int id = token.first_ids[back] + version;
    top_.before.push_back({flags_.calls(false, back, id, kernel_.where), wait});
    top_.after.push_back({flags_.calls(true, back, id, kernel_.where), wait});
  }
}

// Returns where the last pipe's work ends.
Additions& Tokens::pass_along(Token& token, Sequence& sequence, Pipe& holder) {
  Additions* finished = nullptr;
  for (Step* step : users_in(sequence, token.storages)) {
    const Pipe pipe = first_touch(*step, token.storages)->pipe;
    const Location& where = step->statement->where;
    hand_over(token, holder, pipe, finished ? *finished : step->before, step->before, where);
    finished = &step->after;
    for (Sequence& inner : step->blocks) {
      Additions& done = pass_along(token, inner, holder);
      hand_over(token, holder, pipe, done, inner.after, where);
    }
  }
  return finished ? *finished : sequence.after;
}

void Tokens::hand_over(Token& token, Pipe& holder, Pipe to, Additions& sets, Additions& waits, const Location& where) {
  if (holder == to) return;
  const Route route{holder, to};
  if (!token.first_ids.contains(route)) token.first_ids[route] = flags_.take(route, token.versions);
  const Handover handover = flags_.handover(route, token.first_ids[route], token.slot, &token, where);
  sets.push_back(handover.set);
  waits.push_back(handover.wait);
  holder = to;
}

}  // namespace tilewright::ascend
