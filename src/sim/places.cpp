#include "sim/places.h"

#include <algorithm>

#include "ir/traverse.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::sim {

Places::Places(Code& code, KernelCode& kernel) : code_(code), kernel_(kernel) {
  kernel.slots = KernelCode::scalar_slot + static_cast<int>(kernel.kernel->scalars.size());
  place_tensors();
  place_tiles();
  ir::walk(kernel.kernel->body, [&](const ir::Stmt& statement) {
    const auto* allocate = statement->as<ir::Allocate>();
    if (allocate == nullptr || areas_.contains(allocate->buffer->storage.get())) return;
    Area& area = new_area(allocate->buffer->storage);
    if (area.storage->memory == ir::Memory::Global) {
      area.address_slot = kernel.slots++;
    } else {
      place_registers(area);
    }
  });
}

Area& Places::new_area(const ir::Storage& storage) {
  Area& area = code_.areas.emplace_back(Area{storage});
  areas_[storage.get()] = &area;
  kernel_.areas.push_back(&area);
  return area;
}

Area& Places::area_of(const ir::Storage& storage) const {
  const auto found = areas_.find(storage.get());
  if (found == areas_.end()) internal_error(concat("the storage ", storage->name, " is not declared"));
  return *found->second;
}

void Places::place_tensors() {
  const ir::Function& function = code_.program->function;
  int number = 0;
  for (const ir::Parameter& parameter : function.parameters) {
    if (parameter.tensor) new_area(parameter.tensor->storage).tensor = number;
    ++number;
  }
  for (const ir::Buffer& scratch : function.scratch) new_area(scratch->storage).tensor = number++;
}

void Places::place_tiles() {
  const std::vector<gpu::SharedTile>& tiles = kernel_.kernel->shared;
  for (const gpu::SharedTile& tile : tiles) {
    Area& area = new_area(tile.storage);
    area.offset = tile.offset;
    area.bytes = tile.bytes;
    area.tile = &tile;
    for (const gpu::SharedTile& other : tiles) {
      if (&other != &tile && other.offset < tile.offset + tile.bytes && tile.offset < other.offset + other.bytes) {
        area.tenant = static_cast<uint16_t>(&tile - tiles.data() + 1);
      }
    }
  }
}

void Places::place_registers(Area& area) {
  const ir::Storage& storage = area.storage;
  area.offset = kernel_.register_bytes;
  area.bytes = bits(storage->type) < 8 ? known(product(storage->shape)) : bytes_of(storage);  // a register each
  kernel_.register_bytes += round_up(area.bytes, 16);
  for (const gpu::FragmentMap& fragment : kernel_.kernel->fragments) {
    if (fragment.storage->name == storage->name && fragment.storage->declared == storage->declared) {
      area.fragment = &fragment;
    }
  }
}

Site& Places::new_site(const Location& where) {
  return code_.sites.emplace_back(Site{static_cast<uint32_t>(code_.sites.size()), where});
}

const Site* Places::access(const Location& where, const ir::Buffer& buffer, Direction direction, Route route) {
  const Site*& entry = accesses_[{where.get(), buffer.get(), direction, route}];
  if (entry != nullptr) return entry;
  Area& area = area_of(buffer->storage);
  Site& site = new_site(where);
  site.buffer = buffer;
  site.area = &area;
  site.memory = buffer->memory();
  site.element_bytes = std::max(1, bits(buffer->type) / 8);
  site.store = direction == Direction::Store;
  site.route = route;
  area.written |= site.store;
  area.feeds_wgmma |= route == Route::Wgmma;
  kernel_.uses_async_proxy |= route == Route::BulkCopy || route == Route::Wgmma;
  kernel_.uses_wgmma |= route == Route::Wgmma;
  return entry = &site;
}

const Site* Places::mishap(const Location& where, Mishap kind) {
  const Site*& entry = mishaps_[{where.get(), kind}];
  if (entry != nullptr) return entry;
  Site& site = new_site(where);
  site.mishap = kind;
  return entry = &site;
}

}  // namespace tilewright::sim
