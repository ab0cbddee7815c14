// What the passes know about the kernel being lowered, and what they decide for it.
#pragma once

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "analysis/threads.h"
#include "gpu/kernel.h"
#include "layout/fragment.h"
#include "layout/swizzle.h"

namespace tilewright::gpu {

constexpr int warp_size = 32;
constexpr int warpgroup_size = 128;
constexpr int registers_per_processor = 65536;
constexpr int64_t reserved_shared_bytes = 1024;  // by the system, for each resident block

template <class Value>
using StorageMap = std::unordered_map<ir::Storage, Value>;

using analysis::Threads;
using analysis::threads_inside;

struct FragmentHome {
  layout::Fragment layout;
  Threads threads;

  bool operator==(const FragmentHome&) const = default;
};

// How the warps of a scope tile an accumulator. Any that are left over repeat the work.
struct WarpGrid {
  int rows;
  int columns;
};

// The uses of shared memory that the planner may give up.
struct Plan {
  bool producer = true;
  bool persistent = true;
  bool separate_lives = true;  // a tile that is overwritten in several places has a storage for each
  int store_pieces = 1;        // an accumulator leaves through a staging tile in this many turns; 0 for no staging
  int outer_stages = 2;        // of a tile that the producer loads once for each turn of a persistent block
  int most_stages = std::numeric_limits<int>::max();
};

struct Lowering {
  Lowering(const ir::Function& function, const ir::Kernel& source, const Program& program, ir::Assumptions assumptions);

  const ir::Function* function;
  const ir::Kernel* source;
  Chip chip;
  ir::Var processors;
  ir::Assumptions assumptions;
  analysis::Facts facts;           // on entry
  analysis::StorageSet read_only;  // global storages that nothing writes while the kernel runs
  Plan plan;
  bool keeps_strays = false;

  ir::Var warpgroup;  // thread / 128, in a form that the device compiler knows to be the same across a warp
  ir::Var slot;       // the loops over a thread's share of any tile operation: runs,
  ir::Var lane;       // and the elements of a run

  StorageMap<FragmentHome> fragments;
  ir::ExprMap<layout::Fragment> loops;  // by a parallel loop's first variable
  StorageMap<WarpGrid> accumulators;
  StorageMap<layout::Swizzle> swizzles;
  analysis::StorageSet overflow;  // shared storages that stand in for fragments
  analysis::StorageSet awaited;   // the tiles of the program's own asynchronous copies
  analysis::StorageSet carried;   // left operands in registers that wgmma must not be given (carried_operands.h)
  analysis::StorageSet replicas;  // the registers of fragments that each thread holds all of

  ir::Block setup;               // run by the whole block before the roles part
  ir::Block producer;            // run by one thread of an added warpgroup
  analysis::StorageSet rounded;  // float32 tiles that arrive rounded to TF32
  analysis::StorageSet rings;    // the tiles that it fills
  ir::Var turn;                  // the variable of the persistent loop, if there is one
  ir::Var turns;                 // and its extent

  Kernel kernel;  // the result, as far as it is known

  const ir::Var& thread() const { return source->thread; }
  // The scope of a tile operation at which `here` holds.
  Threads threads(const analysis::Facts& here) const;
  // The thread's index within its scope.
  ir::Expr rank_in(Threads threads) const { return thread() - threads.first; }
  // Whether the storage is known to start at a multiple of 16 bytes.
  bool is_aligned(const ir::Storage& storage) const;
  bool is_parameter(const ir::Storage& storage) const;
  bool may_alias(const ir::Storage& storage) const;  // others of which this holds
  void remark(Remark::Kind kind, const Location& where, std::string text);
};

}  // namespace tilewright::gpu
