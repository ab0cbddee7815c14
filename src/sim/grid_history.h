// Finds races between blocks. Each element of a tensor that the kernel writes remembers its last writer, and two other
// blocks that used it since. Order passes from block to block, not thread to thread: through grid barriers, and from
// an atomic that releases to one that acquires.
#pragma once

#include <array>
#include <mutex>
#include <unordered_map>

#include "sim/bytes.h"
#include "sim/history.h"

namespace tilewright::sim {

// What one block is sure of. Its life is cut into epochs by its releases and by grid barriers.
struct Horizon {
  uint32_t epoch = 1;
  uint32_t barrier_epoch = 0;                       // up to which it comes after every block
  std::unordered_map<uint32_t, uint32_t> acquired;  // the same for single blocks
};

struct BlockAccess {
  uint32_t block;
  uint32_t epoch;  // 0 for no access; in_flight for a bulk store, whose writes nothing awaits
  uint32_t site : 20;
  uint32_t thread : 10;
  Use use : 2;
};

class GridHistory {
 public:
  struct Race {
    BlockAccess earlier;
    Nibbles nibbles;  // at fault
  };

  // To be held across `record` and the access itself.
  std::mutex& mutex_for(uint64_t address) { return stripe_of(address).mutex; }

  // `unchanged` is where a write stores what is there, or where a read comes after a write by its own block.
  std::optional<Race> record(uint64_t address, Nibbles nibbles, const BlockAccess& access, const Horizon& horizon,
                             Nibbles unchanged);

  void release(uint64_t address, uint32_t block, const Horizon& horizon);  // of all up to the end of its epoch
  void acquire(uint64_t address, Horizon& horizon);

 private:
  static constexpr int64_t page_bytes = 4096;

  // It has an entry for each piece of the size of its smallest access so far.
  struct Page {
    int granule = 0;  // in half bytes
    Zeros<BlockAccess> writers;
    Zeros<std::array<BlockAccess, 2>> others;  // null until there is one

    int64_t entries() const { return 2 * page_bytes / granule; }
    void refine(int finer);
    std::optional<BlockAccess> record(size_t index, const BlockAccess& access, const Horizon& horizon, bool unchanged);
  };

  struct Stripe {
    std::mutex mutex;
    std::unordered_map<uint64_t, Page> pages;
    std::unordered_map<uint64_t, std::unordered_map<uint32_t, uint32_t>> released;  // by address
  };

  Stripe& stripe_of(uint64_t address) { return stripes_[address / page_bytes % stripes_.size()]; }

  std::array<Stripe, 61> stripes_;
};

}  // namespace tilewright::sim
