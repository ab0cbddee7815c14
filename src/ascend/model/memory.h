#pragma once

#include "ascend/model/history.h"
#include "ascend/model/machine.h"

namespace tilewright::ascend {

// "file:line: error: message", for a line of the emitted source.
[[noreturn]] void fault(const Launch& launch, int core, int line, std::string_view message);
std::string line_name(const Launch& launch, int line);

// Checks one core's accesses, to its own UB and to GM.
class CoreMemory {
 public:
  CoreMemory(const Launch& launch, int core, History& global);

  char* ub() { return bytes_.data(); }

  // Checks the bounds, and notes the access for `commit`. The rest is as in tw_machine.
  long access(const void* address, long bytes, tw_use use, int line);
  void check_aligned(const void* address, int line) const;
  void check_reach(const void* base, const void* address, int line) const;
  void fence(bool loads, bool stores);
  void transfer(const tw_transfer& transfer, int line);

  // The accesses since the last commit are those of `event`.
  void commit(Event event, const Clock& clock);
  bool has_many_pending() const { return pending_.size() > size_t{1} << 20; }

 private:
  struct Run {
    uintptr_t begin;
    uintptr_t end;
    History::Use use;
    int line;
    const ir::StorageNode* storage;
  };
  static void add(std::vector<Run>& runs, const Run& run);
  void check_fenced(const std::vector<Run>& stores, const Run& run, std::string_view fence) const;

  const Launch& launch_;
  int core_;
  std::vector<char> bytes_;
  std::vector<TensorSpan> spans_;  // of its tiles, and of the tensors
  size_t latest_ = 0;              // the one found last
  History local_;
  History& global_;
  std::vector<Run> pending_;
  std::vector<Run> unfenced_for_loads_;  // a SIMD function's stores
  std::vector<Run> unfenced_for_stores_;
};

}  // namespace tilewright::ascend
