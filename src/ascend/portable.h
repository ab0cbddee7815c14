// Spells out what a program in the Ascend dialect means, in the common language: each core runs its statements in
// order, and cores meet only at cross-core flags. The `cpu` target runs the result.
//
//   ascend.vadd(&c[0], &a[0], &b[0], &m[0])   =>   parallel i < 64: c[i] = a[i] + b[i] if m[i] & 1 else 0
#pragma once

#include "ir/function.h"

namespace tilewright::ascend {

ir::Function to_common_language(ir::Function function);

}  // namespace tilewright::ascend
