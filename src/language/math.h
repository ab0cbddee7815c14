// Scalar functions by name, and calls of device functions.
#pragma once

#include "language/value.h"

namespace tilewright::language {

// An operation of the IR's table, or one that math.cpp makes of those, such as "sigmoid", "ceildiv" or "hypot".
Value call(std::string_view function, const Values& arguments);

// An IEEE operation ("add", "sub", "mul", "div", "fma", "rcp" or "sqrt") that is never fused with another. `rounding`
// is "rn", "rz", "ru" or "rd".
Value rounded(std::string_view operation, std::string_view rounding, const Values& arguments);

// Goes to one of the two neighbours in a narrow float type, the nearer with the greater chance. It saturates.
Value round_stochastically(const Value& value, Type type, const Value& random_bits);

Value infinity(Type type);
Value max_value(Type type);  // finite
Value min_value(Type type);

// Calls a CUDA function, or one from the kernel's prelude. Common ones are built in, and so work on every target.
// Without a `type` the result is absent.
Value call_extern(std::optional<Type> type, std::string_view function, const Values& arguments, bool pure = false);

// Philox4x32-10, with cuRAND's numbering. Each thread has its own generator.
void rng_init(const Value& seed, const Value& sequence = {}, const Value& offset = 0);
Value rng_bits();
Value rng_real(Type type, bool normal);  // uniform in (0, 1], or standard normal

}  // namespace tilewright::language
