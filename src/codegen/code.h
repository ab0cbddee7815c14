// Pieces of C++ expressions, which know when they need parentheses.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ops.h"

namespace tilewright::codegen {

// From the loosest to the tightest.
// clang-format off
enum class Binding : uint8_t {
  Choice, Or, And, BitOr, BitXor, BitAnd, Equality, Comparison, Shift, Sum, Product, Prefix, Atom,
};
// clang-format on

struct Code {
  std::string text;
  Binding binding = Binding::Atom;  // of its outermost operator
};

inline const std::string& to_text(const Code& code) { return code.text; }

// `symbol` is one of C's binary operators, other than an assignment or a comma.
Code infix(const Code& a, std::string_view symbol, const Code& b);
Code prefix(std::string_view symbol, const Code& a);  // also a cast, such as "(float*)"
Code choice(const Code& condition, const Code& a, const Code& b);
Code subscript(const Code& array, const Code& index);
Code call(std::string_view function, const std::vector<Code>& arguments);

// C has no such type, so each printer has a way of its own to hold one.
inline bool is_narrow_float(DType type) { return is_float(type) && bits(type) < 32; }

// Exactly this bool, integer, or finite float. Types that C promotes give an int, and narrow floats a float.
Code literal(const ir::Scalar& value);

// A string literal of exactly these bytes.
std::string string_literal(std::string_view text);

}  // namespace tilewright::codegen
