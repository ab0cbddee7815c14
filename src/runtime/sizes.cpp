#include "runtime/sizes.h"

#include <algorithm>

#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::runtime {
namespace {

// A stride that is never stepped along may be anything, so it gives a size only when nothing else does.
bool is_reliable(const Equation& equation, const TensorView& view) {
  return !equation.of_stride || (view.shape[equation.axis] > 1 && !view.empty());
}

bool solve(const Plan& plan, const Equation& equation, bool reliable_only, Call& call) {
  const TensorView* view = call.views[equation.parameter];
  if (call.origins[equation.slot] || !view || (reliable_only && !is_reliable(equation, *view))) return false;
  if (!std::all_of(equation.needs.begin(), equation.needs.end(), [&](int slot) { return call.origins[slot]; })) {
    return false;
  }

  // Two points fix a line. The size is still zero here.
  const Formula& formula = plan.formula(equation);
  ir::Scalar& size = call.frame.scalars[equation.slot];
  const int64_t offset = formula(call.frame.scalars);
  size.integer = 1;
  const int64_t slope = formula(call.frame.scalars) - offset;
  size.integer = 0;
  if (slope == 0) return false;

  const int64_t actual = (equation.of_stride ? view->strides : view->shape)[equation.axis];
  size.integer = std::max<int64_t>(0, slope == 1 ? actual - offset : (actual - offset) / slope);
  if (wrap_integer(size.integer, size.type) != size.integer) {
    const std::string& name = plan.variable(equation.slot)->name;
    throw ArgumentValueError(concat(plan.function->name, ": ", plan.function->parameters[equation.parameter].name,
                                    " makes ", name, " = ", size.integer, ", which does not fit ", size.type,
                                    "; declare it as T.dynamic(\"", name, "\", \"int64\")"));
  }
  call.origins[equation.slot] = &equation;
  return true;
}

}  // namespace

void solve_sizes(const Plan& plan, Call& call) {
  const ir::Function& function = *plan.function;
  size_t slot = function.parameters.size();
  for (const ir::Var& size : function.sizes) call.frame.scalars[slot++] = {.type = size->type};
  call.origins.assign(slot, nullptr);

  size_t unsolved = function.sizes.size();
  for (const bool reliable_only : {true, false}) {
    for (size_t before = 0; unsolved != 0 && unsolved != before;) {
      before = unsolved;
      for (const Equation& equation : plan.equations) unsolved -= solve(plan, equation, reliable_only, call) ? 1 : 0;
    }
  }
}

std::string describe_values(const Plan& plan, const Call& call, std::span<const Formula> formulas) {
  std::vector<std::string> parts;
  for (const Formula& formula : formulas) {
    for (const int slot : formula.slots()) {
      const ir::Scalar& value = call.frame.scalars[slot];
      std::string part = plan.variable(slot)->name + " = ";
      part += is_float(value.type) ? to_text(value.real) : to_text(value.integer);
      if (const Equation* origin = call.origins[slot]) {
        part += concat(" (from ", plan.function->parameters[origin->parameter].name, ")");
      }
      if (std::find(parts.begin(), parts.end(), part) == parts.end()) parts.push_back(part);
    }
  }
  return parts.empty() ? "" : ", where " + join(parts, " and ");
}

}  // namespace tilewright::runtime
