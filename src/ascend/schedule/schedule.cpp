// First adds waits that are sure to be enough, with no thought for what each access covers. Then takes away each that
// can be proved needless.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ascend/passes.h"
#include "ascend/schedule/hazards.h"
#include "ascend/schedule/tokens.h"
#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

struct Unscheduled {
  const Block& body;
  Sequence steps;
  std::vector<Tile> tiles;
  analysis::StorageSet aliases;
};

// One attempt, on a copy of the steps.
class Scheduler {
 public:
  Scheduler(const Unscheduled& given, CoreKernel& kernel)
      : given_(given),
        kernel_(kernel),
        top_(given.steps),
        flags_(given.body, kernel.cores),
        tokens_(top_, given.tiles, flags_, kernel) {}

  // Nothing if there are too few flags, or too little memory.
  std::optional<Block> overlap(bool add_versions) {
    analysis::StorageSet used;
    for (const Step& step : top_.steps) {
      for (const Touch& touch : step.touches) {
        if (touch.writes || touch.storage->memory == Memory::Shared) used.insert(touch.storage);
      }
    }
    for (const Storage& storage : used) tokens_.add(storage, add_versions);
    return pass_tokens();
  }

  // The author cannot name the tiles that the compiler added, and need not know when products overlap.
  std::optional<Block> leave_to_author() {
    for_each_step(top_, [&](Step& step) {
      std::erase_if(step.touches,
                    [&](const Touch& t) { return t.pipe != Pipe::M && !kernel_.staging.contains(t.storage); });
    });
    for (const Tile& tile : given_.tiles) {
      kernel_.staging.contains(tile.storage) ? tokens_.add(tile.storage, false)
                                             : top_.before.push_back(place_tile(tile, 1, 0, kernel_));
    }
    return pass_tokens();
  }

  Block take_turns() {
    for (const Tile& tile : given_.tiles) top_.before.push_back(place_tile(tile, 1, 0, kernel_));
    std::map<Route, int> handshake;
    if (kernel_.cores.is_mixed())
      handshake = {{from_cube, flags_.take(from_cube, 1)}, {to_cube, flags_.take(to_cube, 1)}};
    if (!flags_.suffice()) {
      fail(kernel_.where,
           "no cross-core flag is left to order the cube and the vector cores\n"
           "help: give your own flags constant ids below 15, or turn TL_ENABLE_AUTO_SCHEDULE off");
    }
    drain_after_each(top_, handshake);
    return thinned();
  }

 private:
  Block thinned() const { return statements_of(top_, needless_waits(top_, given_.aliases, flags_.waits())); }

  std::optional<Block> pass_tokens() {
    for_each_step(top_, [&](Step& step) { bar_writes(step); });
    tokens_.circulate();
    const bool uses_simt = has_simt(given_.body);
    const auto fits = [&](const Tile& tile) { return kernel_.bytes_in(tile.space) <= capacity(tile.space, uses_simt); };
    if (!flags_.suffice() || !std::all_of(given_.tiles.begin(), given_.tiles.end(), fits)) return std::nullopt;
    return thinned();
  }

  // A token does not order one pipe's own writes. Waits are tried away from the last made, so a barrier stays rather
  // than a round of flags, and one before a loop rather than one in it.
  void bar_writes(Step& step) {
    if (step.statement->is<If>()) return;
    std::set<Pipe> pipes;
    for (const Touch& touch : step.touches) {
      if (touch.writes && touch.lingers) pipes.insert(touch.pipe);
    }
    for (const Pipe pipe : pipes) step.before.push_back(flags_.drain(pipe, step.statement->where));
  }

  // Where both kinds of core follow the sequence, they also shake hands after each step, by these routes and ids.
  void drain_after_each(Sequence& sequence, const std::map<Route, int>& handshake) {
    for (Step& step : sequence.steps) {
      const bool on_cube = (step.owners & Owners::cube) != 0, on_vectors = (step.owners & Owners::vectors) != 0;
      for (Sequence& inner : step.blocks)
        drain_after_each(inner, on_cube && on_vectors ? handshake : std::map<Route, int>());
      if (step.touches.empty() || (on_cube && on_vectors)) continue;
      const Location& where = step.statement->where;
      if (step.blocks.empty()) step.after.push_back(flags_.drain(on_cube ? Pipe::CubeAll : Pipe::All, where));
      for (const auto& [route, id] : handshake) {
        const Handover handover = flags_.handover(route, id, 0, nullptr, where);
        step.after.insert(step.after.end(), {handover.set, handover.wait});
      }
    }
  }

  const Unscheduled& given_;
  CoreKernel& kernel_;
  Sequence top_;
  Flags flags_;
  Tokens tokens_;
};

bool has_jumps(const Block& block) {
  return std::any_of(block.begin(), block.end(), [](const Stmt& statement) {
    bool found = statement->is<Jump>();
    if (!vector_function(statement)) for_each_block(statement, [&](const Block& inner) { found |= has_jumps(inner); });
    return found;
  });
}

Unscheduled survey(const Block& body, const Function& function, const Kernel& source) {
  const Owners owners(body, source);
  analysis::StorageSet aliases, constants;
  for (const Parameter& each : function.parameters) {
    if (each.tensor && each.may_alias) aliases.insert(each.tensor->storage);
    if (each.tensor && !each.may_alias && !owners.is_written(each.tensor->storage))
      constants.insert(each.tensor->storage);
  }
  const analysis::Facts facts(function, source, {.aligned = false, .small = false});
  return {body, steps_of(body, facts, owners, Footprints(body, constants)), own_tiles_of(body), aliases};
}

}  // namespace

Block schedule(const Block& body, Ordering ordering, const Function& function, const Kernel& source,
               CoreKernel& kernel) {
  const Unscheduled given = survey(body, function, source);
  check_room(given.tiles, kernel.bytes_in(Space::UB), has_simt(body), kernel.where);
  for (const Step& step : given.steps.steps) {
    for (const Touch& touch : step.touches) {
      if (touch.writes) kernel.written.insert(touch.storage);
    }
  }
  if (ordering == Ordering::Manual) {
    if (auto result = Scheduler(given, kernel).leave_to_author()) return *result;
    fail(kernel.where,
         "no flags between PIPE_MTE1 and PIPE_M are left for the products from L1\n"
         "help: give your own low, constant ids, or copy the operands to L0A and L0B yourself");
  }
  if (ordering == Ordering::Overlapped && given.aliases.empty() && !has_jumps(body)) {
    for (const bool add_versions : {true, false}) {
      CoreKernel attempt = kernel;
      if (const auto result = Scheduler(given, attempt).overlap(add_versions))
        return kernel = std::move(attempt), *result;
    }
  }
  return Scheduler(given, kernel).take_turns();
}

}  // namespace tilewright::ascend
