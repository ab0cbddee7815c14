// The counters of cross-core flags.
#pragma once

#include <tuple>

#include "ascend/model/launch.h"

namespace tilewright::ascend {

class Meetings {
 public:
  explicit Meetings(const Launch& launch) : launch_(launch) {}

  // `finished` is what the arrival vouches for.
  void arrive(Meeting meeting, int id, const Event& event, const Clock& finished);
  // False if it must go on waiting.
  bool pass(Meeting meeting, int id, const Event& event, Clock& clock);
  // Forgets a block whose cores have ended, and reports an arrival that none of them waited for.
  void close(int block);

 private:
  struct Round {
    int arrived = 0;
    int line = 0;
    Clock clock;
  };
  struct Counter {
    std::vector<Round> rounds;
    std::map<CoreId, size_t> arrivals;
    std::map<CoreId, size_t> passes;
    CoreId sender;
  };
  // The block, or -1 for all; the meeting; whether cube cores wait; and the id as the cube has it.
  using Key = std::tuple<int, Meeting, bool, int>;
  static Key key_of(Meeting meeting, int id, CoreId core, bool waits);
  static size_t least_passes(const Key& key, const Counter& counter);
  int quorum(const Key& key) const;

  const Launch& launch_;
  std::map<Key, Counter> counters_;
};

}  // namespace tilewright::ascend
