// What an access by a warp costs the memory system.
#pragma once

#include <array>

#include "sim/value.h"

namespace tilewright::sim {

using Addresses = std::array<int64_t, warp_size>;  // in bytes

struct Cost {
  int64_t requests = 0;
  int64_t transactions = 0;
  int64_t ideal = 0;

  void operator+=(const Cost& other) {
    requests += other.requests;
    transactions += other.transactions;
    ideal += other.ideal;
  }
};

// Each lane accesses `bytes`.
Cost shared_cost(const Addresses& addresses, Lanes lanes, int bytes);
// The host aligns its arrays less than a GPU does, so sectors are counted from the 16 bytes that hold `start`.
Cost global_cost(Addresses addresses, Lanes lanes, int bytes, int64_t start);

}  // namespace tilewright::sim
