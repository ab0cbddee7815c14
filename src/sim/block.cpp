#include "sim/block.h"

#include <algorithm>

#include "sim/arithmetic.h"
#include "sim/reports.h"
#include "support/numbers.h"

namespace tilewright::sim {
namespace {

// Counted in rounds in which some warp gave up its turn in a Loop.
constexpr int rounds_until_idle = 4;
constexpr int rounds_until_busy = 256;

// The most that the device compiler may give each thread under the kernel's launch bounds.
int initial_registers(const gpu::Kernel& kernel) {
  const int64_t threads = round_up(kernel.threads, warp_size) * std::max(1, kernel.min_blocks_per_processor);
  return static_cast<int>(std::min<int64_t>(256, 65536 / threads / 8 * 8));
}

Warp start_warp(const Launch& launch, int64_t block, int number, const Clock& clock) {
  const KernelCode& code = launch.code;
  const gpu::Kernel& kernel = *code.kernel;
  const Lanes lanes = all_lanes >> std::max(0, (number + 1) * warp_size - kernel.threads);
  Warp warp{number,
            lanes,
            WarpClocks(number * warp_size, clock),
            {{0, lanes}},
            std::vector<Value>(code.slots),
            Bytes(code.register_bytes * warp_size)};
  if (code.uses_wgmma) warp.wgmmas.registers.resize(code.register_bytes / 4);
  warp.block = block;
  warp.register_allowance = initial_registers(kernel);

  Value& thread = warp.variables[KernelCode::thread_slot].vary();
  for (int lane : Each{all_lanes}) thread.bits[lane] = warp.thread(lane);
  Value* next = &warp.variables[KernelCode::block_slot];
  for (const int64_t coordinate : launch.position(block)) next++->set_uniform(coordinate);
  for (const runtime::Formula& scalar : code.scalars) next++->set_uniform(bits_of(scalar.scalar(launch.call.values)));
  return warp;
}

void add_path(std::vector<Path>& paths, int next, Lanes lanes) {
  if (lanes == 0) return;
  const auto place = std::find_if(paths.begin(), paths.end(), [next](const Path& path) { return path.next >= next; });
  if (place != paths.end() && place->next == next) {
    place->lanes |= lanes;
  } else {
    paths.insert(place, {next, lanes});
  }
}

Outcome execute(const Step& step) {
  return step.instruction.wait == step.block.settings.omitted_wait ? done : step.instruction.action(step);
}

struct Round {
  bool moved = false;
  bool yielded = false;
};

void take_turn(Block& block, Warp& warp, Round& round) {
  std::vector<Path>& paths = warp.paths;
  const int64_t progress = block.progress;
  Lanes resting = 0;
  for (size_t i = 0; i < paths.size();) {
    const auto [at, lanes] = paths[i];
    const Instruction& instruction = block.code.instructions[at];
    const Outcome outcome = (lanes & ~resting) == 0 ? blocked : execute({block, warp, instruction, lanes});
    if (outcome.kind == Outcome::Kind::Blocked) {
      ++i;
      continue;
    }
    round.moved = true;
    paths.erase(paths.begin() + static_cast<ptrdiff_t>(i));
    add_path(paths, at + 1, lanes & ~outcome.jumping & warp.live);
    add_path(paths, instruction.target, outcome.jumping);
    i = 0;
    if (outcome.kind == Outcome::Kind::Yielded) {
      round.yielded = true;
      // Lanes that have left a loop stay for the rest, unless those are only waiting.
      if (block.progress != progress) return;
      resting |= lanes;
    }
  }
}

}  // namespace

Block::Block(Launch& launch, int64_t number)
    : launch(launch),
      code(launch.code),
      settings(launch.call.settings),
      number(number),
      shared(round_up(code.kernel->shared_bytes, 4)),
      tenants(ceil_div(code.kernel->shared_bytes, 4)),
      shared_words(tenants.size()),
      costs(launch.call.code.sites.size()) {
  const int count = static_cast<int>(ceil_div(code.kernel->threads, warp_size));
  wgmma_issues.resize(ceil_div(count, warpgroup_warps));
  const Clock start(count * warp_size + static_cast<int>(wgmma_issues.size()) + code.mbarriers, code.uses_async_proxy);
  warps.reserve(count);
  for (int warp = 0; warp < count; ++warp) warps.push_back(start_warp(launch, number, warp, start));
}

Block::Status Block::run() {
  for (int rounds = 0, idle_rounds = 0;;) {
    const int64_t before = progress;
    Round round;
    for (Warp& warp : warps) take_turn(*this, warp, round);

    if (std::all_of(warps.begin(), warps.end(), [](const Warp& warp) { return warp.live == 0; })) {
      check_nothing_in_flight(*this);
      return Status::Finished;
    }
    if (!round.moved && progress == before) {
      const auto at_grid_barrier = [](const Warp& warp) { return warp.live == 0 || warp.barrier == grid_barrier; };
      if (std::all_of(warps.begin(), warps.end(), at_grid_barrier)) return Status::AtGridBarrier;
      report_deadlock(*this);
    }
    if (!round.yielded) continue;
    idle_rounds = progress == before ? idle_rounds + 1 : 0;
    if (idle_rounds == rounds_until_idle) return Status::Idle;
    if (++rounds == rounds_until_busy) return Status::Busy;
  }
}

}  // namespace tilewright::sim
