// Products, reductions and scans.
#pragma once

#include "language/memory.h"

namespace tilewright::language {

struct GemmOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  Value clear = false;
  ir::WarpPolicy policy = ir::WarpPolicy::Square;
};
// c += a * b
void gemm(const Slice& a, const Slice& b, const Slice& c, const GemmOptions& options = {});

// `kind` is a combiner's name, "abssum" or "absmax". A negative axis counts from the end.
void reduce(std::string_view kind, const Slice& source, const Slice& target, int axis = -1, bool clear = true,
            bool propagate_nan = false);

void scan(std::string_view combiner, const Slice& source, const Slice& target, int axis = 0, bool reverse = false);

// Whether any element of a small slice is true, or all are, as one thread sees it.
Value any_of(const Slice& slice);
Value all_of(const Slice& slice);

}  // namespace tilewright::language
