#include "ir/print.h"

#include <charconv>

#include "support/text.h"

namespace tilewright::ir {
namespace {

// Python's levels, from the loosest to the tightest.
enum class Level : uint8_t { Choice, Or, And, Not, Comparison, BitOr, BitXor, BitAnd, Shift, Sum, Product, Sign, Atom };

struct Operator {
  std::string_view symbol;
  Level level;
};

Operator operator_of(Op op) {
  switch (op) {
    case Op::Select: return {"if", Level::Choice};
    case Op::Or: return {"or", Level::Or};
    case Op::And: return {"and", Level::And};
    case Op::Not: return {"not ", Level::Not};
    case Op::Eq: return {"==", Level::Comparison};
    case Op::Ne: return {"!=", Level::Comparison};
    case Op::Lt: return {"<", Level::Comparison};
    case Op::Le: return {"<=", Level::Comparison};
    case Op::BitOr: return {"|", Level::BitOr};
    case Op::BitXor: return {"^", Level::BitXor};
    case Op::BitAnd: return {"&", Level::BitAnd};
    case Op::Shl: return {"<<", Level::Shift};
    case Op::Shr: return {">>", Level::Shift};
    case Op::Add: return {"+", Level::Sum};
    case Op::Sub: return {"-", Level::Sum};
    case Op::Mul: return {"*", Level::Product};
    case Op::Div: return {"/", Level::Product};
    case Op::FloorDiv: return {"//", Level::Product};
    case Op::FloorMod: return {"%", Level::Product};
    case Op::Neg: return {"-", Level::Sign};
    case Op::BitNot: return {"~", Level::Sign};
    default: return {"", Level::Atom};
  }
}

Level tighter(Level level) { return static_cast<Level>(static_cast<int>(level) + 1); }

std::string constant_text(const Scalar& value) {
  if (value.type == DType::Bool) return value.integer != 0 ? "True" : "False";
  if (value.type == DType::UInt64) return concat(static_cast<uint64_t>(value.integer));
  if (!is_float(value.type)) return concat(value.integer);
  char digits[32];
  char* const end = digits + sizeof digits;
  const std::string text(digits, value.type == DType::Float64
                                     ? std::to_chars(digits, end, value.real).ptr
                                     : std::to_chars(digits, end, static_cast<float>(value.real)).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

class ExprWriter {
 public:
  void write(const Expr& expr, Level context = Level::Choice) {
    if (!expr.defined()) return put("None");
    if (nodes_left_-- <= 0) return put("...");
    const auto [symbol, level] = operator_of(expr->op);
    if (level < context) put("(");
    if (level == Level::Atom) {
      write_atom(expr);
    } else if (expr.is(Op::Select)) {
      write(expr[1], Level::Or);
      put(" if ");
      write(expr[0], Level::Or);
      put(" else ");
      write(expr[2]);
    } else if (expr->operands.size() == 1) {
      put(symbol);
      write(expr[0], level);
    } else {
      write(expr[0], level == Level::Comparison ? tighter(level) : level);
      put(concat(' ', symbol, ' '));
      write(expr[1], tighter(level));
    }
    if (level < context) put(")");
  }

  void write_list(std::string_view start, const Exprs& exprs, std::string_view end) {
    put(start);
    for (const Expr& expr : exprs) {
      if (&expr != exprs.data()) put(", ");
      write(expr);
    }
    put(end);
  }

  std::string text;

 private:
  void put(std::string_view part) { text += part; }

  void write_atom(const Expr& expr) {
    switch (expr->op) {
      case Op::Constant: return put(constant_text(expr->value));
      case Op::Variable: return put(expr->name);
      case Op::Load: return write_list(expr->buffer->name + '[', expr->operands, "]");
      case Op::Address: return write_list(concat("address_of(", expr->buffer->name, '['), expr->operands, "])");
      case Op::Foreign: return write_list(expr->name + '(', expr->operands, ")");
      case Op::Cast: return write_list(concat(expr->type, '('), expr->operands, ")");
      case Op::Bitcast: return write_list("reinterpret(", expr->operands, concat(", ", expr->type, ')'));
      default: return write_list(concat(info(expr->op).name, '('), expr->operands, ")");
    }
  }

  // Nodes are shared, so written out in full an expression can be exponentially longer than it is in memory.
  int nodes_left_ = 1000;
};

}  // namespace

std::string to_text(const Expr& expr) {
  ExprWriter writer;
  writer.write(expr);
  return writer.text;
}

std::string to_text(const Element& element) {
  ExprWriter writer;
  writer.write_list(element.buffer->name + '[', element.indices, "]");
  return writer.text;
}

std::string to_text(const Region& region) {
  std::vector<std::string> ranges;
  for (size_t axis = 0; axis < region.extents.size() && axis < region.corner.indices.size(); ++axis) {
    const Expr& start = region.corner.indices[axis];
    const int64_t extent = region.extents[axis];
    ranges.push_back(extent == 1 ? to_text(start) : concat(start, ':', start + Expr(extent)));
  }
  return concat(region.buffer()->name, '[', join(ranges), ']');
}

}  // namespace tilewright::ir
