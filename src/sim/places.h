// Gives a kernel's storages their Areas, and its accesses their Sites.
#pragma once

#include <map>
#include <unordered_map>

#include "sim/code.h"

namespace tilewright::sim {

class Places {
 public:
  enum class Direction : bool { Load, Store };

  // Computed addresses take the slots that follow the scalars.
  Places(Code& code, KernelCode& kernel);

  Area& area_of(const ir::Storage& storage) const;
  const Site* access(const Location& where, const ir::Buffer& buffer, Direction direction, Route route);
  const Site* mishap(const Location& where, Mishap kind);

 private:
  Area& new_area(const ir::Storage& storage);
  void place_tensors();
  void place_tiles();
  void place_registers(Area& area);
  Site& new_site(const Location& where);

  Code& code_;
  KernelCode& kernel_;
  std::unordered_map<const ir::StorageNode*, Area*> areas_;
  std::map<std::tuple<const SourceLine*, const ir::BufferNode*, Direction, Route>, const Site*> accesses_;
  std::map<std::pair<const SourceLine*, Mishap>, const Site*> mishaps_;
};

}  // namespace tilewright::sim
