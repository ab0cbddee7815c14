#include "runtime/plan.h"

#include <algorithm>
#include <limits>

#include "analysis/effects.h"
#include "ir/traverse.h"
#include "support/text.h"
#include "tilewright/tensor_view.h"

namespace tilewright::runtime {
namespace {

using ir::Op;

bool is_linear_in(const ir::Expr& expr, const ir::Var& size) {
  if (expr.is(Op::Variable) || !ir::uses(expr, size)) return true;
  const auto linear = [&](const ir::Expr& operand) { return is_linear_in(operand, size); };
  switch (expr->op) {
    case Op::Add:
    case Op::Sub: return linear(expr[0]) && linear(expr[1]);
    case Op::Mul: return ir::uses(expr[0], size) != ir::uses(expr[1], size) && linear(expr[0]) && linear(expr[1]);
    case Op::Neg:
    case Op::Cast: return is_integer(expr->type) && linear(expr[0]);
    default: return false;
  }
}

bool all_constant(const ir::Exprs& exprs) {
  return std::all_of(exprs.begin(), exprs.end(), [](const ir::Expr& expr) { return expr.is(Op::Constant); });
}

TensorRule rule_for(const ir::Buffer& tensor, const analysis::Effects& effects, const Slots& slots,
                    const Location& where) {
  if (tensor->rank() > Dimensions::capacity) {
    fail(where, concat(tensor->name, " has ", tensor->rank(), " axes; a tensor may have ", Dimensions::capacity));
  }
  return {.shape = formulas(tensor->shape, slots, where),
          .strides = formulas(tensor->strides, slots, where),
          .row_major = ir::same(tensor->strides, ir::row_major_strides(tensor->shape)),
          .dynamic = !all_constant(tensor->shape) || !all_constant(tensor->strides),
          .touched = effects.touches(tensor->storage),
          .written = effects.writes.contains(tensor->storage)};
}

std::vector<Equation> find_equations(const Plan& plan) {
  const int first_size = static_cast<int>(plan.function->parameters.size());
  std::vector<Equation> equations;
  const auto add = [&](int parameter, int axis, bool of_stride) {
    Equation equation{.parameter = parameter, .axis = axis, .of_stride = of_stride};
    std::vector<int> sizes = plan.formula(equation).slots();
    std::erase_if(sizes, [&](int slot) { return slot < first_size; });
    for (const int slot : sizes) {
      if (!is_linear_in(plan.formula(equation).expr(), plan.variable(slot))) continue;
      equation.slot = slot;
      equation.needs = sizes;
      std::erase(equation.needs, slot);
      equations.push_back(equation);
    }
  };
  for (const int parameter : plan.inputs) {
    const TensorRule& rule = plan.tensors[parameter];
    for (int axis = 0; axis < rule.shape.size(); ++axis) {
      add(parameter, axis, false);
      if (!rule.row_major) add(parameter, axis, true);
    }
  }
  const auto rank = [&](const Equation& one) { return std::pair(one.of_stride, plan.formula(one).expr()->size); };
  std::stable_sort(equations.begin(), equations.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  return equations;
}

void require_solvable(const Plan& plan) {
  const ir::Function& function = *plan.function;
  std::vector<bool> found(function.parameters.size() + function.sizes.size());
  const auto is_found = [&](int slot) -> bool { return found[slot]; };
  for (size_t round = 0; round < function.sizes.size(); ++round) {
    for (const Equation& equation : plan.equations) {
      if (std::all_of(equation.needs.begin(), equation.needs.end(), is_found)) found[equation.slot] = true;
    }
  }
  for (int slot = static_cast<int>(function.parameters.size()); slot < found.size(); ++slot) {
    if (found[slot]) continue;
    const std::string& name = plan.variable(slot)->name;
    fail(function.where, concat("no input of ", function.name, " gives the size ", name, "\nhelp: use ", name,
                                " as an extent or a stride of an input, or pass it as a scalar parameter"));
  }
}

// A kernel may compute its grid's extents again, so no int32 in them may have lost bits. A launch in a branch has a
// Select.
ir::Expr loses_nothing(const ir::Expr& expr) {
  if (expr.is(Op::Select)) return ir::select(expr[0], loses_nothing(expr[1]), loses_nothing(expr[2]));
  ir::Expr holds = ir::boolean(true);
  for (const ir::Expr& operand : expr->operands) holds = holds && loses_nothing(operand);
  const bool is_narrowed = expr.is(Op::Cast) && expr[0]->type == DType::Int64;
  if (expr->type != DType::Int32 || !(is_narrowed || expr.is(Op::Mul))) return holds;
  const ir::Expr& wide = is_narrowed ? expr[0] : expr;
  return holds && std::numeric_limits<int32_t>::min() <= wide && wide <= std::numeric_limits<int32_t>::max();
}

std::vector<ir::Precondition> preconditions_of(const ir::Function& function) {
  std::vector<ir::Precondition> all = function.preconditions;
  for (const ir::Kernel& kernel : function.kernels) {
    for (const ir::Expr& extent : kernel.grid) {
      const ir::Expr fits = loses_nothing(extent) && (extent.is(Op::Add) ? extent <= INT32_MAX : ir::boolean(true));
      if (!ir::is_constant(fits, 1))
        all.push_back({fits, "a grid extent, and each int32 product in it, must be below 2^31", kernel.where});
    }
  }
  return all;
}

}  // namespace

Plan::Plan(std::shared_ptr<const ir::Function> planned) : function(std::move(planned)) {
  const Slots slots = slots_of(*function);
  const Location& where = function->where;

  ir::Block bodies;
  for (const ir::Kernel& kernel : function->kernels) ir::append(bodies, kernel.body);
  const analysis::Effects effects = analysis::effects_of(bodies);

  for (int index = 0; index < function->parameters.size(); ++index) {
    const ir::Parameter& parameter = function->parameters[index];
    tensors.push_back(parameter.tensor ? rule_for(parameter.tensor, effects, slots, where) : TensorRule());
    const auto returns = std::count(function->outputs.begin(), function->outputs.end(), index);
    if (returns == 0) inputs.push_back(index);
    if (returns > 0 && !parameter.tensor)
      fail(where, concat(parameter.name, " is a scalar, so it cannot be an output"));
  }
  equations = find_equations(*this);
  require_solvable(*this);

  for (const ir::Precondition& precondition : preconditions_of(*function)) {
    requirements.push_back({precondition, Formula(precondition.condition, slots, precondition.where)});
  }
  alignment = formulas(ir::alignment_conditions(*function), slots, where);
  for (const ir::Buffer& buffer : function->scratch) {
    if (!all_constant(buffer->shape))
      scratch.push_back({buffer, formulas(buffer->shape, slots, buffer->storage->declared)});
  }
}

const ir::Var& Plan::variable(int slot) const {
  const size_t first_size = function->parameters.size();
  return slot < first_size ? function->parameters[slot].scalar : function->sizes[slot - first_size];
}

}  // namespace tilewright::runtime
