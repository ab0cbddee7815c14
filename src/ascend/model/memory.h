#pragma once

#include "ascend/model/launch.h"
#include "ascend/model/versions.h"

namespace tilewright::ascend {

// Checks the accesses of one block's cores, to its tiles and to GM.
class BlockMemory {
 public:
  BlockMemory(const Launch& launch, History& global);

  // Takes the accesses that follow to be this core's, and shows it its memory.
  void attend(CoreId core, tw_machine& machine);
  // And to be of this iteration, which must outlive them.
  void enter(const Rounds& rounds) { rounds_ = &rounds; }

  // Gives a vector function one of its own tiles, full of junk, until it ends.
  void lend(const Allotment& scratch);
  void end_function(const Event& event, const Clock& clock);

  // Checks the bounds, and notes the access for `commit`. The rest is as in tw_machine.
  long access(const void* address, long bytes, tw_use use, int line);
  void check_aligned(const void* address, long unit, int line) const;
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
    const TensorSpan* span;
  };
  char* start_of(Space space, int vector_core);
  void add_span(const Allotment& tile, int vector_core);
  const TensorSpan* span_of(const void* address, long bytes);
  // All of `access` but what concerns undefined bytes.
  Run note(const void* address, long bytes, tw_use use, int line);
  void trace(const Run& run) const;
  static char* undefined_at(const Run& run);
  // If the run has such bytes, or worse.
  void note_read_of(char undefined, const Run& run) const;
  static void add(std::vector<Run>& runs, const Run& run);
  void check_fenced(const std::vector<Run>& stores, const Run& run, std::string_view fence) const;

  const Launch& launch_;
  CoreId core_;
  std::vector<char> bytes_;        // each space in turn, and UB twice
  std::vector<char> undefined_;    // for each of those
  std::vector<TensorSpan> spans_;  // of its tiles, and of the tensors
  size_t latest_ = 0;              // the one found last
  size_t lasting_spans_;           // the rest are lent
  Versions versions_;
  const Rounds* rounds_ = nullptr;
  History local_;
  History& global_;
  std::vector<Run> pending_;
  std::vector<Run> unfenced_for_loads_;  // a SIMD function's stores
  std::vector<Run> unfenced_for_stores_;
};

}  // namespace tilewright::ascend
