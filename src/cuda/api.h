// The CUDA driver, opened at run time so that one build serves machines with and without a GPU.
#pragma once

#include <string_view>

#include "cuda/prelude/driver.h"

namespace tilewright::cuda {

// Starts the driver on first use. Throws TargetError if there is no driver or no GPU.
const Api& api();

// 13000 for CUDA 13.0, or 0 if there is no driver. It does not start the driver.
int driver_version();

// Throws TargetError: "cannot `action` `subject`: CUDA_ERROR_...".
[[noreturn]] void raise(Result result, std::string_view action, std::string_view subject = {});
inline void check(Result result, std::string_view action, std::string_view subject = {}) {
  if (result != 0) raise(result, action, subject);
}

}  // namespace tilewright::cuda
