#pragma once

#include "ascend/schedule/footprints.h"

namespace tilewright::ascend {

// Whether two accesses to one storage can meet. If there is a `loop`, the second comes in a later round of it or after
// it. They are in the same round of each loop around that one, or of all loops that hold both if there is none.
bool may_overlap(const Footprint& first, const Footprint& second, const ir::Stmt& loop);

}  // namespace tilewright::ascend
