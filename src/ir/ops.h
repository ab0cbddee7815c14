#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "tilewright/dtype.h"

namespace tilewright::ir {

// What an expression computes. Every result is rounded or wrapped to its own type, and narrow floats compute as
// float32 does. Back ends may fuse a float Mul into the Add or Sub that takes it.
// clang-format off
enum class Op : uint8_t {
  Constant, Variable,
  Load,      // buffer[operands...]
  Address,   // of buffer[operands...], as an argument to foreign code
  Foreign,   // a pure call of the target's function `name`
  Cast,      // floats go to integers by truncation, saturating at 32 or 64 bits and then wrapping; a NaN gives zero
  Bitcast,
  Select,    // (condition, a, b); evaluates only the arm taken
  InBounds,  // (index, extent); the index, which `sim` reports unless it lies in [0, extent)
  Add, Sub, Mul, Neg, Abs,
  Min, Max,  // a NaN loses
  FloorDiv, FloorMod, TruncDiv, TruncMod,
  BitAnd, BitOr, BitXor, BitNot, Shl, Shr, Popcount, Clz,
  Eq, Ne, Lt, Le,
  And, Or,   // evaluate the right side only if they need it
  Not,
  Div, Fma, MulUnfused, Fmod, Pow, Copysign, Atan2,
  Exp, Exp2, Exp10, Expm1, Log, Log2, Log10, Log1p, Sqrt, Rsqrt,
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Erf,
  Floor, Ceil, Trunc,
  Round,     // ties to even
  IsNan, IsInf,
};
// clang-format on

enum class Domain : uint8_t { Special, Numbers, Integers, Floats, Bools };

struct OpInfo {
  Op op;
  std::string_view name;
  int arity;
  Domain domain;           // of the operands, which all have one type; Integers takes bools too
  std::string_view infix;  // C's operator, where it has the same meaning
  bool gives_bool;         // otherwise the result has the operands' type
};

const OpInfo& info(Op op);
std::optional<Op> op_named(std::string_view name);

// A value known to the compiler or the host. Integers and bools use `integer`, floats use `real`.
struct Scalar {
  DType type = DType::Int32;
  int64_t integer = 0;
  double real = 0;

  static Scalar from_bits(uint64_t bits, DType type);
  uint64_t to_bits() const;
};

// The reference meaning of an operation with a result of `type`. Nothing for an integer division by zero.
std::optional<Scalar> apply(Op op, DType type, std::span<const Scalar> operands);

}  // namespace tilewright::ir
