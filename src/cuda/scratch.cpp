#include "cuda/scratch.h"

#include <algorithm>

#include "support/numbers.h"

namespace tilewright::cuda {
namespace {

constexpr int64_t kept_block_bytes = int64_t{256} << 10;
constexpr size_t most_streams = 8;
constexpr int64_t scratch_alignment = 256;  // as the driver's

}  // namespace

Scratch::Scratch(const std::vector<ir::Buffer>& buffers, const HostFormulas& formulas) {
  for (const ir::Buffer& buffer : buffers)
    wanted_.push_back({formulas(buffer->shape), buffer->type, buffer->storage->zeroed});
}

void Scratch::prepare(runtime::Formula::Values scalars) {
  block_bytes_ = {};
  for (Wanted& buffer : wanted_) {
    int64_t elements = 1;
    for (const runtime::Formula& extent : buffer.shape) elements *= std::max<int64_t>(extent(scalars), 0);
    int64_t& bytes = block_bytes_[buffer.zeroed ? 1 : 0];
    buffer.offset = bytes;
    bytes += round_up(ceil_div(elements * bits(buffer.type), 8), scratch_alignment);
  }
}

std::vector<Memory> Scratch::place(const runtime::Frame& frame, bool capturing, std::span<Address> addresses) {
  std::vector<Memory> pooled;
  Kept* const kept = capturing || wanted_.empty() ? nullptr : kept_for(frame.stream);
  for (const bool zeroed : {false, true}) {
    const int64_t bytes = block_bytes_[zeroed ? 1 : 0];
    Address start = 0;
    if (bytes > 0 && kept && bytes <= kept_block_bytes) {
      start = kept->take(frame, bytes, zeroed);
    } else if (bytes > 0) {
      start = pooled.emplace_back(frame.device, bytes, frame.stream).address();
      if (zeroed) zero(frame.device, start, bytes, frame.stream);
    }
    for (size_t index = 0; index < wanted_.size(); ++index) {
      if (wanted_[index].zeroed == zeroed) addresses[index] = start + wanted_[index].offset;
    }
  }
  return pooled;
}

Scratch::Kept* Scratch::kept_for(Handle stream) {
  uint64_t number = 0;
  check(api().cuStreamGetId(stream, &number), "identify the stream");
  if (const auto found = kept_.find(number); found != kept_.end()) return &found->second;
  return kept_.size() < most_streams ? &kept_[number] : nullptr;
}

Address Scratch::Kept::take(const runtime::Frame& frame, int64_t bytes, bool zeroed) {
  std::optional<Memory>& block = blocks[zeroed ? 1 : 0];
  if (!block) {
    const OutsideCapture outside;
    block.emplace(frame.device, kept_block_bytes);
  }
  if (!zeroed) return block->address();
  if (zeros_left < bytes) {
    zero(frame.device, block->address(), kept_block_bytes, frame.stream);
    zeros_left = kept_block_bytes;
  }
  zeros_left -= bytes;
  return block->address() + zeros_left;
}

}  // namespace tilewright::cuda
