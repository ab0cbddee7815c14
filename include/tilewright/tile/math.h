// Functions of scalars.
#pragma once

#include "tilewright/tile/value.h"

namespace tilewright::tile {

Expression cast(const Operand& value, DType type);
Expression reinterpret(const Operand& value, DType type);
// Reads only the memory of the arm that is taken.
Expression if_then_else(const Operand& condition, const Operand& a, const Operand& b);

Expression infinity(DType type, Here here = Here::current());
Expression max_value(DType type, Here here = Here::current());  // finite
Expression min_value(DType type, Here here = Here::current());

// Any scalar function of the language, by its name: math("atan2", {y, x}).
Expression math(std::string_view function, const Operands& operands);

inline Expression abs(const Operand& x) { return math("abs", {x}); }
inline Expression min(const Operand& a, const Operand& b) { return math("min", {a, b}); }
inline Expression max(const Operand& a, const Operand& b) { return math("max", {a, b}); }
inline Expression clamp(const Operand& x, const Operand& low, const Operand& high) {
  return math("clamp", {x, low, high});
}
inline Expression ceildiv(const Operand& a, const Operand& b) { return math("ceildiv", {a, b}); }
inline Expression fma(const Operand& a, const Operand& b, const Operand& c) { return math("fma", {a, b, c}); }
inline Expression pow(const Operand& base, const Operand& exponent) { return math("pow", {base, exponent}); }
inline Expression exp(const Operand& x) { return math("exp", {x}); }
inline Expression exp2(const Operand& x) { return math("exp2", {x}); }
inline Expression log(const Operand& x) { return math("log", {x}); }
inline Expression log2(const Operand& x) { return math("log2", {x}); }
inline Expression sqrt(const Operand& x) { return math("sqrt", {x}); }
inline Expression rsqrt(const Operand& x) { return math("rsqrt", {x}); }
inline Expression sin(const Operand& x) { return math("sin", {x}); }
inline Expression cos(const Operand& x) { return math("cos", {x}); }
inline Expression tanh(const Operand& x) { return math("tanh", {x}); }
inline Expression erf(const Operand& x) { return math("erf", {x}); }
inline Expression sigmoid(const Operand& x) { return math("sigmoid", {x}); }
inline Expression floor(const Operand& x) { return math("floor", {x}); }
inline Expression ceil(const Operand& x) { return math("ceil", {x}); }
inline Expression round(const Operand& x) { return math("round", {x}); }  // ties to even
inline Expression isnan(const Operand& x) { return math("isnan", {x}); }
inline Expression isinf(const Operand& x) { return math("isinf", {x}); }

}  // namespace tilewright::tile
