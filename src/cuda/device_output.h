#pragma once

#include "support/function_ref.h"

namespace tilewright::cuda {

// Makes room for a GPU's printf lines, which are dropped when its buffer is full. Call it before loading a module that
// prints, with the device current.
void enlarge_print_buffer();

// The driver writes a kernel's lines straight to the process's standard output, where notebooks and test runners do not
// see them. This sends what is written there during `work` to runtime::write_output instead.
void forward_output_of(FunctionRef<void()> work);

}  // namespace tilewright::cuda
