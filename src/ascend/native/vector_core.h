#pragma once

#include "language/ascend/program.h"
#include "language/ascend/relocation.h"

namespace tilewright::ascend {

// Rewrites statements for one of a block's vector cores, which has its own copy of whatever they declare.
class VectorCore {
 public:
  VectorCore(const ir::Kernel& kernel, int index) : values_{{kernel.block[1], index}} {}

  // Calls must come in the order of the program.
  ir::Stmt own(const ir::Stmt& statement);
  ir::Block own(const ir::Block& block);

  // A copy from L0C, as one into the first core's tile and one into that of this, the second.
  ir::Block deliveries(const MatrixCopy& copy, const Location& where);

 private:
  ir::ExprMap<ir::Expr> values_;
  Relocation own_memory_;
};

bool delivers_to_ub(const ir::Stmt& statement);

}  // namespace tilewright::ascend
