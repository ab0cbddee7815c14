// Finds parallel loops whose result depends on the order of their iterations, as that of `S[i] = S[i ^ 1]` does. The
// simulator cannot: where both iterations fall to one thread, the lowered code has no race.
#pragma once

#include "ir/stmt.h"

namespace tilewright::language {

// Walks the first iterations, as far as the loop's own variables decide indices and conditions. Warns if one reads an
// element that another changes.
void warn_of_crossed_iterations(const ir::Parallel& loop);

}  // namespace tilewright::language
