// The flags and locks by which the pipes of one core wait for each other.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "ascend/model/launch.h"

namespace tilewright::ascend {

// `finished` is what a pipe vouches for. Those that return a bool return false if the pipe must go on waiting.
class Signals {
 public:
  using FlagKey = std::array<int, 3>;  // source, target and id

  Signals(const Launch& launch, CoreId core) : launch_(launch), core_(core) {}

  // `issued` is the scalar pipe's time when it queued this.
  void set(const FlagKey& key, const Event& event, const Clock& finished, int64_t issued);
  bool wait(const FlagKey& key, const Event& event, Clock& clock);

  // Pipes get a lock in the order in which the scalar program asked for it.
  int64_t take_ticket(int id) { return locks_[id].tickets++; }
  bool lock(int id, int64_t ticket, const Event& event, Clock& clock);
  void unlock(int id, const Event& event, const Clock& finished);

  // Reports a flag that is left set, or a lock that is left held.
  void close() const;

 private:
  struct Flag {
    std::optional<Clock> set;
    int line = 0;   // of the last set
    Event cleared;  // by the last wait
  };
  struct Lock {
    int64_t tickets = 0;
    int64_t releases = 0;
    std::optional<Event> holder;
    Clock released;
  };

  const Launch& launch_;
  CoreId core_;
  std::map<FlagKey, Flag> flags_;
  std::map<int, Lock> locks_;
};

}  // namespace tilewright::ascend
