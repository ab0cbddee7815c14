// Runs a function in the model several times, to see what depends on timing or on undefined data.
//
// The first trial works on the caller's tensors, and the others on copies. One runs each piece of work as early as the
// flags allow, and one as late. Each fills undefined bytes with other junk. The model knows which bytes those are, and
// follows them through transfers; what is computed from them shows as a difference between the trials.
#pragma once

#include "ascend/formulas.h"
#include "ascend/model/launch.h"
#include "runtime/backend.h"

namespace tilewright::ascend {

// `entries` are those of the program's kernels. Throws KernelFault as `run_model` does, or if undefined data decides a
// branch, an address or a store's mask, or if something that was computed from it ends up in a tensor.
void run_trials(const Program& program, const Formulas& formulas, const Source& source,
                const std::vector<tw_entry*>& entries, const runtime::Frame& frame);

}  // namespace tilewright::ascend
