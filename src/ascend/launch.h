// Launches a program on an NPU, through ACL. It has run only against a stand-in for that library.
#pragma once

#include <memory>

#include "ascend/formulas.h"
#include "runtime/backend.h"

namespace tilewright::ascend {

// Builds the source with `bisheng`. The caller's framework must have set ACL up, and `program` and `formulas` must
// outlive the result.
std::unique_ptr<runtime::Executable> build_for_npu(const Program& program, const Formulas& formulas,
                                                   const std::string& source);

}  // namespace tilewright::ascend
