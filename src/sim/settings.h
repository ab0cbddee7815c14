#pragma once

#include <cstdint>

namespace tilewright::sim {

// The kinds of fault that can be ignored. Deadlocks, failed assertions and illegal instructions cannot.
enum class Check : uint8_t { Races, Awaits, Fences, Bounds, Alignment, Unwritten, Barriers, Division, Overflow };

struct Settings {
  unsigned skipped = 0;        // a bit for each Check
  int64_t sampled_blocks = 0;  // run only so many of each grid, unless 0
  int64_t omitted_wait = 0;    // pass over this one of Code::waits, counted from 1, to see whether it is needed

  bool checks(Check check) const { return (skipped >> static_cast<int>(check) & 1) == 0; }
  bool checks_order() const { return checks(Check::Races) || checks(Check::Awaits) || checks(Check::Fences); }

  // From TILEWRIGHT_SIM_SKIP, _BLOCKS and _OMIT. Throws ArgumentValueError if one is malformed.
  static Settings from_environment();
};

}  // namespace tilewright::sim
