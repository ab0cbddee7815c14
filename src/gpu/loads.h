// Loads that may run ahead of the code around them.
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

// A parallel loop that fills a shared tile, just allocated, with elements of global memory or zeros.
struct TileLoad {
  const ir::Parallel* loop;
  ir::Element tile;
  ir::Element source;
  bool masked;  // some elements may be zeros instead

  // The one at `index` in the block, if that is one.
  static std::optional<TileLoad> at(const ir::Block& block, size_t index);
};

// Follows which values can be computed early: those that depend on no memory that changes in the meantime.
class Foresight {
 public:
  // `is_steady` tells of a storage whether it keeps its contents. `hidden` are variables that cannot be foreseen.
  Foresight(FunctionRef<bool(const ir::Storage&)> is_steady, ir::ExprSet hidden)
      : is_steady_(is_steady), hidden_(std::move(hidden)) {}

  // Whether the statement's own expressions can be foreseen. If not, neither can what it declares.
  bool pass(const ir::Stmt& statement);
  bool sees(const TileLoad& load) const;

 private:
  bool sees(const ir::Expr& expr) const;

  FunctionRef<bool(const ir::Storage&)> is_steady_;
  ir::ExprSet hidden_;
};

// A storage with room for `stages` copies of a tile, as an array of that many rows.
ir::Buffer make_ring(const ir::Storage& tile, int stages, Lowering& lowering);

}  // namespace tilewright::gpu
