#include <algorithm>

#include "sim/actions.h"
#include "sim/arithmetic.h"
#include "sim/evaluate.h"
#include "sim/memory.h"
#include "support/numbers.h"

namespace tilewright::sim::actions {
namespace {

using ir::MemoryOrder;

// A warp's 8 x 8 matrix of 16-bit values: lane l holds columns 2 * (l % 4) and the next, of row l / 4.
Value transposed(const Value& matrix) {
  Value result;
  result.vary();
  for (int lane : Each{all_lanes}) {
    Datum pair;
    for (const int half : {0, 1}) {
      const int row = 2 * (lane % 4) + half;
      const int column = lane / 4;
      const Datum source = matrix.get(4 * row + column / 2);
      const auto moved = [&](uint64_t word) { return (word >> 16 * (column % 2) & 0xffff) << 16 * half; };
      pair.bits |= moved(source.bits);
      pair.unknown |= moved(source.unknown);
      if (moved(source.unknown) != 0) pair.origin = source.origin;
    }
    result.set(lane, pair);
  }
  return result;
}

// Other blocks run meanwhile, so they must find the release no later than the value.
void begin_release(const Request& request) {
  Block& block = request.block;
  if (request.site.memory == ir::Memory::Global)
    block.launch.history.release(request.address, block.number, block.horizon);
}

// Time moves on only now, so that the release covers its own access.
void end_release(const Request& request) {
  Block& block = request.block;
  request.warp().clocks.release(only(request.lane()), block.released[request.address]);
  if (request.site.memory == ir::Memory::Global) ++block.horizon.epoch;
}

void acquire_at(const Request& request) {
  Block& block = request.block;
  request.warp().clocks.acquire(only(request.lane()), block.released[request.address]);
  if (request.site.memory == ir::Memory::Global) block.launch.history.acquire(request.address, block.horizon);
}

}  // namespace

Outcome allocate(const Step& step) {
  const Area& area = *step.instruction.places[0].site->area;
  const int64_t bytes = round_up(area.bytes, 16);
  if (step.lanes == step.warp.live) {
    step.warp.registers.forget(Warp::register_address(area.offset, 0), bytes * warp_size);
    return done;
  }
  for (int64_t at = area.offset; at < area.offset + bytes; at += 16) {
    for (int lane : Each{step.lanes}) step.warp.registers.forget(Warp::register_address(at, lane), 16);
  }
  return done;
}

Outcome store(const Step& step) {
  Value room;
  const Value& value = evaluate(step, step.instruction.operands[0], room);
  const int size = step.instruction.places[0].site->element_bytes;
  write_all(step, locate(step, 0, size), size, value);
  return done;
}

Outcome store_half(const Step& step) {
  std::array<Value, 2> rooms;
  const Value& kept = evaluate(step, step.instruction.operands[0], rooms[0]);
  const Value& set = evaluate(step, step.instruction.operands[1], rooms[1]);
  const Located target = locate(step, 0, 1);
  for (int lane : Each{step.lanes}) {
    const auto stored = static_cast<uint8_t>(~kept[lane] | set[lane]);
    require(stored == 0x0f || stored == 0xf0, "a pair of atomics does not store half a byte");
    Request request = target.request(step, lane, 1);
    request.nibbles = stored == 0x0f ? 1 : 2;
    write(request, set.get(lane));
  }
  return done;
}

Outcome move(const Step& step) {
  const auto& move = step.statement<ir::Move>();
  const Located from = locate(step, 1, move.bytes);
  const Located to = locate(step, 0, move.bytes);
  const int size = move.add ? to.site->element_bytes : std::min(move.bytes, 8);
  Value value;
  for (int offset = 0; offset < move.bytes; offset += size) {
    read_all(step, from, size, value.vary(), offset);
    if (!move.add) {
      write_all(step, to, size, value, offset);
      continue;
    }
    for (int lane : Each{step.lanes}) {
      update(to.request(step, lane, size, offset), ir::Combiner::Sum, move.to.buffer->type, value.get(lane));
    }
  }
  return done;
}

Outcome move_matrix(const Step& step) {
  const auto& move = step.statement<ir::MoveMatrix>();
  if (!gather_warp(step, move.store ? "stmatrix" : "ldmatrix")) return blocked;
  const Located registers = locate(step, 0, int64_t{4} * move.count, 4);
  // Lanes 8i to 8i + 7 name the rows of matrix i.
  const Located rows = locate(step.with(all_lanes >> (warp_size - 8 * move.count)), 1, 16);
  for (int i = 0; i < move.count; ++i) {
    Located words{rows.site, false};
    for (int lane : Each{all_lanes}) words.addresses[lane] = rows.at(8 * i + lane / 4, int64_t{4} * (lane % 4));
    const int64_t offset = int64_t{4} * i;
    Value matrix;
    read_all(step, move.store ? registers : words, 4, matrix.vary(), move.store ? offset : 0);
    if (move.transpose) matrix = transposed(matrix);
    write_all(step, move.store ? words : registers, 4, matrix, move.store ? 0 : offset);
  }
  step.warp.clocks.converge(all_lanes);
  return done;
}

Outcome atomic(const Step& step) {
  const auto& atomic = step.statement<ir::Atomic>();
  const DType type = atomic.target.buffer->type;
  const Extender extend(type);
  const bool both = atomic.order == MemoryOrder::AcqRel || atomic.order == MemoryOrder::SeqCst;
  const bool releases = atomic.kind != ir::Atomic::Kind::Load && (both || atomic.order == MemoryOrder::Release);
  const bool acquires = atomic.kind != ir::Atomic::Kind::Store && (both || atomic.order == MemoryOrder::Acquire);

  Value room;
  const Value& value = evaluate(step, step.instruction.operands[0], room);
  const int size = step.instruction.places[0].site->element_bytes;
  const Located target = locate(step, 0, size);
  Value result;
  result.vary();
  for (int lane : Each{step.lanes}) {
    const Request request = target.request(step, lane, size);
    if (releases) begin_release(request);
    Datum old;
    switch (atomic.kind) {
      case ir::Atomic::Kind::Load: old = read(request, Use::AtomicRead); break;
      case ir::Atomic::Kind::Store: write(request, value.get(lane), Use::AtomicWrite); break;
      case ir::Atomic::Kind::Update: old = update(request, atomic.combiner, type, value.get(lane)); break;
    }
    if (releases) end_release(request);
    if (acquires) acquire_at(request);
    result.set(lane, {extend(old.bits), extend(old.unknown), old.origin});
  }
  step.set_result(result);
  return done;
}

}  // namespace tilewright::sim::actions
