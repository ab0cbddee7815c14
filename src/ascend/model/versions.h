// Shows an iteration only what it wrote itself to a tile that rotates.
//
// With two versions, iteration 5 gets the bytes that iteration 3 left. Those look like data, but the program means what
// iteration 4 left. So a read finds junk there. The pipes may be in different iterations at once, and so the bytes are
// only hidden: iteration 3 may yet read them.
#pragma once

#include <map>
#include <vector>

#include "ascend/model/launch.h"

namespace tilewright::ascend {

// How often a core's program has moved on to the next version of each tile that has several.
using Rounds = std::map<const ir::StorageNode*, int>;

class Versions {
 public:
  explicit Versions(char junk) : junk_(junk) {}

  // Call it before the access itself, which lies within one version.
  void prepare(const TensorSpan& version, char* start, long bytes, History::Use use, int round);

 private:
  struct Byte {
    int round = 0;  // of the last write
    bool is_hidden = false;
    char value = 0;  // while it is hidden
    char undefined = holds_value;
  };

  char junk_;
  std::map<uintptr_t, std::vector<Byte>> bytes_;                   // of the version that starts there
  std::map<const ir::StorageNode*, std::vector<char>> leftovers_;  // stale where any version has been written
};

}  // namespace tilewright::ascend
