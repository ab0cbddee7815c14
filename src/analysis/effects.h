// Which memory a statement reads and writes.
#pragma once

#include "ir/stmt.h"
#include "support/function_ref.h"

namespace tilewright::analysis {

enum class Use : uint8_t {
  Read,
  Write,
  Update,  // reads and writes
  Atomic,  // the same, but needs no order against other atomics
};

struct Access {
  ir::Element element;
  Use use;
  bool single;  // touches just that element; otherwise it is the start of a region or run

  bool reads() const { return use != Use::Write; }
  bool writes() const { return use != Use::Read; }
};

// The accesses of one statement, not counting its nested blocks. Operations on mbarriers are not accesses.
void for_each_access(const ir::Stmt& statement, FunctionRef<void(const Access&)> visit);

// At any depth.
std::vector<Access> accesses_in(const ir::Block& block);

// Storages in the order that they were first added.
class StorageSet {
 public:
  void insert(const ir::Storage& storage);
  bool contains(const ir::Storage& storage) const { return members_.contains(storage.get()); }
  bool intersects(const StorageSet& other) const;
  bool empty() const { return order_.empty(); }
  auto begin() const { return order_.begin(); }
  auto end() const { return order_.end(); }

 private:
  std::vector<ir::Storage> order_;
  std::unordered_set<const ir::StorageNode*> members_;
};

struct Effects {
  StorageSet reads;
  StorageSet writes;

  bool touches(const ir::Storage& storage) const { return reads.contains(storage) || writes.contains(storage); }
  bool conflicts_with(const Effects& other) const {
    return writes.intersects(other.reads) || writes.intersects(other.writes) || reads.intersects(other.writes);
  }
};

// At any depth.
Effects effects_of(const ir::Block& block);
Effects effects_of(const ir::Stmt& statement);
StorageSet allocated_in(const ir::Block& block);

// The storages whose address the block hands to foreign code, which expects them in plain order.
StorageSet exposed_in(const ir::Block& block);

// Whether a Jump in the block can leave it.
bool jumps_out(const ir::Block& block);

// Whether some loop with no bound learns a value from an atomic on global memory, as one that awaits another block
// must.
bool may_wait_for_blocks(const ir::Block& block);

// Whether this one operation, whatever its operands, could fault if it were moved out of a branch.
bool may_divide_by_zero(const ir::Expr& expr);

}  // namespace tilewright::analysis
