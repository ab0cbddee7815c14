#include "sim/grid_history.h"

#include <algorithm>

namespace tilewright::sim {
namespace {

bool precedes(const BlockAccess& earlier, uint32_t block, const Horizon& horizon) {
  if (earlier.epoch <= horizon.barrier_epoch || earlier.block == block) return true;
  const auto found = horizon.acquired.find(earlier.block);
  return found != horizon.acquired.end() && earlier.epoch <= found->second;
}

void keep_latest(std::unordered_map<uint32_t, uint32_t>& into, const std::unordered_map<uint32_t, uint32_t>& from) {
  for (const auto& [block, epoch] : from) into[block] = std::max(into[block], epoch);
}

}  // namespace

std::optional<BlockAccess> GridHistory::record(Page& page, size_t index, const BlockAccess& access,
                                               const Horizon& horizon, bool unchanged) const {
  const auto races = [&](const BlockAccess& earlier) {
    return conflict(earlier.use, access.use) && !precedes(earlier, access.block, horizon);
  };
  BlockAccess& writer = page.writers[index];
  unchanged &= writer.epoch != 0 && writer.use == Use::Write;
  if (!unchanged && races(writer)) return writer;
  if (page.others) {
    for (const BlockAccess& other : page.others[index]) {
      if (races(other) && (other.use == Use::AtomicWrite || (writes(access.use) && !unchanged))) return other;
    }
  }

  const bool first_or_last_writer = access.use == Use::Write ? !unchanged : writer.epoch == 0;
  if (writes(access.use) && first_or_last_writer) {
    writer = access;
    if (page.others && access.use == Use::Write) page.others[index] = {};
    return {};
  }
  if (!page.others) page.others = zeros<std::array<BlockAccess, 2>>(static_cast<int64_t>(page_bytes) / granule_);
  for (BlockAccess& other : page.others[index]) {
    const bool subsumed = other.epoch <= horizon.barrier_epoch || other.use == access.use || writes(access.use);
    if (subsumed && precedes(other, access.block, horizon)) {
      other = access;
      break;
    }
  }
  return {};
}

std::optional<BlockAccess> GridHistory::record(uint64_t address, int size, const BlockAccess& access,
                                               const Horizon& horizon, bool unchanged) {
  Page& page = stripe_of(address).pages[address / page_bytes];
  if (!page.writers) page.writers = zeros<BlockAccess>(static_cast<int64_t>(page_bytes) / granule_);
  const uint64_t start = address % page_bytes;
  for (uint64_t at = start; at < std::min(start + size, page_bytes); at += granule_) {
    if (const auto earlier = record(page, at / granule_, access, horizon, unchanged)) return earlier;
  }
  return {};
}

void GridHistory::release(uint64_t address, uint32_t block, Horizon& horizon) {
  const std::lock_guard lock(mutex_for(address));
  auto& released = stripe_of(address).released[address];
  keep_latest(released, horizon.acquired);
  released[block] = horizon.epoch++;
}

void GridHistory::acquire(uint64_t address, Horizon& horizon) {
  const std::lock_guard lock(mutex_for(address));
  const auto& released = stripe_of(address).released;
  if (const auto found = released.find(address); found != released.end()) keep_latest(horizon.acquired, found->second);
}

}  // namespace tilewright::sim
