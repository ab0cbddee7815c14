#pragma once

#include "analysis/facts.h"

namespace tilewright::analysis {

// Makes int32 and int64 values wrap, by moving arithmetic that may overflow to the unsigned type. Facts and the device
// compilers assume that signed arithmetic does not.
//
//   Y[i + n] = (X[i] * 31) % 7   =>   Y[i + n] = int32(uint32(X[i]) * 31) % 7
//
// Indices, bounds and conditions keep the assumption, on which tiling depends, except for hashes and for
// comparisons of data. The simulator reports an overflow in what is left.
//
// Needs: nothing has simplified the body yet.
ir::Block wrap_values(const ir::Block& body, const Facts& facts);

}  // namespace tilewright::analysis
