// Printing, assertions and assumptions.
#pragma once

#include "language/memory.h"

namespace tilewright::language {

// An empty `message` stands for a description of what is printed.
void print_message(std::string_view message);
void print_value(const Value& value, std::string_view message = {});
// Shared tiles and fragments are printed by `thread`, and other memory by every thread.
void print_slice(const Slice& slice, std::string_view message = {}, int thread = 0);

// Outside a kernel it is checked at each call.
void device_assert(const Value& condition, std::string message, bool with_stack = true);
void assume(const Value& condition);

}  // namespace tilewright::language
