#include "sim/evaluate.h"

#include <algorithm>

#include "sim/arithmetic.h"
#include "sim/memory.h"
#include "sim/reports.h"

namespace tilewright::sim {
namespace {

using ir::Op;

// Of each lane's byte, only the four bits from `shift` up are used.
void read_halves(const Step& step, const Located& place, const Node& shift, Value& value) {
  Value room;
  const Value& shifts = evaluate(step, shift, room);
  for (int lane : Each{step.lanes}) {
    Request request = place.request(step, lane, 1);
    request.nibbles = shifts[lane] == 0 ? 1 : shifts[lane] == 4 ? 2 : 3;
    value.set(lane, read(request));
  }
}

const Value& load(const Step& step, const Node& node, Value& room) {
  const Site& site = *node.site;
  const Located place = locate(step, site, node.operands[0], site.element_bytes);
  const Extender extend(node.type);
  room.vary();
  node.operands.size() == 1 ? read_all(step, place, site.element_bytes, room)
                            : read_halves(step, place, node.operands[1], room);
  for (int lane : Each{step.lanes}) {
    room.bits[lane] = node.type == DType::Bool ? static_cast<uint64_t>(room.bits[lane] != 0) : extend(room.bits[lane]);
  }
  for (int lane : Each{room.tainted}) room.unknown[lane] = extend(room.unknown[lane]);
  return room;
}

bool reads_memory(const Node& node) {
  if (node.op == Op::Load && node.site->memory != ir::Memory::Local) return true;
  for (const Node& operand : node.operands) {
    if (reads_memory(operand)) return true;
  }
  return false;
}

// An unknown condition is no fault here: padding slots compute `x if x > 0 else 0` like any others.
const Value& select(const Step& step, const Node& node, Value& room) {
  Value condition_room;
  const Value& condition = evaluate(step, node.operands[0], condition_room);
  const Lanes unknown = condition.tainted & step.lanes;
  const Lanes chosen = condition.nonzero(step.lanes) & ~unknown;
  const Lanes others = step.lanes & ~chosen & ~unknown;
  if (chosen == step.lanes) return evaluate(step, node.operands[1], room);
  if (others == step.lanes) return evaluate(step, node.operands[2], room);

  room.vary();
  Value arm_room;
  for (const auto& [lanes, arm] : {std::pair(chosen, 1), std::pair(others, 2)}) {
    if (lanes == 0) continue;
    const Value& value = evaluate(step.with(lanes), node.operands[arm], arm_room);
    for (int lane : Each{lanes}) room.set(lane, value.get(lane));
  }
  const uint64_t all_bits = Extender(node.type)(~uint64_t{0});
  for (int lane : Each{unknown})
    room.set(lane, {node.type == DType::Bool ? 1 : all_bits, all_bits, condition.origin[lane]});
  return room;
}

const Value& short_circuit(const Step& step, const Node& node, Value& room) {
  const uint64_t decisive = node.op == Op::Or ? 1 : 0;
  Value left_room;
  const Value& left = evaluate(step, node.operands[0], left_room);
  const Lanes unknown = left.tainted & step.lanes;
  const Lanes truths = left.nonzero(step.lanes);
  Lanes open = (node.op == Op::Or ? step.lanes & ~truths : truths) & ~unknown;
  if (open == step.lanes) return evaluate(step, node.operands[1], room);
  if ((open | unknown) == 0) return room.set_uniform(decisive);

  room.vary();
  for (int lane : Each{step.lanes}) room.set(lane, left.get(lane));
  // The right side may settle what an unknown left side leaves open.
  if (unknown != 0 && !reads_memory(node.operands[1])) open |= unknown;
  if (open == 0) return room;
  Value right_room;
  const Value& right = evaluate(step.with(open), node.operands[1], right_room);
  for (int lane : Each{open}) {
    if (!has(unknown, lane) || (right[lane] == decisive && !has(right.tainted, lane))) room.set(lane, right.get(lane));
  }
  return room;
}

const Value& in_bounds(const Step& step, const Node& node, Value& room) {
  const Value& index = evaluate(step, node.operands[0], room);
  Value extent_room;
  const Value& extent = evaluate(step, node.operands[1], extent_room);
  for (int lane : Each{step.lanes & ~index.tainted}) {
    if (index[lane] >= extent[lane]) report_bad_index(step, node.site, lane, index.integer(lane), extent.integer(lane));
  }
  return index;
}

const Value& operate(const Step& step, const Node& node, Value& room) {
  std::array<Value, 3> rooms;
  std::array<Operand, 3> operands;
  const size_t count = node.operands.size();
  for (size_t i = 0; i < count; ++i) operands[i] = {&evaluate(step, node.operands[i], rooms[i]), node.operands[i].type};
  const Lanes undefined = compute(node.op, node.type, std::span(operands.data(), count), step.lanes, room);
  if (undefined == 0 || node.site == nullptr) return room;
  const bool overflows = node.site->mishap == Mishap::Overflow;
  if (!step.block.settings.checks(overflows ? Check::Overflow : Check::Division)) return room;

  // No fault yet: the zeros past a tensor's edge make quotients that nothing uses, and a mask makes an overflow
  // harmless. It must clear more than the sign, or a device compiler may think it needless.
  const uint64_t unknown = Extender(node.type)(~uint64_t{0} << (overflows ? bits(node.type) - 2 : 0));
  if (room.uniform()) {
    std::fill_n(room.bits + 1, warp_size - 1, room.bits[0]);
    room.vary();
  }
  for (int lane : Each{undefined}) {
    room.set(lane, {room.bits[lane], unknown, {node.site->number, static_cast<uint32_t>(step.warp.thread(lane))}});
  }
  return room;
}

}  // namespace

const Value& evaluate(const Step& step, const Node& node, Value& room) {
  switch (node.op) {
    case Op::Constant: return room.set_uniform(node.immediate);
    case Op::Variable: return step.warp.variables[node.immediate];
    case Op::Load: return load(step, node, room);
    case Op::Select: return select(step, node, room);
    case Op::And:
    case Op::Or: return short_circuit(step, node, room);
    case Op::InBounds: return in_bounds(step, node, room);
    default: return operate(step, node, room);
  }
}

const Value& evaluate_known(const Step& step, const Node& node, Value& room, std::string_view decides) {
  const Value& value = evaluate(step, node, room);
  if (const Lanes unknown = value.tainted & step.lanes; unknown != 0) {
    const int lane = first(unknown);
    report_unwritten(step.block, step.where(), step.warp.thread(lane), value.origin[lane],
                     "decides " + std::string(decides));
  }
  return value;
}

}  // namespace tilewright::sim
