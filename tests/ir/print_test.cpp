#include "ir/print.h"

#include <gtest/gtest.h>

#include "ir/verify.h"

namespace tilewright::ir {
namespace {

TEST(Print, ExpressionsReadAsPython) {
  const Var i = variable("i");
  const Var x = variable("x", DType::Float32);
  EXPECT_EQ(to_text((i + 1) * i - (i - 3) / 2), "(i + 1) * i - (i - 3) // 2");
  EXPECT_EQ(to_text(select(!(x < real(0.1, x->type)) && i < 4, x, cast(i, x->type))),
            "x if not x < 0.1 and i < 4 else float32(i)");
}

TEST(Print, SharedSubtreesDoNotExplode) {
  const Var x = variable("x", DType::Float32);
  Expr power = x;
  for (int step = 0; step < 60; ++step) power = power * power;
  EXPECT_LT(to_text(power).size(), 10000);
  EXPECT_NO_THROW(verify({stmt(Let{variable("y", x->type), power}, {})}, {{x}}, Stage::Tile, "test"));
}

TEST(Print, BlocksAreIndented) {
  const Buffer tile = make_buffer("S", Memory::Shared, DType::Int32, {4, 8});
  const Var i = variable("i");
  const Block body{stmt(Allocate{tile}, {}), stmt(For{i, 0, 4, {stmt(Store{{tile, {i, 0}}, i}, {})}}, {}),
                   stmt(Scan{Combiner::Sum, whole(tile), 1}, {})};
  EXPECT_EQ(to_text(body), "S: shared int32[4, 8]\nfor i in range(4):\n  S[i, 0] = i\nscan_sum(S[0:4, 0:8], axis=1)\n");
}

}  // namespace
}  // namespace tilewright::ir
