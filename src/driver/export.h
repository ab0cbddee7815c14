// Writes a function as a C header and C++ sources that need neither tilewright nor Python:
//
//   int twice_kernel(const float* X, float* Y, int32_t n, void* stream, const char** error);
//
// The C function takes each parameter, outputs included, and then each dynamic size.
#pragma once

#include "driver/compiled_function.h"

namespace tilewright::driver {

// Returns the names of the files, the header's first. `auto` is exported for where it last ran. An empty `name` is the
// function's, followed by "_kernel". It replaces only files that an export wrote.
std::vector<std::string> export_to(const CompiledFunction& compiled, const std::string& folder, std::string_view name);

}  // namespace tilewright::driver
