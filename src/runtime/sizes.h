#pragma once

#include "runtime/call.h"

namespace tilewright::runtime {

// Finds the frame's sizes from the call's views, which must have the right ranks. A size that only None tensors have is
// zero. The result may not fit the tensors, if nothing does: the caller checks them afterwards.
void solve_sizes(const Plan& plan, Call& call);

// ", where m = 3 (from A) and k = 5" for the scalars and sizes that the formulas use, or nothing.
std::string describe_values(const Plan& plan, const Call& call, std::span<const Formula> formulas);

}  // namespace tilewright::runtime
