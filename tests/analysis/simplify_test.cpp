#include <gtest/gtest.h>

#include <random>

#include "analysis/facts.h"
#include "ir/print.h"

namespace tilewright::analysis {
namespace {

using namespace ir;

struct SimplifyTest : testing::Test {
  SimplifyTest() {
    facts.bound(t, 0, 256);
    facts.bound(s, 0, 8);
    facts.bound(n, 0, 5000);
    facts.bound(k, 0, n / 64);
    facts.bound(x, -40, 40);
  }
  void expect_becomes(const Expr& from, const Expr& to) const { EXPECT_EQ(to_text(facts.simplify(from)), to_text(to)); }

  Var t = variable("t"), s = variable("s"), n = variable("n"), k = variable("k"), x = variable("x");
  Facts facts;
};

TEST_F(SimplifyTest, DigitsComeApartAndTogether) {
  expect_becomes((t * 8 + s) / 8, t);
  expect_becomes((t * 8 + s) % 8, s);
  expect_becomes((t * 8 + s) / 32, t / 4);
  expect_becomes(t % 32 / 4, t / 4 % 8);
  expect_becomes(t / 4 % 8 * 4 + t % 4, t % 32);
  expect_becomes(t / 32 * 32 + t % 32, t);
}

TEST_F(SimplifyTest, LoopBoundsProveGuards) {
  EXPECT_TRUE(facts.proves(k * 64 + s < n));
  EXPECT_TRUE(facts.proves(k * 64 + 63 < n));
  EXPECT_FALSE(facts.proves(k * 64 + 64 < n));
}

TEST_F(SimplifyTest, DivisibilityClosesTheLastTile) {
  const Var tile = variable("tile");
  facts.bound(tile, 0, ceil_divide(n, 8));
  EXPECT_FALSE(facts.proves(tile * 8 + s < n));
  facts.assume(eq(n % 8, 0));
  EXPECT_TRUE(facts.proves(tile * 8 + s < n));
}

TEST_F(SimplifyTest, FloatsAreLeftAlone) {
  const Var f = variable("f", DType::Float32);
  EXPECT_TRUE(facts.simplify(f * 0).is(Op::Mul));
  EXPECT_TRUE(facts.simplify(f + 1 - (f + 1)).is(Op::Sub));
}

TEST_F(SimplifyTest, RandomExpressionsKeepTheirValues) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto grow = [&](const auto& self, int depth) -> Expr {
    if (depth == 0) return Exprs{t, s, n, k, x, below(70) - 6}[below(6)];
    const Expr a = self(self, depth - 1);
    const Expr b = self(self, below(depth));
    const int c = std::vector{2, 3, 4, 6, 8, 16, 32, 64}[below(8)];
    switch (below(14)) {
      case 0: return a - b;
      case 1: return minimum(a, b);
      case 2: return maximum(a, b);
      case 3: return select(a < b, self(self, depth - 1), b);
      case 4: return select(eq(a % c, 0) && b <= a, a / c * c, b);
      case 5: return cast(a, DType::Int64) + b;
      case 6: return make(Op::BitAnd, {a, c - 1}) + make(Op::Shr, {b, below(4)});
      case 7: return a % (s + 1) ^ b;
      case 8:
      case 9: return a / c;
      case 10:
      case 11: return a % c;
      default: return a * std::min(c, 16) + b;
    }
  };
  for (int round = 0; round < 4000; ++round) {
    const Expr before = grow(grow, 1 + round % 4);
    const Expr after = facts.simplify(before);
    const Range range = facts.range(before);
    ASSERT_EQ(after->type, before->type);
    for (int sample = 0; sample < 12; ++sample) {
      const int size = 64 + below(4900);
      const ExprMap<Scalar> values = {{t, Expr(below(256))->value},
                                      {s, Expr(below(8))->value},
                                      {n, Expr(size)->value},
                                      {k, Expr(below(size / 64))->value},
                                      {x, Expr(below(80) - 40)->value}};
      const int64_t value = evaluate(before, values).value().integer;
      ASSERT_EQ(evaluate(after, values).value().integer, value) << to_text(before) << " => " << to_text(after);
      ASSERT_TRUE(range.min <= value && value <= range.max) << to_text(before);
      ASSERT_EQ(value % std::max<int64_t>(facts.divisor(before), 1), 0) << to_text(before);
    }
  }
}

}  // namespace
}  // namespace tilewright::analysis
