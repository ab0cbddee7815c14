// Statements that stand for GPU instructions, with the meaning that NVIDIA's PTX manual gives them. Lowering makes
// them; explicit Hopper programs also hold the mbarrier ones, Commit and Await.
//
// An Element here is the start of a run of memory, or of consecutive registers if its buffer is local.
#pragma once

#include "ir/statements.h"

namespace tilewright::ir {

// One access of `bytes` (a power of two, up to 16) between buffers of one type. Both sides are aligned to it.
struct Move {
  Element to;
  Element from;
  int bytes;
  bool add = false;  // a relaxed atomic sum of each element into global memory: float32, float16 or bfloat16
  auto operands() { return std::tie(to, from); }
};

// cp.async, from global to shared memory. Unless `valid`, it reads nothing and writes zeros.
struct AsyncCopy {
  Element to;
  Element from;
  int bytes;
  Expr valid;
  auto operands() { return std::tie(to, from, valid); }
};

// ldmatrix or stmatrix, of `count` 8 x 8 matrices of 16-bit values. Each lane names one 16-byte row.
struct MoveMatrix {
  Element registers;
  Element row;
  int count;
  bool transpose = false;
  bool store = false;
  auto operands() { return std::tie(registers, row); }
};

// mma.sync.m16n8kK.row.col, where K is 32 bytes deep: 4 registers of `a`, 2 of `b` and 4 elements of `c`, which is
// float32, or int32 for integers. Float32 operands are read as TF32, which ignores their low 13 bits.
struct Mma {
  Element a;
  Element b;
  Element c;
  auto operands() { return std::tie(a, b, c); }
};

// An operand of wgmma: four registers, or the fields of a shared-memory matrix descriptor.
struct MatrixOperand {
  Element start;
  int leading_bytes = 0;
  int stride_bytes = 0;
  int swizzle_bytes = 0;    // 0, 32, 64 or 128
  bool transposed = false;  // M-major or N-major
};

// wgmma.mma_async.m64nNkK, where K is 32 bytes deep, into n / 2 elements of `c`. Types are as for Mma.
struct Wgmma {
  MatrixOperand a;
  MatrixOperand b;
  Element c;
  int n;
  Expr accumulate;
  auto operands() { return std::tie(a.start, b.start, c, accumulate); }
};

// cp.async.bulk.tensor, of one box. A load completes on `barrier`; a store has none, and joins Queue::BulkStore.
struct BulkCopy {
  int map;         // among the kernel's tensor maps
  Element global;  // the box's corner in the map's buffer: outermost index first, all int32
  Element shared;  // a multiple of 128 bytes
  std::optional<Element> barrier;
  bool add = false;  // a store that adds: cp.reduce.async.bulk.tensor
  auto operands() { return std::tie(global, shared, barrier); }
};

enum class Queue : uint8_t { AsyncCopy, Wgmma, BulkStore };

// Closes a group of asynchronous operations.
struct Commit {
  Queue queue;
  auto operands() { return std::tie(); }
};

// Waits until at most `pending` groups are unfinished. A bulk store counts as finished once it has read its source.
struct Await {
  Queue queue;
  int pending;
  // What the finished groups touched. The device compiler must not move uses of the registers among them across this.
  std::vector<Buffer> settles;
  auto operands() { return std::tie(settles); }
};

struct Fence {
  enum class Kind : uint8_t {
    Wgmma,        // wgmma.fence
    AsyncProxy,   // fence.proxy.async.shared::cta
    BarrierInit,  // fence.mbarrier_init.release.cluster
  } kind;
  std::vector<Buffer> registers;  // which the device compiler must have written by now
  auto operands() { return std::tie(registers); }
};

// An operation on an mbarrier, which is a UInt64 element of shared memory.
struct Mbarrier {
  enum class Kind : uint8_t {
    Init,               // for `value` arrivals
    Arrive,             //
    Expect,             // `value` more bytes
    ArriveExpecting,    // both
    ArriveAfterCopies,  // cp.async.mbarrier.arrive.noinc
    Wait,               // until the phase of parity `value` is over; parity 1 passes on a fresh barrier
  } kind;
  Element barrier;
  Expr value;
  auto operands() { return std::tie(barrier, value); }
};

// setmaxnreg.
struct SetRegisters {
  int count;
  bool increase;
  auto operands() { return std::tie(); }
};

// The rest exist only between GPU passes.

// A tile operation after its work was dealt out: inside it, no thread depends on what another writes.
struct Distributed {
  Block body;
  bool asynchronous = false;  // as for Parallel
  auto operands() { return std::tie(body); }
};

// Hands a stage of a ring back to the producer, once the products that read `tiles` have finished.
struct ReleaseStage {
  Element barrier;
  std::vector<Buffer> tiles;
  auto operands() { return std::tie(barrier, tiles); }
};

}  // namespace tilewright::ir
