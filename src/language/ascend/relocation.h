// Puts storages in other places, and makes the accesses to them follow.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/stmt.h"
#include "support/function_ref.h"

namespace tilewright::ascend {

class Relocation {
 public:
  void add(const ir::Storage& from, const ir::Storage& to) { storages_[from] = to; }
  // Gives each allocation a new storage in the memory that is chosen for it, if one is. Then redirects.
  ir::Block reallocate(const ir::Block& block, FunctionRef<std::optional<ir::Memory>(const ir::Storage&)> choose);
  ir::Block redirect(const ir::Block& block);

 private:
  std::unordered_map<ir::Storage, ir::Storage> storages_;
  std::unordered_map<ir::Buffer, ir::Buffer> views_;
};

// Puts some of the storages that the block allocates in another kind of memory.
ir::Block moved_to(ir::Memory memory, const ir::Block& body, FunctionRef<bool(const ir::Storage&)> is_chosen);

}  // namespace tilewright::ascend
