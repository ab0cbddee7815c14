#pragma once

#include <string>
#include <vector>

#include "support/function_ref.h"

namespace tilewright {

struct ProcessResult {
  int status;          // the exit code, or 128 plus the signal that ended it
  std::string output;  // standard output and standard error together
};

// Runs a program found on PATH, with no shell and no input. Throws TargetError if it cannot start. `while_waiting` is
// called a few times a second; if it throws, the program and its children are ended.
ProcessResult run_process(const std::vector<std::string>& arguments, FunctionRef<void()> while_waiting);

}  // namespace tilewright
