// The layout of a shared tile that tensor cores and the copy engine understand.
//
// Rows are cut into panels `bytes` wide, which lie one after another. Within a panel, the 16-byte chunks of each row
// are permuted by an XOR with the row's number, so that a column of chunks falls in different banks. With 64-byte
// panels:
//
//   rows 0, 1: 0 1 2 3      rows 2, 3: 1 0 3 2      rows 4, 5: 2 3 0 1      rows 6, 7: 3 2 1 0
#pragma once

#include "ir/expr.h"

namespace tilewright::layout {

struct Swizzle {
  int64_t rows;       // a multiple of 8; a storage may hold several such tiles
  int64_t row_bytes;  // a multiple of `bytes`
  int bytes;          // 32, 64 or 128

  int64_t panel_bytes() const { return rows * bytes; }

  // Where the element at a row-major offset lies, and the reverse. Both count elements of `type`.
  ir::Expr position(const ir::Expr& offset, DType type) const;
  ir::Expr offset(const ir::Expr& position, DType type) const;
};

}  // namespace tilewright::layout
