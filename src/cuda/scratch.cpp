#include "cuda/scratch.h"

#include <algorithm>

#include "support/numbers.h"
#include "tilewright/tensor_view.h"

namespace tilewright::cuda {
namespace {

constexpr int64_t kept_block_bytes = int64_t{256} << 10;
constexpr size_t most_kept_blocks = 8;
constexpr int64_t scratch_alignment = 256;  // as the driver's

}  // namespace

Scratch::Scratch(const std::vector<ir::Buffer>& buffers, const HostFormulas& formulas) {
  for (const ir::Buffer& buffer : buffers) wanted_.push_back({formulas(buffer->shape), buffer->type});
}

std::vector<Memory> Scratch::place(const runtime::Frame& frame, bool capturing, std::span<Address> addresses) {
  std::vector<Memory> pooled;
  const Address kept = capturing || wanted_.empty() ? 0 : block_for(frame);
  int64_t used = 0;
  for (size_t index = 0; index < wanted_.size(); ++index) {
    const auto& [shape, type] = wanted_[index];
    int64_t elements = 1;
    for (const runtime::Formula& extent : shape) elements *= std::max<int64_t>(extent(frame.scalars), 0);
    const int64_t bytes = TensorView(static_cast<void*>(nullptr), type, {elements}).spanned_bytes();
    const bool fits = kept != 0 && bytes > 0 && bytes <= kept_block_bytes - used;
    addresses[index] = fits ? kept + used : pooled.emplace_back(frame.device, bytes, frame.stream).address();
    if (fits) used += round_up(bytes, scratch_alignment);
  }
  return pooled;
}

Address Scratch::block_for(const runtime::Frame& frame) {
  uint64_t stream = 0;
  check(api().cuStreamGetId(frame.stream, &stream), "identify the stream");
  if (const auto found = blocks_.find(stream); found != blocks_.end()) return found->second.address();
  if (blocks_.size() == most_kept_blocks) return 0;
  const OutsideCapture outside;
  return blocks_.try_emplace(stream, frame.device, kept_block_bytes, std::nullopt).first->second.address();
}

}  // namespace tilewright::cuda
