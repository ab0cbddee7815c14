// Finds races among the threads of one block. Each four-byte word has a list of the accesses that a later one might
// conflict with: its last writes, and the reads since.
//
// A write of the value that is already there conflicts with nothing, and a read need only come after one such write.
// So every thread may run `S[0] = 1; x = S[0]`.
#pragma once

#include <optional>

#include "sim/clock.h"

namespace tilewright::sim {

enum class Use : uint8_t { Read, AtomicRead, Write, AtomicWrite };

constexpr bool writes(Use use) { return use >= Use::Write; }
constexpr bool is_atomic(Use use) { return use == Use::AtomicRead || use == Use::AtomicWrite; }
constexpr bool conflict(Use a, Use b) { return (writes(a) || writes(b)) && !(is_atomic(a) && is_atomic(b)); }

// Who made an access, and when: the agents `first + lane`.
struct Stamp {
  Time time;
  Lanes lanes;
  uint16_t first;
};

// A bit for each half byte of a word, or of a request.
using Nibbles = unsigned;

struct Access {
  Stamp stamp;
  uint32_t site;
  Use use;
  uint8_t nibbles;
  bool by_engine = false;  // through the async proxy, as bulk copies and wgmma reach shared memory
};

// What the maker of an access is sure of.
struct Observer {
  const Clock& clock;
  int thread;  // whose own accesses are in program order
};

struct Conflict {
  Access earlier;  // narrowed to the agents and nibbles at fault
  bool lacks_only_fence;
};

class History {
 public:
  using Word = uint32_t;  // the start of a list; 0 for an untouched word

  struct Verdict {
    std::optional<Conflict> conflict;
    bool follows_write = false;  // all of it has been written by this block
  };

  // `unchanged` is where a write stores what is there.
  Verdict record(Word& word, const Access& access, const Observer& observer, Nibbles unchanged);

  // Gives an access that was in flight the stamp of its completion.
  void settle(Word word, const Access& access, const Stamp& completion);

 private:
  struct Entry {
    Access access;
    Word next;
  };

  Nibbles written(Word word) const;
  Verdict judge(Word word, const Access& access, const Observer& observer, Nibbles unchanged) const;

  std::vector<Entry> entries_{1};
  Word free_ = 0;
};

}  // namespace tilewright::sim
