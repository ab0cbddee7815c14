#include <algorithm>
#include <cctype>

#include "language/builder.h"
#include "language/cuda_library.h"
#include "language/math.h"

namespace tilewright::language {
namespace {

using ir::Op;

// The name is written into device code.
void check_name(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("_:<>, ").find(c) != std::string_view::npos;
  };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    refuse("'", name, "' is not the name of a function\nhelp: put code in T.import_source, and call it by name");
  }
}

}  // namespace

Value call_extern(std::optional<Type> type, std::string_view function, const Values& arguments, bool pure) {
  Builder& b = builder();
  const bool in_prelude =
      !function.starts_with("__") && b.kernel().prelude.find(concat(" ", function, "(")) != std::string::npos;
  if (const auto result = in_prelude ? std::nullopt : call_cuda_library(function, arguments)) {
    return type && result->defined() ? convert(*result, *type) : Value();
  }
  b.kernel();
  check_name(function);
  ir::Exprs exprs;
  for (const Value& argument : arguments) {
    exprs.push_back(argument.expr);
    pure = pure && !argument.expr.is(Op::Address);
  }
  if (pure && type) return {ir::foreign(std::string(function), type->stored(), std::move(exprs)), *type};
  const ir::Var result = type ? b.provisional(ir::variable("result", type->stored())) : ir::Var();
  b.emit(ir::Call{std::string(function), std::move(exprs), result});
  return type ? Value(result, *type) : Value();
}

}  // namespace tilewright::language
