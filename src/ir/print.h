// The IR as text, for messages, dumps and tests. Expressions read as they would in Python.
#pragma once

#include "ir/function.h"

namespace tilewright::ir {

std::string to_text(const Expr& expr);
std::string to_text(const Element& element);
std::string to_text(const Region& region);
std::string to_text(const Block& block);
std::string to_text(const Function& function);

}  // namespace tilewright::ir
