// The words of a failed assertion, which are the same on every target.
#pragma once

#include <string>

#include "ir/stmt.h"

namespace tilewright::codegen {

// What each failing thread prints, but for the last newline.
std::string printed_failure(const ir::Assert& assertion, const Location& where);

// The message of the KernelFault.
std::string reported_failure(const ir::Assert& assertion);

}  // namespace tilewright::codegen
