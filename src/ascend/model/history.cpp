#include "ascend/model/history.h"

#include <algorithm>

namespace tilewright::ascend {
namespace {

bool share_pipe(const Event& a, const Event& b) { return a.core == b.core && a.pipe == b.pipe; }

bool is_in_order(const Event& earlier, const Event& later) {
  return share_pipe(earlier, later) && (!earlier.lingers || earlier.time == later.time);
}

}  // namespace

void Clock::learn(const Event& event) {
  int64_t& time = times_[{event.core, event.pipe}];
  time = std::max(time, event.time);
}

void Clock::learn(const Clock& other) {
  for (const auto& [pipe, time] : other.times_) learn({pipe.first, pipe.second, time});
}

bool Clock::knows(const Event& event) const {
  const auto found = times_.find({event.core, event.pipe});
  return event.time <= (found == times_.end() ? 0 : found->second);
}

History::Stretches::iterator History::split(uintptr_t at) {
  const auto within = std::prev(stretches_.upper_bound(at));
  return within->first == at ? within : stretches_.emplace_hint(std::next(within), at, within->second);
}

std::optional<History::Access> History::record(uintptr_t begin, uintptr_t end, const Access& access,
                                               const Clock& clock) {
  const auto first = split(begin), last = split(end);
  for (auto stretch = first; stretch != last; ++stretch) {
    for (const Access& earlier : stretch->second) {
      const bool commute = earlier.use == access.use && access.use != Use::Write;
      if (!commute && !is_in_order(earlier.event, access.event) && !clock.knows(earlier.event)) return earlier;
    }
    std::erase_if(stretch->second, [&](const Access& earlier) {
      return access.use == Use::Write || (earlier.use == access.use && share_pipe(earlier.event, access.event));
    });
    stretch->second.push_back(access);
  }
  if (access.use == Use::Write) stretches_.erase(std::next(first), last);
  return std::nullopt;
}

std::optional<int> History::last_write_to(uintptr_t address) const {
  std::optional<int> line;
  for (const Access& access : std::prev(stretches_.upper_bound(address))->second) {
    if (access.use != Use::Read) line = access.event.line;
  }
  return line;
}

}  // namespace tilewright::ascend
