// Several neighbouring elements as one thread's value.
//
// Up to 64 bits they are a packed Value. A wider vector is a local buffer of its lanes.
#pragma once

#include <variant>

#include "language/memory.h"

namespace tilewright::language {

using Vector = std::variant<Value, ir::Buffer>;

Vector make_vector(const Values& lanes, DType element);
// The elements of a short slice.
Vector load_vector(const Slice& slice);
std::optional<Value> load_packed(const Slice& slice);  // if it is a vector that fits in one value
// The `bits` that start at an element, as 32-bit words. They are zero unless `valid`.
Vector load_words(const Slice& start, int bits, const Value& valid = true);
void store_words(const Slice& start, int bits, const Vector& vector, const Value& valid = true);
Vector reinterpret(const Vector& vector, DType element, int lanes);

}  // namespace tilewright::language
