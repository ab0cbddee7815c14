// The disk cache. It holds only what a vendor's compiler made; our own passes always run, so no entry can be stale.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/function_ref.h"

namespace tilewright::runtime {

struct Artifact {
  std::string code;  // a cubin or a shared library
  std::string log;   // what the compiler said
};

// The artifact stored for `key`, or else what `build` gives, which is then stored. The key is everything that decides
// the result, in full: source, options, compiler version and chip. A cache that is damaged, full or read-only costs
// only time. Safe for many threads and processes.
Artifact cached(std::string_view key, FunctionRef<Artifact()> build);

// On, unless TILEWRIGHT_DISABLE_CACHE says otherwise.
bool cache_enabled();
void set_cache_enabled(bool enabled);

// TILEWRIGHT_CACHE_DIR, or `tilewright` in the user's cache folder. Entries lie in its subfolder `kernels`.
std::string cache_folder();

// Why nothing can be stored there, or else an empty string. It makes the folder if it can.
std::string cache_obstacle();

struct CacheUsage {
  int64_t entries = 0;
  int64_t bytes = 0;
  int64_t limit = 0;  // TILEWRIGHT_CACHE_MEGABYTES, in bytes; past it, the entries unused for longest go
};
CacheUsage cache_usage();
void clear_cache();

}  // namespace tilewright::runtime
