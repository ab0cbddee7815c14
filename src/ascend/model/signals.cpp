#include "ascend/model/signals.h"

#include "support/text.h"

namespace tilewright::ascend {

void Signals::set(const FlagKey& key, const Event& event, const Clock& finished, int64_t issued) {
  Flag& flag = flags_[key];
  const bool was_cleared = flag.cleared.pipe == Pipe::S ? flag.cleared.time <= issued : finished.knows(flag.cleared);
  if (flag.set || !was_cleared) {
    fault(launch_, core_, event.line,
          concat("this flag may still be set from ", line_name(launch_, flag.line),
                 "\nhelp: a flag is one bit: wait for it first, or use another id"));
  }
  flag.set = finished;
  flag.line = event.line;
}

bool Signals::wait(const FlagKey& key, const Event& event, Clock& clock) {
  Flag& flag = flags_[key];
  if (!flag.set) return false;
  clock.learn(*flag.set);
  flag.set.reset();
  flag.cleared = event;
  return true;
}

bool Signals::lock(int id, int64_t ticket, const Event& event, Clock& clock) {
  Lock& lock = locks_[id];
  if (lock.releases < ticket) return false;
  clock.learn(lock.released);
  lock.holder = event;
  return true;
}

void Signals::unlock(int id, const Event& event, const Clock& finished) {
  Lock& lock = locks_[id];
  if (!lock.holder || lock.holder->pipe != event.pipe) {
    fault(launch_, core_, event.line,
          concat(name_of(event.pipe), " does not hold this lock\nhelp: take it first, with T.ascend_get_buf"));
  }
  lock.holder.reset();
  lock.released = finished;
  ++lock.releases;
}

void Signals::close() const {
  for (const auto& [key, flag] : flags_) {
    if (!flag.set) continue;
    fault(launch_, core_, flag.line,
          "this flag is still set when the kernel ends\nhelp: wait for it once for each set");
  }
  for (const auto& [id, lock] : locks_) {
    if (!lock.holder) continue;
    fault(launch_, core_, lock.holder->line,
          "this lock is still held when the kernel ends\nhelp: release it with T.ascend_rls_buf");
  }
}

}  // namespace tilewright::ascend
