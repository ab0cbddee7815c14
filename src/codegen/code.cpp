#include "codegen/code.h"

#include <charconv>
#include <limits>
#include <utility>

#include "support/diagnostics.h"
#include "support/text.h"

namespace tilewright::codegen {
namespace {

Binding binding_of(std::string_view symbol) {
  using enum Binding;
  constexpr std::pair<std::string_view, Binding> operators[] = {
      {"+", Sum},        {"*", Product},     {"-", Sum},        {"/", Product},     {"%", Product},   {"<<", Shift},
      {">>", Shift},     {"&", BitAnd},      {"^", BitXor},     {"|", BitOr},       {"&&", And},      {"||", Or},
      {"<", Comparison}, {"<=", Comparison}, {">", Comparison}, {">=", Comparison}, {"==", Equality}, {"!=", Equality}};
  for (const auto& [text, binding] : operators) {
    if (text == symbol) return binding;
  }
  internal_error(concat("C has no operator '", symbol, "'"));
}

// Few people know how C ranks bit operators, shifts and comparisons, so those mixtures get parentheses as well.
Binding loosest_clear_operand(Binding outer) {
  using enum Binding;
  switch (outer) {
    case Or:
    case And: return Equality;
    case Equality:
    case Comparison: return Shift;
    case Sum: return Product;
    default: return Prefix;
  }
}

std::string at_least(Binding binding, const Code& code) {
  return code.binding >= binding ? code.text : concat('(', code.text, ')');
}

Code number(std::string text) {
  const Binding binding = text.front() == '-' ? Binding::Prefix : Binding::Atom;
  return {std::move(text), binding};
}

template <class Float>
std::string shortest_digits(Float value) {
  char digits[32];
  std::string text(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

// C reads -2147483648 as the negation of a wider number.
template <class Integer>
Code signed_literal(int64_t value, std::string_view suffix) {
  if (value != std::numeric_limits<Integer>::min()) return number(concat(value, suffix));
  return {concat(value + 1, suffix, " - 1"), Binding::Sum};
}

}  // namespace

Code infix(const Code& a, std::string_view symbol, const Code& b) {
  const Binding binding = binding_of(symbol);
  const Binding clear = loosest_clear_operand(binding);
  const bool chains = a.binding == binding && binding != Binding::Equality && binding != Binding::Comparison;
  return {concat(chains ? a.text : at_least(clear, a), ' ', symbol, ' ', at_least(clear, b)), binding};
}

Code prefix(std::string_view symbol, const Code& a) {
  const bool would_merge = symbol == "-" && a.text.front() == '-';
  return {concat(symbol, at_least(would_merge ? Binding::Atom : Binding::Prefix, a)), Binding::Prefix};
}

Code choice(const Code& condition, const Code& a, const Code& b) {
  return {concat(at_least(Binding::Or, condition), " ? ", at_least(Binding::Or, a), " : ", b), Binding::Choice};
}

Code subscript(const Code& array, const Code& index) {
  return {concat(at_least(Binding::Atom, array), '[', index, ']')};
}

Code call(std::string_view function, const std::vector<Code>& arguments) {
  return {concat(function, '(', join(arguments), ')')};
}

Code literal(const ir::Scalar& value) {
  switch (value.type) {
    case DType::Bool: return {value.integer != 0 ? "true" : "false"};
    case DType::Int64: return signed_literal<int64_t>(value.integer, "ll");
    case DType::UInt32: return number(concat(value.integer, 'u'));
    case DType::UInt64: return number(concat(static_cast<uint64_t>(value.integer), "ull"));
    case DType::Float64: return number(shortest_digits(value.real));
    default:
      if (is_float(value.type)) return number(shortest_digits(static_cast<float>(value.real)) + 'f');
      return signed_literal<int32_t>(value.integer, "");
  }
}

std::string string_literal(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '\n') {
      result += "\\n";
    } else if (letter == '"' || letter == '\\' || (letter == '?' && result.back() == '?')) {  // "??" starts a trigraph
      result += {'\\', letter};
    } else if (byte < ' ' || byte > '~') {
      result += concat('\\', byte / 64, byte / 8 % 8, byte % 8);  // unlike \x, octal escapes end after three digits
    } else {
      result += letter;
    }
  }
  return result + '"';
}

}  // namespace tilewright::codegen
