// Brings a parallel loop, as it was written, to the form that the IR allows.
#pragma once

#include "ir/stmt.h"

namespace tilewright::language {

// Runs the body once. A break or continue in it ends it.
ir::Block once(ir::Block body, const Location& where);

// Merges directly nested parallel loops and makes the others serial. A barrier in the body cuts the loop in two.
ir::Block normalize(ir::Parallel loop, const Location& where);

}  // namespace tilewright::language
