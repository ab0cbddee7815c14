#include "cuda/kernel_maker.h"

namespace tilewright::cuda {
namespace {

using namespace ir;
using enum DType;

constexpr std::pair<DType, DType> factor_types[] = {
    {Float16, Float16}, {BFloat16, BFloat16}, {Float32, Float32}, {Int8, UInt8}, {Float8E4M3, Float8E5M2}};

class CudaInstructions : public OnEachChip {
 protected:
  Buffer loaded(DType type, int count) {
    const Buffer registers = k.local("r", type, count);
    copy(registers, false);
    return registers;
  }
  void copy(const Buffer& registers, bool out) {
    const int count = static_cast<int>(known(registers->shape[0]));
    const int bytes = std::min(16, count * bits(registers->type) / 8);
    const int step = bytes * 8 / bits(registers->type);
    const Buffer memory = k.tensor("X", registers->type);
    k.unroll(count / step, [&](const Var& i) {
      const Element far = at(memory, k.kernel.thread * count + i * step);
      k.add(out ? Move{far, at(registers, i * step), bytes} : Move{at(registers, i * step), far, bytes});
    });
  }
  void expect_only_registers() {
    const std::string log = k.compile();
    EXPECT_TRUE(has(log, " 0 bytes stack frame, 0 bytes spill stores")) << log;
    EXPECT_FALSE(has(log, "C75") || has(log, "warning")) << log;
  }

  KernelMaker k{GetParam(), 384};
};
INSTANTIATE_TEST_SUITE_P(Chips, CudaInstructions, testing::Values(80, 90, 120));

TEST_P(CudaInstructions, MovesCompile) {
  const Buffer tile = k.shared("tile", Float16, 4096);
  for (const DType type : {Bool, Float8E4M3, BFloat16, Float16, Float32, Float64}) {
    for (int bytes = bits(type) / 8; bytes <= 16; bytes *= 2) {
      const Buffer registers = loaded(type, bytes * 8 / bits(type));
      k.add(Store{at(registers, 0), make(Op::Abs, {load(at(registers, 0))})});
      copy(registers, true);
      if (bits(type) == 16 || bits(type) == 32)
        k.add(Move{at(k.tensor("sum", type), 0), at(registers, 0), bytes, true});
    }
  }
  for (const int bytes : {4, 8, 16})
    k.add(AsyncCopy{at(tile, 0), at(k.tensor("A", Float16), 0), bytes, k.kernel.thread < 9});
  for (const int count : {1, 2, 4}) {
    for (const bool transpose : {false, true}) {
      const Buffer registers = k.local("r", Float16, 2 * count);
      k.add(MoveMatrix{at(registers, 0), at(tile, k.kernel.thread * 8), count, transpose});
      if (GetParam() >= 90) k.add(MoveMatrix{at(registers, 0), at(tile, k.kernel.thread * 8), count, transpose, true});
      copy(make_view("words", registers->storage, Float32, {count}), true);
    }
  }
  expect_only_registers();
}

TEST_P(CudaInstructions, WaitsAndBulkCopiesCompile) {
  using enum Mbarrier::Kind;
  const Element barrier = at(k.shared("full", UInt64, 1), 0);
  for (const Mbarrier::Kind kind : {Init, Arrive, ArriveAfterCopies, Wait}) k.add(Mbarrier{kind, barrier, 1});
  for (const Queue queue : {Queue::AsyncCopy, Queue::BulkStore}) {
    k.add(Commit{queue});
    k.add(Await{queue, 1});
  }
  for (const auto kind : {Fence::Kind::AsyncProxy, Fence::Kind::BarrierInit}) k.add(Fence{kind});
  if (k.program.chip.is_hopper()) {
    const Element tile = at(k.shared("tile", Float16, 4096), 0);
    for (const Mbarrier::Kind kind : {Expect, ArriveExpecting}) k.add(Mbarrier{kind, barrier, 128});
    for (int rank = 1; rank <= 5; ++rank) {
      const Element corner = k.mapped("A", Exprs(rank, k.kernel.block[0]));
      k.add(BulkCopy{rank - 1, corner, tile, barrier});
      for (const bool add : {false, true}) k.add(BulkCopy{rank - 1, corner, tile, {}, add});
    }
  }
  expect_only_registers();
}

TEST_P(CudaInstructions, MmaCompiles) {
  for (const auto& [a, b] : factor_types) {
    if (a == Float8E4M3 && !k.program.chip.has_float8()) continue;
    const Buffer sums = loaded(is_float(a) ? Float32 : Int32, 4);
    k.add(Mma{at(loaded(a, 128 / bits(a)), 0), at(loaded(b, 64 / bits(b)), 0), at(sums, 0)});
    copy(sums, true);
  }
  expect_only_registers();
}

class CudaHopper : public CudaInstructions {};
INSTANTIATE_TEST_SUITE_P(Chips, CudaHopper, testing::Values(90));

TEST_P(CudaHopper, WgmmaCompiles) {
  for (const auto& [a, b] : factor_types) {
    const Buffer sums = loaded(is_float(a) ? Float32 : Int32, 16);
    const Buffer registers = loaded(a, 128 / bits(a));
    const MatrixOperand left{at(k.shared("A", a, 2048), 0), 16, 512, 64, a == Float16};
    const MatrixOperand right{at(k.shared("B", b, 2048), 0), 16, 256, 32, b == BFloat16};
    k.add(Fence{Fence::Kind::Wgmma, {sums, registers}});
    k.add(Wgmma{left, right, at(sums, 0), 32, boolean(true)});
    k.add(Wgmma{{at(registers, 0)}, right, at(sums, 0), 32, boolean(true)});
    k.add(Commit{Queue::Wgmma});
    k.add(Await{Queue::Wgmma, 0, {sums, registers, right.start.buffer}});
    copy(sums, true);
  }
  expect_only_registers();
}

// A 128 x 256 x 64 GEMM with a producer, a product in flight and a staged store, which needs nearly every register.
TEST_P(CudaHopper, GemmStaysInRegistersAndAsynchronous) {
  using enum Mbarrier::Kind;
  constexpr int stages = 3;
  k.kernel.min_blocks_per_processor = 1;
  const Var tx = k.kernel.thread;
  const Var steps = k.scalar("steps");
  const Buffer a = k.shared("A_tile", Float16, stages * 8192);
  const Buffer b = k.shared("B_tile", Float16, stages * 16384);
  const Buffer c = k.shared("C_tile", Float16, 32768);
  const Buffer full = k.shared("full", UInt64, stages);
  const Buffer empty = k.shared("empty", UInt64, stages);
  const Expr row = k.kernel.block[0] * 128;
  const Expr column = k.kernel.block[1] * 256;
  const auto stage_of = [](const Expr& step) { return make(Op::TruncMod, {step, stages}); };
  const auto parity_of = [](const Expr& step) { return make(Op::TruncDiv, {step, stages}) % 2; };

  const Var group = variable("group");
  k.add(WarpOp{WarpOp::Kind::Shuffle, group, tx / 128, 0});
  k.when(eq(tx, 0), [&] {
    k.unroll(stages, [&](const Var& i) {
      k.add(Mbarrier{Init, at(full, i), 1});
      k.add(Mbarrier{Init, at(empty, i), 2});
    });
    k.add(Fence{Fence::Kind::BarrierInit});
  });
  k.add(Barrier{});

  const Block producer = k.nested([&] {
    k.add(SetRegisters{40, false});
    k.when(eq(tx, 256), [&] {
      k.loop(steps, LoopKind::Pipelined, [&](const Var& step) {
        const Element barrier = at(full, stage_of(step));
        k.add(Mbarrier{Wait, at(empty, stage_of(step)), parity_of(step) ^ 1});
        k.add(Mbarrier{ArriveExpecting, barrier, 49152});
        k.add(BulkCopy{0, k.mapped("A", {row, step * 64}), at(a, stage_of(step) * 8192), barrier});
        k.unroll(4, [&](const Var& i) {
          k.add(BulkCopy{1, k.mapped("B", {step * 64, column + i * 64}), at(b, stage_of(step) * 16384 + i * 4096),
                         barrier});
        });
      });
    });
  });
  const Block consumer = k.nested([&] {
    k.add(SetRegisters{232, true});
    const Buffer sums = k.local("sums", Float32, 128);
    k.loop(steps, LoopKind::Pipelined, [&](const Var& step) {
      k.add(Mbarrier{Wait, at(full, stage_of(step)), parity_of(step)});
      k.add(Fence{Fence::Kind::Wgmma});
      k.unroll(4, [&](const Var& i) {
        k.add(Wgmma{{at(a, stage_of(step) * 8192 + group * 4096 + i * 16), 16, 1024, 128},
                    {at(b, stage_of(step) * 16384 + i * 1024), 8192, 1024, 128, true},
                    at(sums, 0),
                    256,
                    step > 0 || i > 0});
      });
      k.add(Commit{Queue::Wgmma});
      k.add(Await{Queue::Wgmma, 1});
      k.when(step > 0 && eq(tx % 128, 0), [&] { k.add(Mbarrier{Arrive, at(empty, stage_of(step - 1))}); });
    });
    k.add(Await{Queue::Wgmma, 0, {sums}});
    const Buffer halves = k.local("halves", Float16, 128);
    k.unroll(128, [&](const Var& i) { k.add(Store{at(halves, i), cast(load(at(sums, i)), Float16)}); });
    k.unroll(16, [&](const Var& i) {
      const Expr line = tx / 32 % 4 * 16 + tx % 16;
      const Expr chunk = (i % 4 * 2 + tx / 16 % 2) ^ (tx % 8);
      k.add(MoveMatrix{at(halves, i * 8), at(c, group * 16384 + i / 4 * 4096 + line * 64 + chunk * 8), 4, false, true});
    });
    k.add(Fence{Fence::Kind::AsyncProxy});
    k.add(Barrier{Barrier::Kind::Named, group + 1, 128});
    k.when(eq(tx % 128, 0), [&] {
      k.unroll(4, [&](const Var& i) {
        k.add(BulkCopy{2, k.mapped("C", {row + group * 64, column + i * 64}), at(c, group * 16384 + i * 4096)});
      });
      k.add(Commit{Queue::BulkStore});
      k.add(Await{Queue::BulkStore, 0});
    });
  });
  k.add(If{eq(group, 2), producer, consumer});
  expect_only_registers();
}

}  // namespace
}  // namespace tilewright::cuda
