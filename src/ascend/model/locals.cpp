#include "ascend/model/locals.h"

#include <algorithm>

namespace tilewright::ascend {

void Locals::declare(const void* start, const Allotment& array) {
  const uintptr_t begin = reinterpret_cast<uintptr_t>(start), end = begin + array.bytes;
  auto next = arrays_.upper_bound(begin);
  while (next != arrays_.end() && next->second.begin < end) next = arrays_.erase(next);
  arrays_.emplace_hint(next, end, Array{array.storage.get(), begin, std::vector<bool>(array.bytes, true)});
}

const ir::StorageNode* Locals::access(const void* address, long bytes, bool writes) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const auto found = arrays_.lower_bound(begin + bytes);
  if (found == arrays_.end() || begin < found->second.begin) return nullptr;
  Array& array = found->second;
  const auto first = array.is_unset.begin() + static_cast<long>(begin - array.begin), last = first + bytes;
  if (writes) std::fill(first, last, false);
  return std::find(first, last, true) != last ? array.storage : nullptr;
}

}  // namespace tilewright::ascend
