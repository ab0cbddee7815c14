#include "sim/traffic.h"

#include <algorithm>
#include <span>

#include "support/numbers.h"

namespace tilewright::sim {
namespace {

constexpr int bank_row_bytes = 128;  // 32 banks of four bytes
constexpr int sector_bytes = 32;

// The aligned pieces of `bytes` that the lanes touch, in order and each once.
std::span<int64_t> distinct_pieces(const Addresses& addresses, Lanes lanes, unsigned bytes, Addresses& room) {
  auto* end = room.data();
  for (int lane : Each{lanes}) *end++ = addresses[lane] >> std::countr_zero(bytes);
  if (!std::is_sorted(room.data(), end)) std::sort(room.data(), end);
  return {room.data(), std::unique(room.data(), end)};
}

}  // namespace

// The banks serve as many lanes together as could fill one row: 32, or 16 or 8 for wide accesses.
Cost shared_cost(const Addresses& addresses, Lanes lanes, int bytes) {
  const int width = std::max(bytes, 4);
  const int together = bank_row_bytes / width;
  Cost cost{1};
  Addresses room;
  for (int start = 0; start < warp_size; start += together) {
    const Lanes group = lanes & all_lanes >> (warp_size - together) << start;
    if (group == 0) continue;
    std::array<uint8_t, warp_size> rows{};  // that each bank must serve
    uint8_t passes = 0;
    for (const int64_t piece : distinct_pieces(addresses, group, width, room)) {
      passes = std::max(passes, ++rows[piece & (together - 1)]);
    }
    cost += {0, passes, 1};
  }
  return cost;
}

Cost global_cost(Addresses addresses, Lanes lanes, int bytes, int64_t start) {
  for (int lane : Each{lanes}) addresses[lane] -= start & -16;
  Addresses room;
  const int64_t sectors = std::ssize(distinct_pieces(addresses, lanes, sector_bytes, room));
  return {1, sectors, ceil_div(std::ssize(distinct_pieces(addresses, lanes, bytes, room)) * bytes, sector_bytes)};
}

}  // namespace tilewright::sim
