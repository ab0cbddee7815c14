#include <algorithm>

#include "gpu/passes.h"
#include "gpu/products.h"
#include "gpu/registers.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

constexpr int most_registers = 240;

struct RegisterSplit {
  int at_launch;
  int producer;
  int consumer;
};

RegisterSplit split_registers(int consumers, int blocks, int wanted) {
  const int threads = consumers + warpgroup_size;
  const int at_launch = registers_per_processor / blocks / threads / 8 * 8;
  const auto left = [&](int producer) {
    return std::min((at_launch * threads - producer * warpgroup_size) / consumers / 8 * 8, most_registers);
  };
  const int producer = left(40) >= wanted + 24 ? 40 : 24;
  return {at_launch, producer, left(producer)};
}

}  // namespace

Block join_roles(const Block& body, Lowering& lowering) {
  const Location& where = lowering.source->where;
  const Var& thread = lowering.thread();
  const int consumers = lowering.source->thread_count();
  Kernel& kernel = lowering.kernel;
  kernel.threads = consumers;
  kernel.min_blocks_per_processor = lowering.source->min_blocks_per_processor;
  if (contains(body, [](const Stmt& s) { return s->is<SetRegisters>(); })) kernel.min_blocks_per_processor = 1;

  Block result;
  if (!lowering.producer.empty() || contains(body, [](const Stmt& s) { return s->is<Wgmma>(); })) {
    result.push_back(stmt(WarpOp{WarpOp::Kind::Shuffle, lowering.warpgroup, thread / warpgroup_size, 0}, where));
  }
  if (lowering.producer.empty()) return append(result, body), result;

  kernel.threads += warpgroup_size;
  const int wanted = registers_wanted(*lowering.source);
  int widest = 0;
  walk(body, [&](const Stmt& s) { widest = std::max(widest, s->is<Wgmma>() ? s->as<Wgmma>()->n : 0); });
  const auto has_room_for = [&](int blocks) {
    const RegisterSplit split = split_registers(consumers, blocks, wanted);
    return blocks * (kernel.shared_bytes + reserved_shared_bytes) <=
               lowering.chip.shared_bytes() + reserved_shared_bytes &&
           blocks * kernel.threads <= 2048 && split.consumer >= wanted &&
           split.at_launch >= registers_for_wgmma(widest);
  };
  int blocks = 3;
  while (blocks > 1 && !has_room_for(blocks)) --blocks;
  kernel.min_blocks_per_processor = blocks;

  Block producer = when(eq(thread, consumers), lowering.producer, where);
  Block consumer = {stmt(ThreadScope{0, consumers, body}, where)};
  if (const RegisterSplit split = split_registers(consumers, kernel.min_blocks_per_processor, wanted);
      split.consumer > split.at_launch) {
    producer.insert(producer.begin(), stmt(SetRegisters{split.producer, false}, where));
    consumer.insert(consumer.begin(), stmt(SetRegisters{split.consumer, true}, where));
    lowering.remark(Remark::Kind::Choice, where,
                    concat("the producer keeps ", split.producer, " registers, and consumers get ", split.consumer));
  }
  Block setup = lowering.setup;
  setup.push_back(stmt(Fence{Fence::Kind::BarrierInit}, where));
  append(result, {stmt(If{eq(thread, 0), setup}, where), stmt(Barrier{}, where),
                  stmt(If{eq(lowering.warpgroup, consumers / warpgroup_size), producer, consumer}, where)});

  ir::Kernel wider = *lowering.source;
  wider.threads = {kernel.threads, 1, 1};
  lowering.facts = analysis::Facts(*lowering.function, wider, lowering.assumptions);
  return result;
}

}  // namespace tilewright::gpu
