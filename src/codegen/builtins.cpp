#include "codegen/builtins.h"

#include <cmath>

#include "support/text.h"

namespace tilewright::codegen {

Code any_literal(const ir::Scalar& value) {
  if (!is_float(value.type) || std::isfinite(value.real)) return literal(value);
  const char* suffix = value.type == DType::Float64 ? "" : "f";
  if (std::isnan(value.real)) return {concat("__builtin_nan", suffix, "(\"\")")};
  const Code infinity{concat("__builtin_inf", suffix, "()")};
  return value.real > 0 ? infinity : prefix("-", infinity);
}

std::vector<Code> printf_arguments(const ir::Print& print, FunctionRef<Code(const ir::Expr&)> spell) {
  std::string format;
  std::vector<Code> arguments(1);
  for (size_t piece = 0; piece < print.text.size(); ++piece) {
    for (const char letter : print.text[piece]) format += letter == '%' ? "%%" : concat(letter);
    if (piece == print.values.size()) break;
    const DType type = print.values[piece]->type;
    const Code value = spell(print.values[piece]);
    format += type == DType::Bool ? "%s" : is_float(type) ? "%f" : is_signed(type) ? "%lld" : "%llu";
    arguments.push_back(type == DType::Bool ? choice(value, {"\"true\""}, {"\"false\""}) : value);
  }
  arguments[0] = {string_literal(format + '\n')};
  return arguments;
}

}  // namespace tilewright::codegen
