// CUDA's common device functions, in the language's own operations, so that they work on every target.
#pragma once

#include "language/value.h"

namespace tilewright::language {

// An absent Value for a function that gives none, and nothing for a function that is not known.
std::optional<Value> call_cuda_library(std::string_view name, const Values& arguments);

}  // namespace tilewright::language
