// Copies and their relatives. All become loops of one shape:
//
//   T.copy(A[r, c], S)   =>   parallel i < 64, j < 32: S[i, j] = A[r + i, c + j]
//
// The block shares the loop out, unless a side is local or it stands in a parallel loop: then each thread runs all of
// it.
#pragma once

#include "language/memory.h"
#include "support/function_ref.h"

namespace tilewright::language {

// `hints` are as for begin_parallel.
void copy(const Slice& source, const Slice& target, ir::Parallel hints = {});
void fill(const Slice& target, const Value& value);
// Swaps the last two axes.
void transpose(const Slice& source, const Slice& target);
// Loads a tile of the matrix whose rows are (n, out_h, out_w) and whose columns are (kh, kw, c), from an NHWC image.
void im2col(const ir::Buffer& image, const Slice& target, const Value& row_tile, const Value& column_tile,
            const Value& kernel, const Value& stride, const Value& dilation, const Value& padding);

// `A[0:4] = B[4:8]` and `A[0:4] = x`, which each thread does for itself.
void assign(const Slice& target, const Slice& source);
void assign(const Slice& target, const Value& value);

// The loop of a copy or a fill, with another action on each element of the target.
using Action = FunctionRef<void(const ir::Element& target, const Value& value)>;
void for_each_pair(const Slice& source, const Slice& target, Action action, ir::Parallel hints = {},
                   bool per_thread = false);
void for_each_element(const Slice& target, const Value& value, Action action, bool per_thread = false);

// Refuses a tile operation where the block cannot do it together.
void check_tile_context(std::string_view operation);

}  // namespace tilewright::language
