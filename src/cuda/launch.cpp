#include "cuda/launch.h"

#include <algorithm>
#include <limits>

#include "cuda/memory.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::cuda {

HostFormulas::HostFormulas(const gpu::Program& program, const Device& device)
    : slots_(runtime::slots_of(program.function)), where_(program.function.where) {
  if (program.processors.defined()) processors_.emplace(program.processors, device.processors);
}

std::vector<runtime::Formula> HostFormulas::operator()(const ir::Exprs& exprs) const {
  return runtime::formulas(ir::substitute(exprs, processors_), slots_, where_);
}

size_t position_of(const ir::Storage& storage, const ir::Function& function) {
  size_t position = 0;
  for (const ir::Parameter& parameter : function.parameters) {
    if (parameter.tensor && parameter.tensor->storage == storage) return position;
    ++position;
  }
  for (const ir::Buffer& scratch : function.scratch) {
    if (scratch->storage == storage) return position;
    ++position;
  }
  internal_error(storage->name + " is neither a parameter nor scratch");
}

Start start_of(const gpu::Kernel& kernel) {
  return kernel.cooperative ? start_cooperatively : kernel.overlap.awaits_at ? start_early : start_in_turn;
}

Launch::Launch(const gpu::Program& program, const gpu::Kernel& kernel, Handle module, const HostFormulas& formulas)
    : kernel_(&kernel),
      grid_(formulas({kernel.grid.begin(), kernel.grid.end()})),
      scalars_(formulas(kernel.scalars)),
      words_(kernel.tensors.size() + kernel.scalars.size()),
      arguments_(words_.size() + kernel.maps.size()) {
  for (const ir::Storage& tensor : kernel.tensors) tensors_.push_back(position_of(tensor, program.function));
  for (const gpu::TensorMap& map : kernel.maps) {
    maps_.emplace_back(map, formulas(map.buffer->shape), formulas(map.buffer->strides));
    mapped_tensors_.push_back(position_of(map.buffer->storage, program.function));
  }
  check(api().cuModuleGetFunction(&function_, module, kernel.name.c_str()), "load", kernel.name);
  check(api().cuFuncSetAttribute(function_, max_dynamic_shared_bytes, static_cast<int>(kernel.shared_bytes)),
        concat("give ", kernel.shared_bytes, " bytes of shared memory to"), kernel.name);
}

void Launch::prepare(runtime::Formula::Values scalars) {
  blocks_ = {grid_[0](scalars), grid_[1](scalars), grid_[2](scalars)};
  if (is_empty()) return;
  if (blocks_[0] > std::numeric_limits<int32_t>::max() || std::max(blocks_[1], blocks_[2]) > 65535) {
    refuse_grid("CUDA allows 2147483647 x 65535 x 65535; put the longest axis first");
  }
  size_t next = tensors_.size();
  for (const runtime::Formula& scalar : scalars_) words_[next++] = scalar.scalar(scalars).to_bits();
  for (size_t index = 0; index < words_.size(); ++index) arguments_[index] = &words_[index];
  for (TensorMap& map : maps_) map.prepare(scalars);
}

bool Launch::is_empty() const { return std::min({blocks_[0], blocks_[1], blocks_[2]}) <= 0; }

bool Launch::operator()(const runtime::Frame& frame, std::span<const Address> addresses, bool follows) {
  if (is_empty()) return false;
  for (size_t index = 0; index < tensors_.size(); ++index) words_[index] = addresses[tensors_[index]];
  std::vector<Memory> stand_ins;
  for (size_t index = 0; index < maps_.size(); ++index) {
    Address address = addresses[mapped_tensors_[index]];
    if (maps_[index].is_empty()) {
      address = stand_ins.emplace_back(frame.device, TensorMap::stand_in_bytes, frame.stream).address();
      zero(frame.device, address, TensorMap::stand_in_bytes, frame.stream);
    }
    arguments_[words_.size() + index] = maps_[index].encoded(address);
  }

  LaunchConfiguration how{.block = {1, 1, 1}, .stream = frame.stream};
  std::copy(blocks_.begin(), blocks_.end(), how.grid.begin());
  how.block[0] = kernel_->threads;
  how.shared_bytes = kernel_->shared_bytes;
  const Result result = api().launch(function_, how, start_of(*kernel_), follows, arguments_.data());
  if (result == cooperative_launch_too_large) {
    refuse_grid("T.sync_grid needs all blocks on the GPU at once, and they do not fit");
  }
  check(result, "launch", kernel_->name);
  return true;
}

void Launch::refuse_grid(std::string_view why) const {
  throw ArgumentValueError(describe(kernel_->where, "error",
                                    concat(kernel_->name, " has a grid of ", join(blocks_, " x "), " blocks\n", why)));
}

}  // namespace tilewright::cuda
