// Finds accesses that nothing orders, whatever order they happened to run in.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "language/ascend/hardware.h"

namespace tilewright::ascend {

struct CoreId {
  static constexpr int cube = 2;
  int block = 0;
  int part = 0;  // which vector core, or `cube`

  bool is_cube() const { return part == cube; }
  auto operator<=>(const CoreId&) const = default;
};

// One piece of work on one pipe of one core.
struct Event {
  CoreId core;
  Pipe pipe = Pipe::S;
  int64_t time = 0;  // counted from 1 on each pipe; 0 for none
  int line = 0;
  bool lingers = !keeps_order(pipe);  // the pipe may start its next work before this has ended
};

// For each pipe, how much of its work is known to have finished.
class Clock {
 public:
  void learn(const Event& event);
  void learn(const Clock& other);
  bool knows(const Event& event) const;

 private:
  std::map<std::pair<CoreId, Pipe>, int64_t> times_;
};

class History {
 public:
  enum class Use : uint8_t { Read, Write, Atomic };
  struct Access {
    Event event;
    Use use;
  };

  // Records an access to [begin, end), and returns an earlier one that conflicts with it.
  std::optional<Access> record(uintptr_t begin, uintptr_t end, const Access& access, const Clock& clock);
  // Its line, if there was one.
  std::optional<int> last_write_to(uintptr_t address) const;

 private:
  // For the bytes up to the next key: the last write, and each pipe's last read and atomic since.
  using Stretches = std::map<uintptr_t, std::vector<Access>>;
  Stretches::iterator split(uintptr_t at);

  Stretches stretches_{{0, {}}};
};

}  // namespace tilewright::ascend
