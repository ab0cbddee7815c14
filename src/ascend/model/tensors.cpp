#include "ascend/model/tensors.h"

#include <algorithm>

namespace tilewright::ascend {
namespace {

// NOLINTNEXTLINE(performance-no-int-to-ptr)
const char* bytes_at(uintptr_t address) { return reinterpret_cast<const char*>(address); }

TensorSpan span_of(const ir::Buffer& tensor, uintptr_t start, const runtime::Geometry& geometry,
                   runtime::Formula::Values values) {
  const int bytes = bits(tensor->type) / 8;
  TensorSpan span{tensor->storage, start, start + bytes};
  for (size_t axis = 0; axis < tensor->rank(); ++axis) {
    const int64_t extent = geometry.shape[axis](values);
    const int64_t reach = (extent - 1) * geometry.strides[axis](values) * bytes;
    if (extent <= 0) return {tensor->storage, start, start};
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

}  // namespace

Tensors::Tensors(const Program& program, const Formulas& formulas, const runtime::Frame& frame, char junk) {
  const ir::Function& function = program.function;
  std::vector<Member> given;
  for (size_t slot = 0; slot < frame.scalars.size(); ++slot) {
    const ir::Buffer tensor = slot < function.parameters.size() ? function.parameters[slot].tensor : nullptr;
    arguments_.push_back(tensor ? reinterpret_cast<uintptr_t>(frame.tensors[slot]) : frame.scalars[slot].to_bits());
    if (tensor && frame.tensors[slot])
      given.push_back({slot, span_of(tensor, arguments_.back(), formulas.tensors[slot], frame.scalars)});
  }
  std::sort(given.begin(), given.end(), [](const Member& a, const Member& b) { return a.span.begin < b.span.begin; });
  for (const Member& member : given) {
    if (regions_.empty() || regions_.back().end <= member.span.begin) regions_.push_back({member.span.begin});
    Region& region = regions_.back();
    region.end = std::max(region.end, member.span.end);
    region.members.push_back(member);
    for (const CoreKernel& kernel : program.kernels) region.is_written |= kernel.written.contains(member.span.storage);
  }
  for (Region& region : regions_) {
    if (region.is_written) region.initial.assign(bytes_at(region.begin), bytes_at(region.end));
  }
  for (size_t index = 0; index < function.scratch.size(); ++index) {
    const runtime::Geometry& geometry = formulas.tensors[function.parameters.size() + index];
    const TensorSpan span = span_of(function.scratch[index], 0, geometry, frame.scalars);
    regions_.push_back({0, span.end, {{arguments_.size(), span}}, true, true});
    arguments_.push_back(0);
  }
  for (Region& region : regions_) start(region, region.is_scratch, junk);
}

Tensors::Tensors(const Tensors& original, char junk) : arguments_(original.arguments_) {
  for (const Region& each : original.regions_) {
    Region& region =
        regions_.emplace_back(Region{each.begin, each.end, each.members, each.is_written, each.is_scratch});
    region.own = each.initial;
    start(region, true, junk);
  }
}

void Tensors::start(Region& region, bool on_copy, char junk) {
  if (!region.is_written) return;
  const size_t size = region.end - region.begin;
  const bool is_junk = region.is_scratch && !region.members.front().span.storage->zeroed;
  region.undefined.assign(size, is_junk ? holds_junk : holds_value);
  if (region.is_scratch) region.own.assign(size, is_junk ? junk : '\0');
  if (!on_copy) return;
  const uintptr_t distance = reinterpret_cast<uintptr_t>(region.own.data()) - region.begin;
  region.begin += distance;
  region.end += distance;
  for (auto& [slot, span] : region.members) {
    arguments_[slot] += distance;
    span.begin += distance;
    span.end += distance;
  }
}

std::vector<TensorSpan> Tensors::spans() {
  std::vector<TensorSpan> all;
  for (Region& region : regions_) {
    for (const Member& member : region.members) {
      all.push_back(member.span);
      if (region.is_written) all.back().undefined = region.undefined.data() + (member.span.begin - region.begin);
    }
  }
  return all;
}

std::optional<Tensors::Difference> Tensors::difference_from(const Tensors& copy) const {
  for (size_t index = 0; index < regions_.size(); ++index) {
    const Region& region = regions_[index];
    if (!region.is_written || region.is_scratch) continue;
    const char *ours = bytes_at(region.begin), *theirs = copy.regions_[index].own.data();
    for (size_t byte = 0; byte < region.undefined.size(); ++byte) {
      if (ours[byte] == theirs[byte] || region.undefined[byte] == holds_junk) continue;
      const auto holds_it = [&](const Member& member) { return region.begin + byte < member.span.end; };
      return Difference{std::find_if(region.members.begin(), region.members.end(), holds_it)->span.storage,
                        region.begin + byte};
    }
  }
  return std::nullopt;
}

}  // namespace tilewright::ascend
