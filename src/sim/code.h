// A kernel as the simulator runs it: a flat list of instructions with jumps, whose operands are trees with every
// variable and buffer resolved.
#pragma once

#include <deque>

#include "gpu/kernel.h"
#include "runtime/formula.h"
#include "sim/value.h"

namespace tilewright::sim {

// Where a storage lies.
struct Area {
  ir::Storage storage;
  int64_t offset = 0;  // in shared memory, or in a thread's registers
  int64_t bytes = 0;

  const gpu::SharedTile* tile = nullptr;
  uint16_t tenant = 0;  // a number for the tile if others use some of its bytes, and otherwise 0

  const gpu::FragmentMap* fragment = nullptr;
  bool feeds_wgmma = false;

  int tensor = -1;        // among the parameters and then the scratch, unless its address is computed
  int address_slot = -1;  // the variable that holds a computed address
  bool written = false;   // by this kernel
};

// Who makes an access: the thread itself, or an engine on its behalf.
enum class Route : uint8_t { Thread, AsyncCopy, BulkCopy, Wgmma };

// Ways to get an undefined value without reading memory.
enum class Mishap : uint8_t { None, AbsentLane, Division, Overflow };

// The accesses of one kind that one source line makes to one buffer, or else its mishaps of one kind.
struct Site {
  uint32_t number = 0;
  Location where;
  ir::Buffer buffer;
  const Area* area = nullptr;
  ir::Memory memory{};
  int element_bytes = 0;
  bool store = false;
  Route route = Route::Thread;
  Mishap mishap = Mishap::None;
};

struct Node {
  ir::Op op;
  DType type;
  uint64_t immediate = 0;      // a Constant's bits, or a Variable's slot
  const Site* site = nullptr;  // of a Load or a mishap; for InBounds, of the access that it indexes, if any
  std::vector<Node> operands;  // for a Load, the index; and if only four bits are used, how far up the byte they lie
};

struct Place {
  const Site* site;
  Node index;
};

struct Step;

// What becomes of the lanes that ran an instruction.
struct Outcome {
  enum class Kind : uint8_t {
    Done,
    Blocked,  // they must run it again
    Yielded,  // done, and others should have a turn
  } kind = Kind::Done;
  Lanes jumping = 0;
};
constexpr Outcome done{};
constexpr Outcome blocked{Outcome::Kind::Blocked};

using Action = Outcome (*)(const Step&);

struct Instruction {
  Action action;
  const ir::StmtNode* source;  // null for the end of the kernel
  std::vector<Place> places;
  std::vector<Node> operands;
  int result = -1;  // a variable's slot
  int target = -1;  // of a jump
  int wait = -1;    // its place among Code::waits, counted from 1
};

struct KernelCode {
  // Slots of variables. The kernel's scalars follow.
  static constexpr int thread_slot = 0;
  static constexpr int block_slot = 1;
  static constexpr int scalar_slot = 4;

  const gpu::Kernel* kernel = nullptr;
  std::vector<Instruction> instructions;
  std::vector<const Area*> areas;
  int slots = 0;
  int64_t register_bytes = 0;  // of each thread
  int mbarriers = 0;           // at most
  bool uses_async_proxy = false;
  bool uses_wgmma = false;

  std::vector<runtime::Formula> grid;
  std::vector<runtime::Formula> scalars;
  std::vector<runtime::Geometry> maps;
  std::optional<runtime::Formula> program_blocks;  // if they are not the launched ones
};

// Points into the program, which must outlive it.
struct Code {
  const gpu::Program* program = nullptr;
  runtime::Slots arguments;                // a frame's scalars, and then the number of processors
  std::vector<runtime::Geometry> tensors;  // the parameters, and then the scratch
  std::vector<KernelCode> kernels;
  std::deque<Area> areas;
  std::deque<Site> sites;  // by number
  ir::Block waits;         // the barriers, waits and fences
};

Code compile(const gpu::Program& program);

}  // namespace tilewright::sim
