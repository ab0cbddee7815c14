#include <gtest/gtest.h>

#include "tilewright/ops.h"

namespace tilewright::ops {
namespace {

TEST(LinearTest, TheWorkspaceNeverHoldsAllOfMoreThan64MiB) {
  constexpr int64_t classes = 1 << 18;  // a row is 1 MiB
  for (const int64_t rows : {1, 64}) EXPECT_EQ(workspace_shape(rows, classes, DType::Float32)[0], rows);
  for (const int64_t rows : {65, 128, 129, 256, 1024, 1025, 50000}) {
    const int64_t held = workspace_shape(rows, classes, DType::Float32)[0];
    EXPECT_TRUE(held > 0 && held < rows && held <= 1024) << held << " of " << rows;
  }
}

}  // namespace
}  // namespace tilewright::ops
