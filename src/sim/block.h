// The state of one block of threads, and its scheduler.
//
// Lanes of a warp that are at one instruction form a path. The path that is furthest behind runs first, so lanes that
// part at a branch meet again after it. If it has to wait, the others go on, as they may on the hardware. Each warp
// runs until all its paths wait, which lets warps drift as far apart as their barriers allow.
#pragma once

#include <deque>
#include <string>

#include "sim/launch.h"

namespace tilewright::sim {

constexpr int warpgroup_warps = 4;

// Up to eight bytes on their way.
struct Piece {
  int64_t address;
  int size;
  Datum datum;
  int64_t source = 0;  // in shared memory, for a bulk store
};

// A copy that one thread started.
struct Copy {
  const Site* to;
  const Site* from;
  int thread;
  int64_t block;      // as in Warp
  int64_t group = 0;  // the number of commits before it
  int64_t bytes = 0;
  bool adds = false;
  std::vector<Piece> pieces;
};

struct CopyQueue {
  std::deque<Copy> copies;
  int64_t started = 0;
  int64_t commits = 0;
};

// The relation of wgmma to one register, in all lanes.
struct RegisterUse {
  Time wgmma = 0;  // the last that used it, counted from 1
  const Site* wgmma_site = nullptr;
  int64_t accumulator_start = -1;  // of that wgmma, or -1 if the register was in its A
  int accumulator_width = 0;
  // Whether a fence has followed the last ordinary write, and the last ordinary access of either kind.
  bool write_fenced = false;
  bool access_fenced = false;
  const Site* access_site = nullptr;
};

struct WgmmaQueue {
  Time started = 0;
  Time finished = 0;
  std::deque<Time> groups;  // what had started at each commit not yet awaited
  std::vector<RegisterUse> registers;
};

struct Path {
  int next;  // instruction
  Lanes lanes;
};

struct Warp {
  int number;
  Lanes live;
  WarpClocks clocks;
  std::vector<Path> paths;  // in order of `next`
  std::vector<Value> variables;
  Bytes registers;

  std::unique_ptr<std::array<CopyQueue, warp_size>> async_copies;  // null until there is one
  std::unique_ptr<std::array<CopyQueue, warp_size>> bulk_stores;
  WgmmaQueue wgmmas;

  int64_t block = 0;  // the number of the program's block that it works on, which changes if the kernel is persistent
  int barrier = -1;   // at which it has arrived
  bool released = false;
  int register_allowance = 0;
  int64_t back_edges = 0;

  int thread(int lane) const { return number * warp_size + lane; }
  // Lanes are interleaved every 16 bytes, which no access crosses.
  static int64_t register_address(int64_t offset, int lane) {
    return (offset & ~15) * warp_size + lane * 16 + (offset & 15);
  }
};

struct HardwareBarrier {
  int threads = 0;  // that it waits for, or 0 for all
  std::vector<Warp*> arrived;
  int passed = 0;  // warps that came, and did not wait
  Clock clock;

  int64_t warps() const { return std::ssize(arrived) + passed; }
};

struct Mbarrier {
  // A thread's cp.async copies that must land before the phase ends.
  struct Promise {
    int thread;
    int64_t copies;
    Time time;
  };

  int agent = 0;
  int64_t arrivals = 0;  // that each phase needs
  int64_t missing = 0;
  int64_t expected_bytes = 0;
  int64_t phase = 0;
  Time landings = 0;
  std::vector<Copy> loads;
  std::vector<Promise> promises;
  Clock gathering;
  Clock completed;
};

// What the warps of a warpgroup must agree on.
struct WgmmaIssue {
  const Instruction* instruction;
  std::array<int64_t, 3> operands;
  bool operator==(const WgmmaIssue&) const = default;
};

struct Block {
  enum class Status : uint8_t {
    Finished,
    AtGridBarrier,
    Busy,  // has been in a Loop for some time
    Idle,  // is in a Loop that only another block can end
  };
  static constexpr int grid_barrier = 16;  // after the hardware's own

  Block(Launch& launch, int64_t number);

  // Throws KernelFault, or Cancelled.
  Status run();

  int thread_agents() const { return static_cast<int>(warps.size()) * warp_size; }
  int wgmma_agent(const Warp& warp) const { return thread_agents() + warp.number / warpgroup_warps; }
  int mbarrier_agent(int ordinal) const { return thread_agents() + static_cast<int>(wgmma_issues.size()) + ordinal; }

  Launch& launch;
  const KernelCode& code;
  const Settings settings;
  const int64_t number;
  std::vector<Warp> warps;

  Bytes shared;
  std::vector<uint16_t> tenants;  // for each word of shared memory, the Area::tenant that last wrote it

  History history;
  std::vector<History::Word> shared_words;
  std::unordered_map<int64_t, std::array<History::Word, 32>> global_words;
  Horizon horizon;
  std::unordered_map<int64_t, Clock> released;  // by atomics, at each address

  std::array<HardwareBarrier, grid_barrier + 1> barriers;
  Clock departed;                                     // what the threads that have left had done
  int finished_thread = -1;                           // one that ran to the end, and so will reach no more barriers
  std::unordered_map<int64_t, Mbarrier> mbarriers;    // by address
  std::vector<std::vector<WgmmaIssue>> wgmma_issues;  // for each warpgroup
  int spare_registers = 0;                            // for each thread of one warp

  int64_t progress = 0;  // counts the events that could end a Loop
  std::string output;
  std::vector<Cost> costs;  // by site
};

struct Cancelled {};

// Some lanes of a warp, at an instruction.
struct Step {
  Block& block;
  Warp& warp;
  const Instruction& instruction;
  Lanes lanes;

  template <class Kind>
  const Kind& statement() const {
    return *instruction.source->as<Kind>();
  }
  const Location& where() const { return instruction.source->where; }
  Step with(Lanes fewer) const { return {block, warp, instruction, fewer}; }
  void set_result(const Value& value) const {
    if (instruction.result >= 0) warp.variables[instruction.result].assign(value, lanes, warp.live & ~lanes);
  }
};

// Lets the warps at a barrier go on, if it waits for no others.
void release_if_complete(Block& block, int barrier);
void release(Block& block, int barrier);

// For an instruction that a whole warp must run together: whether all have come. If so, the warp converges.
bool gather_warp(const Step& step, std::string_view instruction);

}  // namespace tilewright::sim
