#pragma once

#include <nanobind/nanobind.h>

#include "driver/compiled_function.h"

namespace tilewright::bindings {

// Returns [] for no outputs, the tensor for one, and a list for more.
nanobind::object call(const driver::CompiledFunction& function, std::span<PyObject* const> arguments);

}  // namespace tilewright::bindings
