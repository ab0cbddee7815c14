#include "ir/function.h"

#include <algorithm>

namespace tilewright::ir {

Exprs alignment_conditions(const Function& function) {
  ExprMap<int64_t> multiples;
  for (const Parameter& parameter : function.parameters) {
    const Buffer& tensor = parameter.tensor;
    if (!tensor || tensor->rank() == 0) continue;
    Exprs pitches(tensor->strides.begin(), tensor->strides.end() - 1);
    if (tensor->rank() > 1) pitches.push_back(tensor->shape.back());
    for (const Expr& pitch : pitches) {
      if (pitch.is(Op::Variable)) multiples[pitch] = std::max<int64_t>(multiples[pitch], 128 / bits(tensor->type));
    }
  }

  Exprs conditions;
  const auto add = [&](const Var& size) {
    if (multiples.contains(size)) conditions.push_back(eq(size % multiples[size], 0));
  };
  for (const Var& size : function.sizes) add(size);
  for (const Parameter& parameter : function.parameters) {
    if (parameter.scalar.defined()) add(parameter.scalar);
  }
  return conditions;
}

}  // namespace tilewright::ir
