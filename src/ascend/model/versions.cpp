#include "ascend/model/versions.h"

#include <algorithm>

namespace tilewright::ascend {

void Versions::prepare(const TensorSpan& version, char* start, long bytes, History::Use use, int round) {
  const size_t size = version.end - version.begin, offset = reinterpret_cast<uintptr_t>(start) - version.begin;
  Byte* known = bytes_.try_emplace(version.begin, size).first->second.data() + offset;
  char* leftovers = leftovers_.try_emplace(version.storage.get(), size, holds_junk).first->second.data() + offset;
  char* undefined = version.undefined + offset;
  if (use != History::Use::Write) {
    for (long i = 0; i < bytes; ++i) {
      Byte& byte = known[i];
      if (byte.round != round) {
        if (!byte.is_hidden) byte = {byte.round, true, start[i], undefined[i]};
        start[i] = junk_;
        undefined[i] = leftovers[i];
      } else if (byte.is_hidden) {
        byte.is_hidden = false;
        start[i] = byte.value;
        undefined[i] = byte.undefined;
      }
    }
  }
  if (use == History::Use::Read) return;
  std::fill_n(known, bytes, Byte{round});
  std::fill_n(leftovers, bytes, holds_stale);
}

}  // namespace tilewright::ascend
