#include "runtime/formula.h"

#include <gtest/gtest.h>

#include <random>

#include "ir/print.h"

namespace tilewright::runtime {
namespace {

using namespace ir;

TEST(FormulaTest, TheQuickPathAgreesWithTheGeneralOne) {
  const Exprs vars{variable("a"), variable("b"), variable("c", DType::Int64), variable("u", DType::UInt32)};
  const Slots slots{{vars[0], 0}, {vars[1], 1}, {vars[2], 2}, {vars[3], 3}};
  std::mt19937_64 random(1);
  const auto grow = [&](const auto& self, int depth, DType type) -> Expr {
    if (depth == 0) return random() % 4 == 0 ? integer(random() % 9, type) : cast(vars[random() % 4], type);
    const Expr x = self(self, depth - 1, type);
    const Expr y = self(self, depth - 1, type);
    const Expr other = cast(self(self, depth - 1, vars[random() % 4]->type), type);
    const Exprs choices{x + y,
                        x - y,
                        x * y,
                        x / integer(7, type),
                        x % integer(7, type),
                        other,
                        make(Op::Min, {x, y}),
                        make(Op::Max, {x, y}),
                        select(x < y && ne(x, other), x, y),
                        select(x <= y || eq(y, other), other, y)};
    return choices[random() % choices.size()];
  };
  for (int trial = 0; trial < 300; ++trial) {
    const Formula formula(grow(grow, 3, vars[trial % 4]->type), slots, {});
    std::vector<Scalar> values;
    for (const Var& var : vars)
      values.push_back(Scalar::from_bits(static_cast<int64_t>(random()) >> random() % 64, var->type));
    EXPECT_EQ(formula(values), formula.scalar(values).integer) << to_text(formula.expr());
  }
}

}  // namespace
}  // namespace tilewright::runtime
