#include "layout/swizzle.h"

namespace tilewright::layout {

using namespace ir;

namespace {

Expr permuted(const Expr& column, const Expr& row, int bytes, DType type) {
  const int chunk = 128 / bits(type);
  return (column / chunk ^ row / (128 / bytes) % (bytes / 16)) * chunk + column % chunk;
}

}  // namespace

Expr Swizzle::position(const Expr& offset, DType type) const {
  const int64_t columns = row_bytes * 8 / bits(type);
  const int64_t width = bytes * 8 / bits(type);
  const Expr row = offset / columns;
  const Expr column = offset % columns;
  const Expr start =
      columns == width ? row * width : row / rows * (rows * columns) + (column / width * rows + row % rows) * width;
  return start + permuted(column % width, row, bytes, type);
}

Expr Swizzle::offset(const Expr& position, DType type) const {
  const int64_t columns = row_bytes * 8 / bits(type);
  const int64_t width = bytes * 8 / bits(type);
  const Exprs at = unflatten(position, {1, columns / width, rows, width});
  return (at[0] * rows + at[2]) * columns + at[1] * width + permuted(at[3], at[2], bytes, type);
}

}  // namespace tilewright::layout
