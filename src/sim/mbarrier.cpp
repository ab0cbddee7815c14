// A phase of an mbarrier ends when it has all its arrivals and all the bytes that it expects. One that waits for
// copies ends only when a thread waits for it.
#include "sim/actions.h"
#include "sim/copies.h"
#include "sim/evaluate.h"
#include "sim/reports.h"
#include "support/text.h"

namespace tilewright::sim {
namespace {

using MbarrierKind = ir::Mbarrier::Kind;

constexpr int64_t largest_count = (1 << 20) - 1;

[[noreturn]] void refuse(const Step& step, const Located& place, int lane, std::string_view problem) {
  report(step, concat("the mbarrier ", name_of(place.request(step, lane, 8)), " ", problem, "\nin ",
                      who(step.block, step.warp, only(lane))));
}

void end_phase(Mbarrier& barrier) {
  ++barrier.phase;
  barrier.missing = barrier.arrivals;
  barrier.completed = barrier.gathering;
}

void initialise(const Step& step, const Located& place, int lane, int64_t arrivals) {
  if (arrivals < 1 || arrivals > largest_count)
    refuse(step, place, lane, concat("cannot count ", arrivals, " arrivals"));
  // Contents that differ each time, so that two threads that initialise one barrier race.
  write(place.request(step, lane, 8), {static_cast<uint64_t>(step.block.progress)});
  const int agent = step.block.mbarrier_agent(static_cast<int>(step.block.mbarriers.size()));
  Mbarrier& barrier = step.block.mbarriers.try_emplace(place.addresses[lane], Mbarrier{agent}).first->second;
  barrier = {.agent = barrier.agent, .arrivals = arrivals, .missing = arrivals, .landings = barrier.landings};
}

void arrive(const Step& step, const Located& place, int lane, Mbarrier& barrier) {
  if (barrier.missing == 0) {
    refuse(step, place, lane, concat("gets more than ", barrier.arrivals, " arrivals in one phase"));
  }
  step.warp.clocks.release(only(lane), barrier.gathering);
  if (--barrier.missing == 0 && barrier.expected_bytes == 0 && barrier.promises.empty()) end_phase(barrier);
}

void complete_copies(const Step& step, const Located& place, int lane, Mbarrier& barrier) {
  int64_t bytes = 0;
  for (const Copy& copy : barrier.loads) bytes += copy.bytes;
  if (barrier.missing != 0 || bytes < barrier.expected_bytes) return;
  if (bytes > barrier.expected_bytes) {
    refuse(step, place, lane, concat("expects ", barrier.expected_bytes, " bytes, but its copies bring ", bytes));
  }
  barrier.gathering[barrier.agent] = ++barrier.landings;
  for (const Copy& copy : barrier.loads)
    land(step.block, copy, {barrier.landings, 1, static_cast<uint16_t>(barrier.agent)});
  for (const auto& [thread, copies, time] : barrier.promises) land_async_copies(step.block, thread, copies, time);
  barrier.loads.clear();
  barrier.promises.clear();
  barrier.expected_bytes = 0;
  end_phase(barrier);
  ++step.block.progress;
}

Outcome wait(const Step& step, const Located& place, const Value& parity) {
  const Lanes distinct = place.uniform && parity.uniform() ? only(first(step.lanes)) : step.lanes;
  for (int lane : Each{distinct}) {
    Mbarrier& barrier = mbarrier_at(step, place, lane);
    const auto current = [&] { return (barrier.phase & 1) == (parity.integer(lane) & 1); };
    if (current()) complete_copies(step, place, lane, barrier);
    if (current()) return blocked;
  }
  for (int lane : Each{distinct}) {
    step.warp.clocks.acquire(distinct == step.lanes ? only(lane) : step.lanes,
                             mbarrier_at(step, place, lane).completed);
  }
  return done;
}

}  // namespace

Mbarrier& mbarrier_at(const Step& step, const Located& place, int lane) {
  if (place.addresses[lane] == nowhere) report(step, "an mbarrier lies outside its buffer");
  const Datum contents = read(place.request(step, lane, 8), Use::AtomicRead);
  const auto found = step.block.mbarriers.find(place.addresses[lane]);
  if (found == step.block.mbarriers.end()) refuse(step, place, lane, "is used before it is initialised");
  if (contents.unknown != 0) refuse(step, place, lane, "has been overwritten");
  return found->second;
}

Outcome actions::mbarrier(const Step& step) {
  const MbarrierKind kind = step.statement<ir::Mbarrier>().kind;
  const Located place = locate(step, 0, 8);
  Value room;
  const Value& value = evaluate_known(step, step.instruction.operands[0], room, "a barrier");
  if (kind == MbarrierKind::Wait) return wait(step, place, value);

  for (int lane : Each{step.lanes}) {
    ++step.block.progress;
    if (kind == MbarrierKind::Init) {
      initialise(step, place, lane, value.integer(lane));
      continue;
    }
    Mbarrier& barrier = mbarrier_at(step, place, lane);
    if (kind == MbarrierKind::Expect || kind == MbarrierKind::ArriveExpecting) {
      barrier.expected_bytes += value.integer(lane);
      if (value.integer(lane) < 0 || barrier.expected_bytes > largest_count) {
        refuse(step, place, lane, concat("cannot expect ", barrier.expected_bytes, " bytes"));
      }
    }
    if (kind == MbarrierKind::ArriveAfterCopies && step.warp.async_copies) {
      barrier.promises.push_back(
          {step.warp.thread(lane), (*step.warp.async_copies)[lane].started, step.warp.clocks.now()});
    }
    if (kind != MbarrierKind::Expect) arrive(step, place, lane, barrier);
  }
  return done;
}

}  // namespace tilewright::sim
