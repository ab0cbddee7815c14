#include <cmath>

#include "codegen/assertions.h"
#include "sim/actions.h"
#include "sim/arithmetic.h"
#include "sim/evaluate.h"
#include "sim/reports.h"
#include "support/text.h"

namespace tilewright::sim::actions {
namespace {

constexpr int back_edges_per_turn = 8;

void stop_if_unwanted(const Block& block) {
  if (block.number > block.launch.last_wanted.load(std::memory_order_relaxed)) throw Cancelled{};
}

std::string spell(uint64_t bits, DType type) {
  if (type == DType::Bool) return bits != 0 ? "true" : "false";
  if (!is_float(type)) return is_signed(type) ? to_text(static_cast<int64_t>(bits)) : to_text(bits);
  const double value = scalar_of(bits, type).real;
  return std::isnan(value) ? "nan" : to_text(value);
}

}  // namespace

Outcome let(const Step& step) {
  Value room;
  step.set_result(evaluate(step, step.instruction.operands[0], room));
  return done;
}

Outcome branch(const Step& step) {
  Value room;
  const Value& condition = evaluate_known(step, step.instruction.operands[0], room, "a branch");
  return {.jumping = step.lanes & ~condition.nonzero(step.lanes)};
}

Outcome jump(const Step& step) { return {.jumping = step.lanes}; }

Outcome advance(const Step& step) {
  stop_if_unwanted(step.block);
  ++step.block.progress;
  const Value& counter = step.warp.variables[step.instruction.result];
  Value next;
  if (counter.uniform()) {
    next.set_uniform(counter[0] + 1);
  } else {
    next.vary();
    for (int lane : Each{step.lanes}) next.bits[lane] = counter[lane] + 1;
  }
  step.set_result(next);
  return jump(step);
}

Outcome begin_turn(const Step& step) {
  Value room;
  const int64_t turn = evaluate(step, step.instruction.operands[0], room).integer(first(step.lanes));
  Launch& launch = step.block.launch;
  step.warp.block = turn * launch.blocks() + step.block.number;
  if (turn > 0 && step.warp.number == 0) ++launch.past_turns;
  return done;
}

Outcome repeat(const Step& step) {
  stop_if_unwanted(step.block);
  return {++step.warp.back_edges % back_edges_per_turn == 0 ? Outcome::Kind::Yielded : Outcome::Kind::Done, step.lanes};
}

Outcome leave(const Step& step) {
  Block& block = step.block;
  ++block.progress;
  step.warp.live &= ~step.lanes;
  step.warp.clocks.release(step.lanes, block.departed);
  if (step.instruction.source == nullptr) block.finished_thread = step.warp.thread(first(step.lanes));
  release_if_complete(block, 0);
  return done;
}

Outcome print(const Step& step) {
  const std::vector<std::string>& text = step.statement<ir::Print>().text;
  std::array<std::string, warp_size> lines;
  for (size_t i = 0; i < step.instruction.operands.size(); ++i) {
    const Node& node = step.instruction.operands[i];
    Value room;
    const Value& value = evaluate(step, node, room);
    for (int lane : Each{step.lanes}) lines[lane] += text[i] + spell(value[lane], node.type);
  }
  for (int lane : Each{step.lanes}) step.block.output += concat(lines[lane], text.back(), "\n");
  return done;
}

Outcome check(const Step& step) {
  Value room;
  const Value& condition = evaluate_known(step, step.instruction.operands[0], room, "an assertion");
  const Lanes failing = step.lanes & ~condition.nonzero(step.lanes);
  if (failing == 0) return done;
  const auto& assertion = step.statement<ir::Assert>();
  const std::string lines = codegen::printed_failure(assertion, step.where()) + "\n";
  for (int i = 0; i < std::popcount(failing); ++i) step.block.output += lines;
  report(step, concat(codegen::reported_failure(assertion), "\nin ", who(step.block, step.warp, failing)));
}

}  // namespace tilewright::sim::actions
