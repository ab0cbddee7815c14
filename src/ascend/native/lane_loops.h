// Writes the operations of `T.simd` as loops over lanes.
#pragma once

#include <map>
#include <utility>

#include "language/ascend/lanes.h"

namespace tilewright::ascend {

// Needs: registers are fragments, and masks hold bytes of 0 or 1.
class LaneLoops {
 public:
  // Calls must come in the order of the program.
  ir::Block lower(const LaneOp& op, const ir::Exprs& arguments, const Location& where);

  // Element `index` of an array of `type` that starts at `address`.
  ir::Element at(const ir::Expr& address, const ir::Expr& index, DType type);

 private:
  // A mask that is never stored: every `step`th of the first `count` lanes of `width` bytes.
  struct KnownMask {
    int width;
    ir::Expr count;
    int step = 1;
  };

  ir::Expr read(const ir::Expr& operand, const ir::Expr& lane);
  ir::Expr active(const ir::Expr& mask, const ir::Expr& lane, int lane_bits);
  ir::Stmt write(const ir::Expr& address, const ir::Expr& lane, const ir::Expr& value);
  ir::Block each_lane(int lane_bits, const ir::Block& body) const;

  ir::Block lanewise(const LaneOp& op, const ir::Exprs& x);
  ir::Block reduce(const LaneOp& op, const ir::Exprs& x);
  ir::Block double_width(const LaneOp& op, const ir::Exprs& x);
  ir::Block permute(const LaneOp& op, const ir::Exprs& x);
  ir::Block count_active(const LaneOp& op, const ir::Exprs& x);
  ir::Block tally(const LaneOp& op, const ir::Exprs& x);
  ir::Block store_mask(const LaneOp& op, const ir::Exprs& x);
  ir::Block scatter_blocks(const ir::Exprs& x);
  ir::Block convert(const ir::Exprs& x);

  std::map<std::pair<const ir::StorageNode*, DType>, ir::Buffer> views_;
  std::unordered_map<ir::Storage, KnownMask> known_;
  ir::Var lane_;
  Location where_;
};

}  // namespace tilewright::ascend
