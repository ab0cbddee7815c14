// The thread IR: what the CUDA printer prints and the simulator runs.
//
// Every thread runs the body. It holds no tile operation, ThreadScope, fragment, Accumulate, Assume, Distributed or
// ReleaseStage, and nothing is implicit: guards and barriers are written out. Each access has one index, the position
// in its storage counted in its buffer's elements, as an int32 or int64; only BulkCopy::global keeps its axes.
// Accesses to four-bit elements have become accesses to whole bytes or words; a four-bit value is held in a byte.
// Local storages, and global ones at a computed address, are declared by Allocate; shared ones by `Kernel::shared`.
#pragma once

#include "gpu/chip.h"
#include "ir/function.h"

namespace tilewright::gpu {

// Describes a global buffer to the copy engine: cuTensorMapEncodeTiled, with no interleave and zeros past the edges.
struct TensorMap {
  ir::Buffer buffer;            // its shape and strides are of the function's scalars and sizes; the last stride is 1
  std::vector<int64_t> box;     // outermost first, as the shape is
  int swizzle_bytes = 0;        // 0, 32, 64 or 128
  bool rounds_to_tf32 = false;  // the float32 elements that it loads
};

// Where a storage lies in the block's shared memory, whose start is a multiple of 1024 bytes. Tiles may overlap.
struct SharedTile {
  ir::Storage storage;
  int64_t offset;
  int64_t bytes;
  // For reports: the row-major position, in the storage as declared, of the element at `position`.
  ir::Var position;
  ir::Expr element;
};

// For pictures: the element that each register of each thread holds.
struct FragmentMap {
  ir::Storage storage;
  int first_thread;
  int threads;
  int64_t slots;
  ir::Var thread;  // counted from `first_thread`
  ir::Var slot;
  ir::Exprs indices;  // past the storage's shape where the slot is padding
};

// For reports, where the launched blocks are not the program's own. In its turn `t`, launched block `b` of `n` stands
// for the program's block with the number `t * n + b`.
struct BlockMap {
  ir::Expr count;  // of the program's blocks
  ir::Var turn;    // the variable of the persistent loop, if there is one
  ir::Var number;
  ir::Block lets;  // of `number`; the last three are its coordinates
};

// A decision, for `explain`.
struct Remark {
  enum class Kind : uint8_t {
    Choice,    // what was done
    Missed,    // why a faster way was not taken
    Fallback,  // a fragment went through memory
  } kind;
  Location where;
  std::string text;
};

// How a kernel's launch overlaps those of its function's other kernels.
struct Overlap {
  bool lets_next_start = false;     // once all its own blocks have
  std::optional<size_t> awaits_at;  // if it may start early: the statements of its body that need not wait
};

struct Kernel {
  std::string name;
  Location where;

  // The arguments, in this order.
  std::vector<ir::Storage> tensors;  // addresses of parameters and scratch
  std::vector<ir::Var> scalars;
  std::vector<TensorMap> maps;

  std::array<ir::Expr, 3> grid;  // of the function's scalars and sizes, and Program::processors; empty if any is <= 0
  std::array<ir::Var, 3> block;
  int threads;  // blocks have one dimension
  ir::Var thread;
  int min_blocks_per_processor = 0;  // the second launch bound, unless 0
  bool cooperative = false;          // holds a grid barrier
  Overlap overlap;

  std::vector<SharedTile> shared;
  int64_t shared_bytes = 0;
  std::string prelude;
  ir::Block body;

  std::optional<BlockMap> block_map;
  std::vector<FragmentMap> fragments;
  std::vector<Remark> remarks;
};

struct Program {
  ir::Function function;  // as given, with any scratch that lowering added
  Chip chip;
  ir::Var processors;  // int32: the device's multiprocessor count, bound at launch like a size
  std::vector<Kernel> kernels;
  std::vector<ir::Storage> unsettled;  // what may change while a kernel that started early waits
};

}  // namespace tilewright::gpu
