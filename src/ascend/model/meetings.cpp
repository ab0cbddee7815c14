#include "ascend/model/meetings.h"

#include <algorithm>

namespace tilewright::ascend {

Meetings::Key Meetings::key_of(Meeting meeting, int id, CoreId core, bool waits) {
  if (meeting == Meeting::SameKind) return {-1, meeting, core.is_cube(), id};
  const bool cube_waits = meeting != Meeting::BothVectors && core.is_cube() == waits;
  const bool is_second = meeting == Meeting::CubeAndOne && core.part == 1;
  return {core.block, meeting, cube_waits, id + (is_second ? cross_core_flags : 0)};
}

int Meetings::quorum(const Key& key) const {
  const auto [block, meeting, cube_waits, id] = key;
  if (meeting == Meeting::SameKind) return launch_.blocks * (launch_.kernel.cores.is_mixed() && !cube_waits ? 2 : 1);
  return meeting == Meeting::BothVectors || (meeting == Meeting::CubeAndBoth && cube_waits) ? 2 : 1;
}

// Of a counter within one block.
size_t Meetings::least_passes(const Key& key, const Counter& counter) {
  const auto [block, meeting, cube_waits, id] = key;
  const size_t waiters = cube_waits || meeting == Meeting::CubeAndOne ? 1 : 2;
  if (counter.passes.size() < waiters) return 0;
  return std::min(counter.passes.begin()->second, counter.passes.rbegin()->second);
}

void Meetings::arrive(Meeting meeting, int id, const Event& event, const Clock& finished) {
  const Key key = key_of(meeting, id, event.core, false);
  Counter& counter = counters_[key];
  const size_t number = counter.arrivals[event.core]++;
  if (number == counter.rounds.size()) counter.rounds.emplace_back();
  Round& round = counter.rounds[number];
  ++round.arrived;
  round.line = event.line;
  round.clock.learn(finished);
  counter.sender = event.core;
  if (meeting != Meeting::SameKind && round.arrived == quorum(key) &&
      number >= least_passes(key, counter) + largest_cross_core_count) {
    fault(launch_, event.core, event.line,
          "this arrival overflows its flag, which counts to 15\nhelp: wait for an answer before running further ahead");
  }
}

bool Meetings::pass(Meeting meeting, int id, const Event& event, Clock& clock) {
  const Key key = key_of(meeting, id, event.core, true);
  Counter& counter = counters_[key];
  size_t& number = counter.passes[event.core];
  if (number == counter.rounds.size() || counter.rounds[number].arrived < quorum(key)) return false;
  clock.learn(counter.rounds[number++].clock);
  return true;
}

void Meetings::close(int block) {
  auto next = counters_.lower_bound({block, Meeting::SameKind, false, 0});
  for (; next != counters_.end() && std::get<0>(next->first) == block; next = counters_.erase(next)) {
    const auto& [key, counter] = *next;
    if (least_passes(key, counter) == counter.rounds.size()) continue;
    fault(launch_, counter.sender, counter.rounds.back().line,
          "this flag is still set when the kernel ends\nhelp: wait for it once for each arrival");
  }
}

}  // namespace tilewright::ascend
