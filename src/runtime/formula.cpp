#include "runtime/formula.h"

#include <algorithm>

#include "ir/print.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::runtime {
namespace {

using ir::Op;

bool is_index_arithmetic(Op op) {
  constexpr std::array ops{Op::Add, Op::Sub,      Op::Mul,      Op::Neg,      Op::Min,
                           Op::Max, Op::FloorDiv, Op::FloorMod, Op::TruncDiv, Op::TruncMod};
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

bool is_plain(const ir::Expr& expr) {
  const auto is_index = [](const ir::Expr& each) { return each->type == DType::Int32 || each->type == DType::Int64; };
  if (expr.is(Op::Select) || expr.is(Op::And) || expr.is(Op::Or)) return is_index(expr) || expr->type == DType::Bool;
  if (!std::all_of(expr->operands.begin(), expr->operands.end(), is_index)) return false;
  if (expr.is(Op::Cast)) return expr->type == DType::Int64;
  return !expr.is(Op::FloorDiv) || ir::as_integer(expr[1]) > 0;
}

}  // namespace

Slots slots_of(const ir::Function& function) {
  Slots slots;
  int slot = 0;
  for (const ir::Parameter& parameter : function.parameters) {
    if (parameter.scalar.defined()) slots.emplace(parameter.scalar, slot);
    ++slot;
  }
  for (const ir::Var& size : function.sizes) slots.emplace(size, slot++);
  return slots;
}

Formula::Formula(ir::Expr expr, const Slots& slots, const Location& where) : expr_(std::move(expr)) {
  add(expr_, slots, where);
}

int Formula::add(const ir::Expr& expr, const Slots& slots, const Location& where) {
  if (expr.is(Op::InBounds)) return add(expr[0], slots, where);
  if (expr->buffer || expr.is(Op::Foreign) || (expr.is(Op::Variable) && !slots.contains(expr))) {
    fail(where, concat(to_text(expr_), " is needed before the kernel starts, when ", to_text(expr),
                       " is not known\nhelp: use only scalar parameters and the sizes of tensors here"));
  }
  Node node{.op = expr->op, .value = expr->value, .is_plain = is_plain(expr)};
  node.value.type = expr->type == DType::Int32 && is_index_arithmetic(expr->op) ? DType::Int64 : expr->type;
  if (expr.is(Op::Variable)) node.slot = slots.at(expr);
  for (const ir::Expr& operand : expr->operands) node.operands.at(node.arity++) = add(operand, slots, where);
  nodes_.push_back(node);
  return static_cast<int>(nodes_.size()) - 1;
}

ir::Scalar Formula::compute(const Node& node, Values values) const {
  const auto operand = [&](int position) { return compute(nodes_[node.operands[position]], values); };
  switch (node.op) {
    case Op::Constant: return node.value;
    case Op::Variable: return values[node.slot];
    case Op::Select: return operand(operand(0).integer != 0 ? 1 : 2);
    case Op::And:
    case Op::Or: {
      const ir::Scalar left = operand(0);
      return (left.integer != 0) == (node.op == Op::And) ? operand(1) : left;
    }
    default: break;
  }
  std::array<ir::Scalar, 3> operands;
  for (int position = 0; position < node.arity; ++position) operands[position] = operand(position);
  // An operation computes in its first operand's type.
  if (node.value.type == DType::Int64 && operands[0].type == DType::Int32) operands[0].type = DType::Int64;
  if (const auto result = ir::apply(node.op, node.value.type, std::span(operands).first(node.arity))) return *result;
  throw ArgumentValueError(concat("with these arguments, ", to_text(expr_), " divides by zero"));
}

int64_t Formula::operate(const Node& node, Values values) const {
  if (!node.is_plain) return compute(node, values).integer;
  const auto operand = [&](int position) { return integer(nodes_[node.operands[position]], values); };
  const auto wrapping = [&](int position) { return static_cast<uint64_t>(operand(position)); };
  switch (node.op) {
    case Op::Add: return static_cast<int64_t>(wrapping(0) + wrapping(1));
    case Op::Sub: return static_cast<int64_t>(wrapping(0) - wrapping(1));
    case Op::Mul: return static_cast<int64_t>(wrapping(0) * wrapping(1));
    case Op::FloorDiv: return floor_div(operand(0), operand(1));
    case Op::Min: return std::min(operand(0), operand(1));
    case Op::Max: return std::max(operand(0), operand(1));
    case Op::Cast: return operand(0);
    case Op::Eq: return operand(0) == operand(1);
    case Op::Ne: return operand(0) != operand(1);
    case Op::Lt: return operand(0) < operand(1);
    case Op::Le: return operand(0) <= operand(1);
    case Op::And: return operand(0) != 0 && operand(1) != 0;
    case Op::Or: return operand(0) != 0 || operand(1) != 0;
    case Op::Select: return operand(operand(0) != 0 ? 1 : 2);
    default: return compute(node, values).integer;
  }
}

std::vector<int> Formula::slots() const {
  std::vector<int> read;
  for (const Node& node : nodes_) {
    if (node.op == Op::Variable && std::find(read.begin(), read.end(), node.slot) == read.end()) {
      read.push_back(node.slot);
    }
  }
  return read;
}

std::vector<Formula> formulas(std::span<const ir::Expr> exprs, const Slots& slots, const Location& where) {
  std::vector<Formula> result;
  result.reserve(exprs.size());
  for (const ir::Expr& expr : exprs) result.emplace_back(expr, slots, where);
  return result;
}

std::vector<int64_t> compute_all(std::span<const Formula> formulas, Formula::Values values) {
  std::vector<int64_t> result;
  result.reserve(formulas.size());
  for (const Formula& formula : formulas) result.push_back(formula(values));
  return result;
}

Geometry::Geometry(const ir::Buffer& buffer, const Slots& slots)
    : shape(formulas(buffer->shape, slots, buffer->storage->declared)),
      strides(formulas(buffer->strides, slots, buffer->storage->declared)) {}

std::vector<Geometry> geometries_of(const ir::Function& function, const Slots& slots) {
  std::vector<Geometry> result;
  result.reserve(function.parameters.size() + function.scratch.size());
  for (const ir::Parameter& parameter : function.parameters)
    result.push_back(parameter.tensor ? Geometry(parameter.tensor, slots) : Geometry());
  for (const ir::Buffer& buffer : function.scratch) result.emplace_back(buffer, slots);
  return result;
}

}  // namespace tilewright::runtime
