// Memory that a program needs during one call.
#pragma once

#include <array>
#include <map>

#include "cuda/launch.h"
#include "cuda/memory.h"

namespace tilewright::cuda {

// A stream's pool costs each call a few microseconds, and so does zeroing. So small buffers lie in a block that is kept
// for the stream's next call, and small zeroed ones are cut in turn from another, which is cleared when it runs out. A
// graph may be replayed anywhere, so it never shares either. For one thread at a time.
class Scratch {
 public:
  Scratch(const std::vector<ir::Buffer>& buffers, const HostFormulas& formulas);

  // Finds the buffers' sizes, for the calls that follow.
  void prepare(runtime::Formula::Values scalars);
  // Gives each buffer an address. The result must live until the call's last launch.
  [[nodiscard]] std::vector<Memory> place(const runtime::Frame& frame, bool capturing, std::span<Address> addresses);

 private:
  struct Wanted {
    std::vector<runtime::Formula> shape;
    DType type;
    bool zeroed;
    int64_t offset = 0;  // in its block
  };
  struct Kept {
    Address take(const runtime::Frame& frame, int64_t bytes, bool zeroed);

    std::array<std::optional<Memory>, 2> blocks;  // by `zeroed`
    int64_t zeros_left = 0;
  };

  Kept* kept_for(Handle stream);  // null if too many streams have theirs

  std::vector<Wanted> wanted_;
  std::array<int64_t, 2> block_bytes_{};  // by `zeroed`
  std::map<uint64_t, Kept> kept_;         // by the stream's number, which unlike its handle is never used again
};

}  // namespace tilewright::cuda
