// A block's scalar program as a tree that says which pipe touches which memory, and to which waits can be added.
#pragma once

#include <array>
#include <set>

#include "ascend/kernel.h"
#include "ascend/schedule/footprints.h"
#include "language/ascend/owners.h"

namespace tilewright::ascend {

struct Touch {
  ir::Storage storage;  // a tile or a tensor
  Pipe pipe;
  bool writes;
  bool replaces = false;              // nothing of its old contents is read or left
  bool lingers = !keeps_order(pipe);  // the pipe may start its next work before this has ended
};

// Storages and flags whose versions take turns together.
struct Ring {
  int versions = 1;
  analysis::StorageSet storages;
};

// What a statement does for the order of the pipes.
struct Signal {
  enum class Kind : uint8_t { None, Set, Wait, Drain, Turn };
  Kind kind = Kind::None;
  Pipe pipe = Pipe::S;        // that it is queued on
  std::array<int, 3> flag{};  // tells it from all others
  int capacity = 1;           // how many sets the flag holds
  const Ring* ring = nullptr;
};

// Waits are numbered, and one can go only together with its sets.
using WaitSet = std::set<int>;

struct Addition {
  ir::Block statements;
  std::optional<int> wait;  // that it is part of
  Signal signal;
};
using Additions = std::vector<Addition>;

struct Step;
struct Sequence {
  std::vector<Step> steps;
  Additions before;
  Additions after;
  analysis::Range runs{1, 1};  // each time that its loop or branch does
  bool repeats = false;        // it stands in a loop
  int stages = 0;              // of the nearest pipelined one
};

struct Step {
  ir::Stmt statement;
  Owners::Set owners;
  std::vector<Sequence> blocks;       // of a loop or a branch, which touches nothing itself
  std::vector<Touch> touches;         // at any depth, in order
  std::vector<Footprint> footprints;  // its own
  Additions before;
  Additions after;
};

// Leaves out the allocations of tiles, and annotations.
Sequence steps_of(const ir::Block& body, const analysis::Facts& facts, const Owners& owners,
                  const Footprints& footprints);
ir::Block statements_of(const Sequence& sequence, const WaitSet& dropped);

// Parents first.
void for_each_step(Sequence& sequence, FunctionRef<void(Step&)> visit);

}  // namespace tilewright::ascend
