// The parts of the `_core` module. Errors that they throw reach Python as the classes that `bind_errors` makes.
#pragma once

#include <nanobind/nanobind.h>

namespace tilewright::bindings {

// For a function that runs without Python's lock.
using Unlocked = nanobind::call_guard<nanobind::gil_scoped_release>;

void bind_errors(nanobind::module_& module);
void bind_language(nanobind::module_& module);
void bind_explain(nanobind::module_& module);
void bind_fingerprint(nanobind::module_& module);
void bind_ascend(nanobind::module_& module);
void bind_gpu(nanobind::module_& module);
void bind_process(nanobind::module_& module);
void bind_kernel(nanobind::module_& module);
void bind_ops(nanobind::module_& module);

}  // namespace tilewright::bindings
