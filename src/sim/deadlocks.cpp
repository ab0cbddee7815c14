// Reports of blocks that cannot go on, or that end too soon.
#include <algorithm>
#include <map>

#include "sim/reports.h"
#include "support/text.h"

namespace tilewright::sim {
namespace {

struct Waiters {
  Warp* warp;  // the first
  Lanes lanes;
  std::vector<int> threads;
};

// What the threads at an instruction wait for.
std::string awaited(const Step& step) {
  const ir::StmtNode& statement = *step.instruction.source;
  if (statement.is<ir::Mbarrier>()) {
    const int lane = first(step.lanes);
    const Located place = locate(step, 0, 8);
    const Mbarrier& barrier = step.block.mbarriers.at(place.addresses[lane]);
    int64_t bytes = 0;
    for (const Copy& copy : barrier.loads) bytes += copy.bytes;
    return concat(
        "phase ", barrier.phase, " of ", name_of(place.request(step, lane, 8)), ", which has ",
        barrier.arrivals - barrier.missing, " of its ", barrier.arrivals, " arrivals",
        barrier.expected_bytes != 0 ? concat(" and ", bytes, " of its ", barrier.expected_bytes, " bytes") : "");
  }
  if (step.lanes != step.warp.live) return "the rest of the warp";
  if (statement.is<ir::SetRegisters>()) return "registers that no other warp gives up";
  if (!statement.is<ir::Barrier>()) return "the rest of the warpgroup";
  const int threads = step.block.barriers[step.warp.barrier].threads;
  return threads == 0 ? "the rest of the block" : concat(threads, " threads at barrier ", step.warp.barrier);
}

const Location& where_of(const Block& block, const Warp& warp) {
  const ir::StmtNode* source = block.code.instructions[warp.paths.front().next].source;
  return source != nullptr ? source->where : block.code.kernel->where;
}

}  // namespace

void report_deadlock(Block& block) {
  std::map<int, Waiters> by_instruction;
  for (Warp& warp : block.warps) {
    for (const Path& path : warp.paths) {
      Waiters& waiters = by_instruction.try_emplace(path.next, Waiters{&warp, path.lanes}).first->second;
      for (int lane : Each{path.lanes}) waiters.threads.push_back(warp.thread(lane));
    }
  }
  std::vector<std::string> parts;
  for (const auto& [at, waiters] : by_instruction) {
    const Step step{block, *waiters.warp, block.code.instructions[at], waiters.lanes};
    const std::string wait = concat(thread_names(waiters.threads), waiters.threads.size() == 1 ? " waits" : " wait",
                                    " here for ", awaited(step));
    parts.push_back(parts.empty()
                        ? describe(step.where(), "error",
                                   concat("deadlock in ", block_name(block.launch, waiters.warp->block), "\n", wait))
                        : describe(step.where(), "note", wait));
  }
  throw KernelFault(join(parts, "\n"));
}

void report_grid_deadlock(const Block& block, Block::Status status) {
  const Warp* warp = block.warps.data();
  while (warp->live == 0) ++warp;
  for (const Warp& other : block.warps) {
    if (other.live != 0 && other.back_edges > warp->back_edges) warp = &other;
  }
  const std::string name = block_name(block.launch, warp->block);
  throw KernelFault(
      describe(where_of(block, *warp), "error",
               status == Block::Status::AtGridBarrier
                   ? concat("only some blocks reach this grid barrier\n", name, " waits here, but another has ended")
                   : concat("deadlock in ", name, "\n", thread_names({warp->thread(first(warp->paths.front().lanes))}),
                            " spins in this loop, and no thread is left that could end it")));
}

void report_missed_barrier(const Block& block, const std::vector<Warp*>& arrived) {
  if (!block.settings.checks(Check::Barriers)) return;
  std::vector<int> threads;
  for (const Warp* warp : arrived) {
    for (int lane : Each{warp->live}) threads.push_back(warp->thread(lane));
  }
  std::sort(threads.begin(), threads.end());
  throw KernelFault(describe(where_of(block, *arrived.front()), "error",
                             concat("only some threads reach this barrier\n", thread_names(threads), " of ",
                                    block_name(block.launch, arrived.front()->block), " came here, but thread ",
                                    block.finished_thread, " ran to the end of the kernel")));
}

void check_nothing_in_flight(Block& block) {
  if (!block.settings.checks(Check::Awaits)) return;
  const auto refuse = [&](const Copy& copy, const Site& shared, std::string_view deed) {
    throw KernelFault(
        describe(shared.where, "error",
                 concat(block_name(block.launch, copy.block), " ends before this bulk copy is awaited\nthread ",
                        copy.thread, " started it, and it may still ", deed, " ", shared.buffer->name)));
  };
  for (const Warp& warp : block.warps) {
    if (!warp.bulk_stores) continue;
    for (const CopyQueue& queue : *warp.bulk_stores) {
      if (!queue.copies.empty()) refuse(queue.copies.front(), *queue.copies.front().from, "read");
    }
  }
  for (const auto& [address, barrier] : block.mbarriers) {
    if (!barrier.loads.empty()) refuse(barrier.loads.front(), *barrier.loads.front().to, "write");
  }
}

}  // namespace tilewright::sim
