#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "sim/evaluate.h"
#include "sim/memory.h"
#include "sim/reports.h"

namespace tilewright::sim {
namespace {

struct Extent {
  int64_t base;  // of the buffer
  int64_t begin;
  int64_t end;
};

bool is_mapped(int64_t address) {
  static const int64_t page_bytes = sysconf(_SC_PAGESIZE);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return msync(reinterpret_cast<void*>(address & -page_bytes), 1, MS_ASYNC) == 0;
}

// A computed address may point into a tensor that the call was not given. All that is known then is what the process
// has.
Extent computed_extent(const Step& step, const Site& site, int lane, int64_t offset, int64_t bytes) {
  const Value& pointer = step.warp.variables[site.area->address_slot];
  if (has(pointer.tainted, lane)) {
    report_unwritten(step.block, step.where(), step.warp.thread(lane), pointer.origin[lane], "decides an address");
  }
  const int64_t base = pointer.integer(lane);
  if (const Tensor* tensor = tensor_at(step.block.launch.call, site, base)) {
    return {base, tensor->address(), tensor->address() + tensor->bytes};
  }
  const int64_t start = base + offset;
  return {base, start, start > 0 && is_mapped(start) && is_mapped(start + bytes - 1) ? start + bytes : start};
}

Extent fixed_extent(const Step& step, const Site& site) {
  const Area& area = *site.area;
  if (area.tensor < 0) return {area.offset, area.offset, area.offset + area.bytes};
  const Tensor& tensor = step.block.launch.call.tensors[area.tensor];
  return {tensor.address(), tensor.address(), tensor.address() + tensor.bytes};
}

bool is_counted(const Step& step, const Site& site) {
  return site.memory != ir::Memory::Local && !step.instruction.source->is<ir::Mbarrier, ir::BulkCopy, ir::Wgmma>();
}

}  // namespace

Tensor* tensor_at(Call& call, const Site& site, int64_t address) {
  if (site.area->tensor >= 0) return &call.tensors[site.area->tensor];
  for (Tensor& tensor : call.tensors) {
    if (tensor.holds(address)) return &tensor;
  }
  return nullptr;
}

Located locate(const Step& step, const Site& site, const Node& index, int64_t bytes, int alignment) {
  if (alignment == 0) alignment = static_cast<int>(bytes);
  Value room;
  const Value& position = evaluate_known(step, index, room, "an address");
  const bool computed = site.area->address_slot >= 0;
  Located place;
  place.site = &site;
  place.uniform = position.uniform() && !computed;

  Extent extent = fixed_extent(step, site);
  Lanes valid = step.lanes;
  for (int lane : Each{place.uniform ? only(first(step.lanes)) : step.lanes}) {
    constexpr int64_t far = int64_t{1} << 56;  // stray in any memory, and safe to multiply
    const int64_t offset = std::clamp(position.integer(lane), -far, far) * site.element_bytes;
    if (computed) extent = computed_extent(step, site, lane, offset, bytes);
    int64_t address = extent.base + offset;
    if (address < extent.begin || address > extent.end - bytes) {
      report_stray(step, site, lane, position.integer(lane), (extent.end - extent.base) / site.element_bytes);
      address = nowhere;
    } else if ((address & (alignment - 1)) != 0) {
      report_misaligned({step.block, site, step.warp.thread(lane), address}, alignment);
      address = nowhere;
    }
    place.addresses[lane] = address;
    if (address == nowhere) valid &= place.uniform ? 0 : ~only(lane);
  }
  if (place.uniform) place.addresses.fill(place.addresses[first(step.lanes)]);

  if (valid != 0 && is_counted(step, site)) {
    const auto size = static_cast<int>(bytes);
    step.block.costs[site.number] += site.memory == ir::Memory::Shared
                                         ? shared_cost(place.addresses, valid, size)
                                         : global_cost(place.addresses, valid, size, extent.base);
  }
  return place;
}

}  // namespace tilewright::sim
