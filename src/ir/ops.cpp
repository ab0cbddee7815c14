#include "ir/ops.h"

#include <algorithm>
#include <iterator>

namespace tilewright::ir {
namespace {

using enum Domain;

constexpr OpInfo table[] = {
    {Op::Constant, "constant", 0, Special, "", false},
    {Op::Variable, "variable", 0, Special, "", false},
    {Op::Load, "load", 0, Special, "", false},
    {Op::Address, "address", 0, Special, "", false},
    {Op::Foreign, "foreign", 0, Special, "", false},
    {Op::Cast, "cast", 1, Special, "", false},
    {Op::Bitcast, "bitcast", 1, Special, "", false},
    {Op::Select, "select", 3, Special, "", false},
    {Op::InBounds, "in_bounds", 2, Integers, "", false},
    {Op::Add, "add", 2, Numbers, "+", false},
    {Op::Sub, "sub", 2, Numbers, "-", false},
    {Op::Mul, "mul", 2, Numbers, "*", false},
    {Op::Neg, "neg", 1, Numbers, "-", false},
    {Op::Abs, "abs", 1, Numbers, "", false},
    {Op::Min, "min", 2, Numbers, "", false},
    {Op::Max, "max", 2, Numbers, "", false},
    {Op::FloorDiv, "floordiv", 2, Integers, "", false},
    {Op::FloorMod, "floormod", 2, Integers, "", false},
    {Op::TruncDiv, "truncdiv", 2, Integers, "/", false},
    {Op::TruncMod, "truncmod", 2, Integers, "%", false},
    {Op::BitAnd, "bitwise_and", 2, Integers, "&", false},
    {Op::BitOr, "bitwise_or", 2, Integers, "|", false},
    {Op::BitXor, "bitwise_xor", 2, Integers, "^", false},
    {Op::BitNot, "bitwise_not", 1, Integers, "~", false},
    {Op::Shl, "shift_left", 2, Integers, "<<", false},
    {Op::Shr, "shift_right", 2, Integers, ">>", false},
    {Op::Popcount, "popcount", 1, Integers, "", false},
    {Op::Clz, "clz", 1, Integers, "", false},
    {Op::Eq, "eq", 2, Numbers, "==", true},
    {Op::Ne, "ne", 2, Numbers, "!=", true},
    {Op::Lt, "lt", 2, Numbers, "<", true},
    {Op::Le, "le", 2, Numbers, "<=", true},
    {Op::And, "and", 2, Bools, "&&", true},
    {Op::Or, "or", 2, Bools, "||", true},
    {Op::Not, "not", 1, Bools, "!", true},
    {Op::Div, "div", 2, Floats, "/", false},
    {Op::Fma, "fma", 3, Floats, "", false},
    {Op::MulUnfused, "fmul", 2, Floats, "", false},
    {Op::Fmod, "fmod", 2, Floats, "", false},
    {Op::Pow, "pow", 2, Floats, "", false},
    {Op::Copysign, "copysign", 2, Floats, "", false},
    {Op::Atan2, "atan2", 2, Floats, "", false},
    {Op::Exp, "exp", 1, Floats, "", false},
    {Op::Exp2, "exp2", 1, Floats, "", false},
    {Op::Exp10, "exp10", 1, Floats, "", false},
    {Op::Expm1, "expm1", 1, Floats, "", false},
    {Op::Log, "log", 1, Floats, "", false},
    {Op::Log2, "log2", 1, Floats, "", false},
    {Op::Log10, "log10", 1, Floats, "", false},
    {Op::Log1p, "log1p", 1, Floats, "", false},
    {Op::Sqrt, "sqrt", 1, Floats, "", false},
    {Op::Rsqrt, "rsqrt", 1, Floats, "", false},
    {Op::Sin, "sin", 1, Floats, "", false},
    {Op::Cos, "cos", 1, Floats, "", false},
    {Op::Tan, "tan", 1, Floats, "", false},
    {Op::Asin, "asin", 1, Floats, "", false},
    {Op::Acos, "acos", 1, Floats, "", false},
    {Op::Atan, "atan", 1, Floats, "", false},
    {Op::Sinh, "sinh", 1, Floats, "", false},
    {Op::Cosh, "cosh", 1, Floats, "", false},
    {Op::Tanh, "tanh", 1, Floats, "", false},
    {Op::Erf, "erf", 1, Floats, "", false},
    {Op::Floor, "floor", 1, Floats, "", false},
    {Op::Ceil, "ceil", 1, Floats, "", false},
    {Op::Trunc, "trunc", 1, Floats, "", false},
    {Op::Round, "round", 1, Floats, "", false},
    {Op::IsNan, "isnan", 1, Floats, "", true},
    {Op::IsInf, "isinf", 1, Floats, "", true},
};
static_assert(std::all_of(std::begin(table), std::end(table),
                          [](const OpInfo& row) { return &row == &table[static_cast<int>(row.op)]; }));

}  // namespace

const OpInfo& info(Op op) { return table[static_cast<int>(op)]; }

std::optional<Op> op_named(std::string_view name) {
  for (const OpInfo& row : table) {
    if (row.name == name) return row.op;
  }
  return std::nullopt;
}

}  // namespace tilewright::ir
