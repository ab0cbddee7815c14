#include <nanobind/nanobind.h>

NB_MODULE(_core, module) { module.doc() = "The tilewright compiler and runtime."; }
