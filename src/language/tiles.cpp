#include "language/tiles.h"

#include <algorithm>

#include "language/builder.h"
#include "language/control.h"
#include "language/copy.h"
#include "language/reducers.h"

namespace tilewright::language {
namespace {

using ir::Memory;

ir::Region fixed_region(const Slice& slice) {
  check_within_buffer(slice);
  builder().check_readable(slice.buffer());
  ir::Region region{pinned(slice.corner)};
  for (const ir::Expr& extent : slice.extents) {
    region.extents.push_back(static_integer(extent, concat("each extent of ", slice)));
    if (region.extents.back() == 0) refuse(slice, " is empty");
  }
  return region;
}

bool is_tile(const Slice& slice) { return slice.memory() == Memory::Shared || slice.memory() == Memory::Fragment; }

ir::Buffer fragment_like(const Slice& slice) {
  const ir::Region region = fixed_region(slice);
  return allocate(Memory::Fragment, {region.extents.begin(), region.extents.end()}, type_of(slice.buffer()),
                  slice.buffer()->name + "_tile");
}

// Applies `operation` to the slice itself if it is `usable`, and otherwise to a fragment that stands in for it.
void with_tile(const Slice& slice, bool usable, bool reads, FunctionRef<void(const Slice&)> operation) {
  if (usable) return operation(slice);
  const ir::Buffer tile = fragment_like(slice);
  if (reads) copy(slice, tile);
  operation(tile);
  copy(tile, slice);
}

struct Matrix {
  ir::Region region;
  int64_t rows;
  int64_t columns;
  std::string text;  // "Q is 64 x 96 (line 33)"
};

Matrix matrix(const Slice& slice) {
  if (!is_tile(slice)) {
    refuse("T.gemm works on shared memory and fragments, but ", slice, " is ",
           slice.memory() == Memory::Global ? "global" : "local", "\nhelp: T.copy it to a T.alloc_shared tile first");
  }
  const ir::Region region = fixed_region(slice);
  const auto& extents = region.extents;
  const Location& declared = slice.buffer()->storage->declared;
  const std::string text =
      concat(slice, " is ", shape_text(slice.extents), declared ? concat(" (line ", declared->line, ")") : "");
  if (slice.form == Slice::Form::Element || extents.size() < 2 ||
      std::any_of(extents.begin(), extents.end() - 2, [](int64_t extent) { return extent != 1; })) {
    refuse("T.gemm needs matrices, but ", text, "\nhelp: only the last two extents may exceed 1, as in S[k, :, :]");
  }
  if (type_of(slice.buffer()).lanes > 1) refuse("T.gemm does not work on the packed type ", type_of(slice.buffer()));
  return {region, extents.end()[-2], extents.back(), text};
}

void check_product(const Matrix& a, const Matrix& b, const Matrix& c, const GemmOptions& options) {
  const auto [m, k] = options.transpose_a ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
  const auto [depth, n] = options.transpose_b ? std::pair(b.columns, b.rows) : std::pair(b.rows, b.columns);
  const std::string &a_name = a.region.buffer()->name, &b_name = b.region.buffer()->name;
  if (k != depth) {
    refuse("T.gemm operands disagree on K\n", a.text, ", so ", b_name, " needs ", k,
           options.transpose_b ? " columns; " : " rows; ", b.text,
           n == k       ? concat("\nhelp: pass transpose_B=", options.transpose_b ? "False" : "True")
           : m == depth ? concat("\nhelp: pass transpose_A=", options.transpose_a ? "False" : "True")
                        : "");
  }
  if (m != c.rows || n != c.columns)
    refuse("the product of ", a_name, " and ", b_name, " is ", m, " x ", n, ", but ", c.text);

  const DType left = a.region.buffer()->type, right = b.region.buffer()->type, sum = c.region.buffer()->type;
  const auto is_fp8 = [](DType type) { return is_float(type) && bits(type) == 8; };
  if (left != right && !(is_fp8(left) && is_fp8(right))) {
    refuse("T.gemm operands need one dtype, but ", a_name, " is ", left, " and ", b_name, " is ", right,
           "\nhelp: T.copy one of them to a tile of the other's dtype");
  }
  if (left == DType::Bool || sum == DType::Bool || (is_float(left) && !is_float(sum))) {
    refuse("T.gemm cannot add products of ", left, " into ", c.region.buffer()->name, ", which is ", sum);
  }
}

int checked_axis(const Slice& slice, int axis) {
  const int rank = static_cast<int>(slice.extents.size());
  if (axis < -rank || axis >= rank)
    refuse("dim=", axis, " is out of range: ", slice, " is ", shape_text(slice.extents));
  return axis < 0 ? axis + rank : axis;
}

// Loops over each axis but `skipped`. The body gets the element reached, and the variables of the loops.
void for_each_line(const ir::Region& region, int skipped,
                   FunctionRef<void(const ir::Element&, const ir::Exprs&)> body) {
  const int outside = depth();
  ir::Element start = region.corner;
  ir::Exprs offsets;
  for (int axis = 0; axis < std::ssize(region.extents); ++axis) {
    if (axis == skipped || region.extents[axis] == 1) continue;
    offsets.push_back(begin_for(0, region.extents[axis], 1, ir::LoopKind::Unrolled).expr);
    start.indices[axis] = start.indices[axis] + offsets.back();
  }
  body(start, offsets);
  while (depth() > outside) end();
}

ir::Element along(ir::Element start, int axis, const ir::Expr& steps) {
  start.indices[axis] = start.indices[axis] + steps;
  return start;
}

void reduce_per_thread(const ir::Reduce& reduction) {
  const DType type = reduction.target.buffer()->type;
  for_each_line(reduction.source, reduction.axis, [&](const ir::Element& start, const ir::Exprs& offsets) {
    ir::Element target = reduction.target.corner;
    auto offset = offsets.begin();
    for (size_t axis = 0; axis < target.indices.size(); ++axis) {
      if (reduction.target.extents[axis] != 1) target = along(target, axis, *offset++);
    }
    const Value total = alloc_var(type, reduction.clear ? ir::identity_of(reduction.combiner, type) : ir::load(target));
    const Value k = begin_for(0, reduction.source.extents[reduction.axis], 1, ir::LoopKind::Unrolled);
    const Value term = convert(value_at(along(start, reduction.axis, k.expr)), type);
    store(total,
          ir::combine(reduction.combiner, total.expr, (reduction.absolute ? compute(ir::Op::Abs, {term}) : term).expr));
    end();
    store(value_at(target), total);
  });
}

void scan_per_thread(const ir::Scan& scan) {
  for_each_line(scan.region, scan.axis, [&](const ir::Element& start, const ir::Exprs&) {
    const int64_t length = scan.region.extents[scan.axis];
    const ir::Expr k = begin_for(1, length, 1, ir::LoopKind::Unrolled).expr;
    const Value here = value_at(along(start, scan.axis, scan.reverse ? length - 1 - k : k));
    const Value before = value_at(along(start, scan.axis, scan.reverse ? length - k : k - 1));
    store(here, ir::combine(scan.combiner, before.expr, here.expr));
    end();
  });
}

Value fold_truths(const Slice& slice, ir::Op op) {
  const Value result = alloc_var(DType::Bool, op == ir::Op::And);
  for_each_line(fixed_region(slice), -1, [&](const ir::Element& element, const ir::Exprs&) {
    store(result, compute(op, {result, value_at(element)}));
  });
  return builder().provisional(builder().let(result.expr, "found"));
}

}  // namespace

void gemm(const Slice& a, const Slice& b, const Slice& c, const GemmOptions& options) {
  check_tile_context("T.gemm");
  const Matrix left = matrix(a), right = matrix(b);
  check_product(left, right, matrix(c), options);
  with_tile(c, c.memory() == Memory::Fragment, true, [&](const Slice& sum) {
    builder().emit(ir::Gemm{left.region, right.region, fixed_region(sum), options.transpose_a, options.transpose_b,
                            builder().pin(truth(options.clear), "clear"), options.policy});
  });
}

void reduce(std::string_view kind, const Slice& source, const Slice& target, int axis, bool clear, bool propagate_nan) {
  const bool absolute = kind == "abssum" || kind == "absmax";
  ir::Reduce reduction{combiner_named(absolute ? kind.substr(3) : kind),
                       fixed_region(source),
                       fixed_region(target),
                       checked_axis(source, axis),
                       absolute,
                       clear};
  check_combinable(ir::Combiner::Sum, type_of(source.buffer()));
  check_combinable(reduction.combiner, type_of(target.buffer()));
  if (propagate_nan && is_float(target.buffer()->type)) {
    if (reduction.combiner == ir::Combiner::Max) reduction.combiner = ir::Combiner::MaxOrNan;
    if (reduction.combiner == ir::Combiner::Min) reduction.combiner = ir::Combiner::MinOrNan;
  }

  std::vector<int64_t> kept = reduction.source.extents, given = reduction.target.extents;
  kept.erase(kept.begin() + reduction.axis);
  const std::string expected = kept.empty() ? "1" : join(kept, " x ");
  std::erase(kept, 1);
  std::erase(given, 1);
  if (kept != given) {
    refuse("reducing ", source, " (", shape_text(source.extents), ") along dim=", axis, " gives ", expected, ", but ",
           target, " is ", shape_text(target.extents));
  }

  if (source.memory() == Memory::Local || target.memory() == Memory::Local) return reduce_per_thread(reduction);
  check_tile_context(concat("T.reduce_", kind));
  if (!is_tile(source)) {
    const ir::Buffer tile = fragment_like(source);
    copy(source, tile);
    reduction.source = ir::whole(tile);
  }
  with_tile(target, is_tile(target), !clear, [&](const Slice& result) {
    reduction.target = fixed_region(result);
    builder().emit(reduction);
  });
}

void scan(std::string_view name, const Slice& source, const Slice& target, int axis, bool reverse) {
  const ir::Region from = fixed_region(source), to = fixed_region(target);
  if (from.extents != to.extents) {
    refuse("a scan keeps its shape, but ", source, " is ", shape_text(source.extents), " and ", target, " is ",
           shape_text(target.extents));
  }
  ir::Scan scan{combiner_named(name), to, checked_axis(source, axis), reverse};
  check_combinable(scan.combiner, type_of(target.buffer()));
  if (target.memory() != Memory::Local) check_tile_context(concat("T.cum", name));
  with_tile(target, target.memory() != Memory::Global, false, [&](const Slice& tile) {
    if (tile.buffer() != source.buffer() || !ir::same(tile.corner.indices, source.corner.indices)) copy(source, tile);
    scan.region = fixed_region(tile);
    tile.memory() == Memory::Local ? scan_per_thread(scan) : builder().emit(scan);
  });
}

Value any_of(const Slice& slice) { return fold_truths(slice, ir::Op::Or); }
Value all_of(const Slice& slice) { return fold_truths(slice, ir::Op::And); }

}  // namespace tilewright::language
