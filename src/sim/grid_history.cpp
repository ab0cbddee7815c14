#include "sim/grid_history.h"

#include <algorithm>
#include <utility>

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

void GridHistory::Page::refine(int finer) {
  const int coarser = std::exchange(granule, finer);
  const auto spread = [&]<class Entry>(Zeros<Entry>& table) {
    const Zeros<Entry> old = std::exchange(table, zeros<Entry>(entries()));
    for (int64_t i = 0; old && i < entries(); ++i) table[i] = old[i * finer / coarser];
  };
  spread(writers);
  if (others) spread(others);
}

std::optional<BlockAccess> GridHistory::Page::record(size_t index, const BlockAccess& access, const Horizon& horizon,
                                                     bool unchanged) {
  const auto races = [&](const BlockAccess& earlier) {
    return conflict(earlier.use, access.use) && !precedes(earlier, access.block, horizon);
  };
  BlockAccess& writer = writers[index];
  unchanged &= writer.epoch != 0 && writer.use == Use::Write;
  if (!unchanged && races(writer)) return writer;
  if (others) {
    for (const BlockAccess& other : others[index]) {
      if (races(other) && (other.use == Use::AtomicWrite || (writes(access.use) && !unchanged))) return other;
    }
  }

  const bool first_or_last_writer = access.use == Use::Write ? !unchanged : writer.epoch == 0;
  if (writes(access.use) && first_or_last_writer) {
    writer = access;
    if (others && access.use == Use::Write) others[index] = {};
    return {};
  }
  if (!others) others = zeros<std::array<BlockAccess, 2>>(entries());
  for (BlockAccess& other : others[index]) {
    const bool subsumed = other.epoch <= horizon.barrier_epoch || other.use == access.use || writes(access.use);
    if (subsumed && precedes(other, access.block, horizon)) {
      other = access;
      break;
    }
  }
  return {};
}

std::optional<GridHistory::Race> GridHistory::record(uint64_t address, Nibbles nibbles, const BlockAccess& access,
                                                     const Horizon& horizon, Nibbles unchanged) {
  Page& page = stripe_of(address).pages[address / page_bytes];
  const int start = std::countr_zero(nibbles);
  const int count = std::popcount(nibbles);
  if (page.granule == 0 || count < page.granule) page.refine(count);
  for (int at = start; at < start + count; at += page.granule) {
    const Nibbles changed = ((1U << page.granule) - 1) << at & ~unchanged;
    const size_t index = (address % page_bytes * 2 + at) / page.granule;
    if (const auto earlier = page.record(index, access, horizon, changed == 0)) {
      return Race{*earlier, changed != 0 ? changed : 1U << at};
    }
  }
  return {};
}

void GridHistory::release(uint64_t address, uint32_t block, const Horizon& horizon) {
  const std::lock_guard lock(mutex_for(address));
  auto& released = stripe_of(address).released[address];
  keep_latest(released, horizon.acquired);
  released[block] = horizon.epoch;
}

void GridHistory::acquire(uint64_t address, Horizon& horizon) {
  const std::lock_guard lock(mutex_for(address));
  const auto& released = stripe_of(address).released;
  if (const auto found = released.find(address); found != released.end()) keep_latest(horizon.acquired, found->second);
}

}  // namespace tilewright::sim
