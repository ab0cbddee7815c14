#include "analysis/stand_ins.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::analysis {
namespace {

bool skip_past(std::string_view& text, std::string_view end) {
  const size_t found = text.find(end);
  text.remove_prefix(found == std::string_view::npos ? text.size() : found + end.size());
  return found != std::string_view::npos;
}

// One instruction, which prefetches and has no outputs.
bool skip_prefetch(std::string_view& text) {
  if (!take_prefix(text, "asm(\"") && !take_prefix(text, "asmvolatile(\"")) return false;
  if (!take_prefix(text, "prefetch") && !take_prefix(text, "cp.async.bulk.prefetch")) return false;
  return skip_past(text, ";") && take_prefix(text, "\"::") && skip_past(text, ";");
}

// What the function gives, if it only prefetches. `source` has no white space.
std::optional<int> result_of_hint(std::string_view source, std::string_view name) {
  const std::string head = concat(name, '(');
  if (!skip_past(source, head) || source.find(head) != std::string_view::npos) return {};
  if (!skip_past(source, ")") || !take_prefix(source, "{")) return {};
  do {
    if (!skip_prefetch(source)) return {};
  } while (source.starts_with("asm"));
  int result = 0;
  if (!take_prefix(source, "return")) return source.starts_with('}') ? std::optional(result) : std::nullopt;
  source.remove_prefix(std::from_chars(source.data(), source.data() + source.size(), result).ptr - source.data());
  return source.starts_with(";}") ? std::optional(result) : std::nullopt;
}

}  // namespace

std::optional<ir::Op> approximated_by(std::string_view function) {
  using enum ir::Op;
  if (function == "__fdividef") return Div;
  if (!take_prefix(function, "__") || !function.ends_with('f')) return {};
  for (const ir::Op op : {Exp, Exp10, Log, Log2, Log10, Sin, Cos, Tan, Pow}) {
    if (function.substr(0, function.size() - 1) == ir::info(op).name) return op;
  }
  return {};
}

bool is_opaque(const ir::Expr& expr) { return expr.is(ir::Op::Foreign) && !approximated_by(expr->name); }

ir::Function with_stand_ins(ir::Function function) {
  for (ir::Kernel& kernel : function.kernels) {
    kernel.body = ir::rewrite_exprs(kernel.body, [](const ir::Expr& expr) {
      const std::optional<ir::Op> exact = expr.is(ir::Op::Foreign) ? approximated_by(expr->name) : std::nullopt;
      return exact ? ir::make(*exact, expr->operands) : expr;
    });
    std::string source = kernel.prelude;
    std::erase_if(source, [](unsigned char letter) { return std::isspace(letter); });
    if (source.empty()) continue;
    kernel.body = ir::rewrite(kernel.body, [&](const ir::Stmt& statement) -> ir::Block {
      const auto* call = statement->as<ir::Call>();
      const std::optional<int> result = call ? result_of_hint(source, call->name) : std::nullopt;
      if (!result) return {statement};
      if (!call->result.defined()) return {};
      return {ir::stmt(ir::Let{call->result, ir::cast(*result, call->result->type)}, statement->where)};
    });
  }
  return function;
}

}  // namespace tilewright::analysis
