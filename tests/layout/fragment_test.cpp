// Layouts against enumeration.
#include "layout/fragment.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "layout/swizzle.h"

namespace tilewright::layout {
namespace {

using ir::Exprs;
using ir::known;
using Holders = std::map<Shape, std::set<int>>;

// The threads that hold each element. Also checks that the layout's questions agree with each other.
Holders holders_of(const Fragment& layout) {
  Holders holders;
  for (int thread = 0; thread < layout.threads(); ++thread) {
    for (int64_t slot = 0; slot < layout.slots(); ++slot) {
      const Exprs element = layout.element(thread, slot);
      EXPECT_EQ(known(layout.slot_of(element)), slot);
      EXPECT_EQ(known(layout.holds(thread, element)), 1);
      if (known(layout.is_real(element)) != 0) holders[known(element)].insert(thread);
    }
  }
  return holders;
}

TEST(FragmentTest, CoalescedLayoutsHoldEachElementOncePerReplica) {
  for (const int threads : {1, 32, 50, 96, 160}) {
    for (const Shape& shape : {Shape{7}, Shape{300}, Shape{16, 56}, Shape{3, 160}, Shape{2, 5, 12}}) {
      const int last = static_cast<int>(shape.size()) - 1;
      const Fragment layout = Fragment::coalesced(shape, threads, last, 4, 0);
      const Holders holders = holders_of(layout);
      ASSERT_EQ(layout.threads(), threads);
      ASSERT_EQ(holders.size(), known(ir::product(Exprs(shape.begin(), shape.end()))));
      for (const auto& [element, owners] : holders) {
        ASSERT_EQ(owners.size(), layout.replicas());
        for (const int owner : owners) ASSERT_EQ(known(layout.is_first_replica(owner)) != 0, owner == *owners.begin());
      }
    }
  }
}

TEST(FragmentTest, DerivedLayoutsPutElementsWhereTheyAreNeeded) {
  const Fragment tile = Fragment::coalesced({8, 32}, 64, 1, 2, 1);
  Holders rows = holders_of(tile.with_axes({0}, {8}));
  Holders halved = holders_of(tile.coarsened(1, 8).value());
  Holders tripled = holders_of(tile.refined(1, 3));
  Holders reshaped = holders_of(tile.reshaped({2, 16, 8}).value());
  for (const auto& [at, owners] : holders_of(tile)) {
    const int owner = *owners.begin();
    const int64_t offset = at[0] * 32 + at[1];
    EXPECT_TRUE(rows[{at[0]}].contains(owner));
    EXPECT_TRUE((halved[{at[0], at[1] / 8}].contains(owner)));
    EXPECT_EQ((tripled[{at[0], at[1] * 3 + 2}]), owners);
    EXPECT_EQ((reshaped[{offset / 128, offset / 8 % 16, offset % 8}]), owners);
  }
  const Holders wider = holders_of(tile.with_axes({0}, {8}).extended({0, -1}, {8, 24}));
  EXPECT_EQ(wider.size(), 8 * 24);
  for (const auto& [at, owners] : wider) EXPECT_TRUE(rows[{at[0]}].contains(*owners.rbegin()));
}

TEST(FragmentTest, AUsersFunctionIsFittedOrRefused) {
  const ir::Var i = ir::variable("i");
  const ir::Var j = ir::variable("j");
  const Fragment fitted = fit({16, 8}, 32, {i, j}, {}, 1, i % 8 * 4 + j / 2).value();
  for (const auto& [at, owners] : holders_of(fitted))
    EXPECT_EQ(owners, std::set{static_cast<int>(at[0] % 8 * 4 + at[1] / 2)});
  EXPECT_FALSE(fit({16, 8}, 32, {i, j}, {}, 1, (i + j) % 32).has_value());
}

TEST(SwizzleTest, IsTheHardwaresXorOfAddressBits) {
  for (const int bytes : {32, 64, 128}) {
    const Swizzle swizzle{16, 256, bytes};
    for (int64_t offset = 0; offset < int64_t{2} * 16 * 256; offset += 6) {
      const int64_t row = offset / 256 % 16;
      const int64_t column = offset % 256;
      const int64_t plain = offset / 4096 * 4096 + (column / bytes * 16 + row) * bytes + column % bytes;
      const ir::Expr position = swizzle.position(offset / 2, DType::Float16);
      ASSERT_EQ(known(position) * 2, plain ^ (plain >> 7) % (bytes / 16) << 4);
      ASSERT_EQ(known(swizzle.offset(position, DType::Float16)) * 2, offset);
    }
  }
}

}  // namespace
}  // namespace tilewright::layout
