// Makes the bounds checks of global accesses explicit, where they cannot be proved.
//
//   B[i] = A[i + 1]   =>   if i < n: B[i] = A[i + 1] if i + 1 < n else 0
#pragma once

#include "analysis/facts.h"

namespace tilewright::analysis {

// The simplified condition that each index lies within its extent.
ir::Expr in_bounds(const ir::Element& element, const Facts& facts);

// What a stray load from this buffer gives.
ir::Expr safe_value(const ir::Buffer& buffer, const ir::Kernel& kernel);

// The statement under a condition. What it declares stays visible, and is `otherwise` where the condition fails.
ir::Block only_if(const ir::Expr& condition, const ir::Stmt& statement, const ir::Expr& otherwise = 0);

// Guards each Load, Store and Atomic of global memory. Afterwards they mean plain accesses.
ir::Block make_guards_explicit(const ir::Block& block, const ir::Kernel& kernel, const Facts& facts);

// Int32 if every offset within the buffer is sure to fit it, and otherwise Int64.
DType offset_type(const ir::Buffer& buffer, const ir::Function& function, ir::Assumptions assumptions);

}  // namespace tilewright::analysis
