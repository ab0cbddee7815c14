#include "language/copy.h"

#include <algorithm>

#include "language/builder.h"
#include "language/control.h"

namespace tilewright::language {
namespace {

using ir::Memory;
using Form = Slice::Form;

ir::Exprs long_extents(ir::Exprs extents) {
  std::erase_if(extents, [](const ir::Expr& extent) { return ir::is_constant(extent, 1); });
  return extents;
}

// The element at `offsets` along the slice's axes of extent other than 1.
ir::Element at(const Slice& slice, const Values& offsets) {
  ir::Element element = slice.corner;
  auto offset = offsets.begin();
  for (size_t axis = 0; axis < slice.extents.size(); ++axis) {
    if (!ir::is_constant(slice.extents[axis], 1)) element.indices[axis] = element.indices[axis] + (offset++)->expr;
  }
  return element;
}

// Global accesses are guarded without being told.
ir::Expr within_tile(const ir::Element& element) {
  ir::Expr within = ir::boolean(true);
  if (element.buffer->memory() == Memory::Global) return within;
  for (size_t axis = 0; axis < element.indices.size(); ++axis) {
    const ir::Expr& index = element.indices[axis];
    for (const ir::Expr& bound : {index >= 0, index < element.buffer->shape[axis]}) {
      if (!builder().proves(bound)) within = within && bound;
    }
  }
  return within;
}

Value load_or_zero(const ir::Element& element) {
  const Value value = value_at(element);
  return {ir::select(within_tile(element), value.expr, ir::integer(0, value.expr->type)), value.type};
}

void act_within(const ir::Element& target, const Value& value, Action action) {
  begin_if(within_tile(target));
  action(target, value);
  end();
}

void plain_store(const ir::Element& target, const Value& value) {
  builder().emit(ir::Store{target, convert(value, type_of(target.buffer)).expr});
}

void loop_over(const ir::Exprs& extents, bool per_thread, ir::Parallel hints, FunctionRef<void(const Values&)> body) {
  const int outside = depth();
  Values offsets;
  if (per_thread || builder().inside(Scope::Kind::Parallel)) {
    for (const ir::Expr& extent : extents) {
      const bool innermost = offsets.size() + 1 == extents.size();
      offsets.push_back(begin_for(0, extent, 1, innermost ? ir::LoopKind::Vectorized : ir::LoopKind::Serial));
    }
  } else {
    if (hints.placement && hints.placement->indices.size() != extents.size()) hints.placement.reset();
    offsets = begin_parallel({extents.begin(), extents.end()}, std::move(hints));
  }
  body(offsets);
  while (depth() > outside) end();
}

bool either_is_local(const Slice& a, const Slice& b) {
  return a.memory() == Memory::Local || b.memory() == Memory::Local;
}

int privacy(Memory memory) { return memory == Memory::Global ? 0 : memory == Memory::Shared ? 1 : 2; }

// A run-time extent may stand opposite an extent of 1, as when a batch has one sequence. Both become the one that
// counts.
void match_unit_axes(Slice& source, Slice& target) {
  const bool target_counts = privacy(target.memory()) > privacy(source.memory());
  auto from = source.extents.rbegin(), to = target.extents.rbegin();
  for (; from != source.extents.rend() && to != target.extents.rend(); ++from, ++to) {
    const auto excess = std::ssize(long_extents(source.extents)) - std::ssize(long_extents(target.extents));
    const ir::Expr &longer = excess > 0 ? *from : *to, &shorter = excess > 0 ? *to : *from;
    if (excess == 0 || longer.is(ir::Op::Constant) || !ir::is_constant(shorter, 1)) continue;
    target_counts ? * from = *to : * to = *from;
  }
}

// The extents of the loop between two boxes.
ir::Exprs paired_extents(const Slice& source, const Slice& target) {
  const Builder& b = builder();
  const ir::Exprs from = long_extents(source.extents), to = long_extents(target.extents);
  const auto mismatch = [&](std::string_view help) {
    refuse("cannot copy ", source, " (", shape_text(source.extents), ") to ", target, " (", shape_text(target.extents),
           ")\nhelp: ", help);
  };
  if (from.size() != to.size()) mismatch("axes longer than 1 pair up in order; nothing is broadcast or flattened");
  const bool target_counts = privacy(target.memory()) > privacy(source.memory());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (source.form == Form::Whole && target.form == Form::Whole && b.proves(ir::ne(from[axis], to[axis]))) {
      mismatch("whole buffers must have one shape; name a slice, or the corner of a tile, as in A[0, 0]");
    }
    if (target_counts && b.proves(to[axis] < from[axis]))
      mismatch("the destination is too small; copy a smaller slice");
  }
  return target_counts ? to : from;
}

}  // namespace

Slice as_box(Slice slice, const Slice& other) {
  slice.corner = pinned(slice.corner);
  if (slice.form != Form::Element) return slice;
  ir::Exprs extents = other.extents;
  const size_t rank = slice.extents.size();
  while (extents.size() > rank && ir::is_constant(extents.front(), 1)) extents.erase(extents.begin());
  if (extents.size() > rank) extents = long_extents(extents);
  if (extents.size() > rank) {
    refuse(slice, " cannot be the corner of ", other, ", which is ", shape_text(other.extents), ": ",
           slice.buffer()->name, " has too few dimensions\nhelp: T.reshape one of them");
  }
  std::copy_backward(extents.begin(), extents.end(), slice.extents.end());
  return slice;
}

void check_tile_context(std::string_view operation) {
  builder().kernel();
  if (builder().inside(Scope::Kind::Parallel)) {
    refuse("the whole block does ", operation, " together, so it cannot be inside T.Parallel\n",
           "help: move it out of the loop, or make the loop T.serial");
  }
}

void for_each_pair(const Slice& source, const Slice& target, Action action, ir::Parallel hints, bool per_thread) {
  builder().kernel();
  Slice from = as_box(source, target), to = as_box(target, source);
  match_unit_axes(from, to);
  loop_over(paired_extents(from, to), per_thread, std::move(hints),
            [&](const Values& offsets) { act_within(at(to, offsets), load_or_zero(at(from, offsets)), action); });
}

void for_each_element(const Slice& target, const Value& value, Action action, bool per_thread) {
  Builder& b = builder();
  b.kernel();
  check_within_buffer(target);
  const Slice box = as_box(target, target);
  const Value fixed(b.pin(value.expr, "value"), value.type);
  loop_over(long_extents(box.extents), per_thread || box.memory() == Memory::Local, {},
            [&](const Values& offsets) { act_within(at(box, offsets), value.literal ? value : fixed, action); });
}

void copy(const Slice& source, const Slice& target, ir::Parallel hints) {
  if (source.form == Form::Element && target.form == Form::Element)
    return store(value_at(target.corner), value_at(source.corner));
  for_each_pair(source, target, plain_store, std::move(hints), either_is_local(source, target));
}

void fill(const Slice& target, const Value& value) {
  for_each_element(target, value, plain_store);
  builder().role(target.buffer()->storage).phase = Role::Phase::Filled;
}

void assign(const Slice& target, const Slice& source) { for_each_pair(source, target, plain_store, {}, true); }

void assign(const Slice& target, const Value& value) {
  if (value.type.lanes == 1 || value.type == type_of(target.buffer()))
    return for_each_element(target, value, plain_store, true);
  if (!ir::same(long_extents(target.extents), {value.type.lanes})) {
    refuse("cannot store the ", value.type.lanes, " lanes of a ", value.type, " in ", target);
  }
  const Value packed(builder().let(value.expr, "lanes"), value.type);
  for (int i = 0; i < value.type.lanes; ++i) plain_store(at(target, {i}), lane(packed, i));
}

void transpose(const Slice& source, const Slice& target) {
  const size_t rank = source.extents.size();
  ir::Exprs swapped = source.extents;
  if (rank >= 2) std::swap(swapped[rank - 1], swapped[rank - 2]);
  if (rank < 2 || !ir::same(long_extents(swapped), long_extents(target.extents))) {
    refuse("cannot transpose ", source, " (", shape_text(source.extents), ") into ", target, " (",
           shape_text(target.extents), ")\nhelp: the last two extents must be swapped");
  }
  const bool swaps = !ir::is_constant(swapped[rank - 1], 1) && !ir::is_constant(swapped[rank - 2], 1);
  loop_over(long_extents(source.extents), either_is_local(source, target), {}, [&](const Values& offsets) {
    Values mirrored = offsets;
    if (swaps) std::swap(mirrored.end()[-1], mirrored.end()[-2]);
    act_within(at(target, mirrored), load_or_zero(at(source, offsets)), plain_store);
  });
}

void im2col(const ir::Buffer& image, const Slice& target, const Value& row_tile, const Value& column_tile,
            const Value& kernel, const Value& stride, const Value& dilation, const Value& padding) {
  Builder& b = builder();
  const ir::Exprs tile = long_extents(target.extents);
  if (image->rank() != 4 || image->memory() != Memory::Global || tile.size() != 2) {
    refuse("T.im2col copies from a global NHWC image to a matrix, but ", image->name, " is ", shape_text(image->shape),
           " and ", target, " is ", shape_text(target.extents));
  }
  const auto number = [&](const Value& value) { return b.pin(as_index(value, "an argument of T.im2col"), "step"); };
  const ir::Expr first_row = number(row_tile) * tile[0], first_column = number(column_tile) * tile[1];
  const ir::Expr size = number(kernel), step = number(stride), gap = number(dilation), pad = number(padding);
  const auto outputs = [&](const ir::Expr& inputs) { return (inputs + 2 * pad - (size - 1) * gap - 1) / step + 1; };
  const ir::Exprs& nhwc = image->shape;

  loop_over(tile, false, {}, [&](const Values& offsets) {
    const ir::Expr column = first_column + offsets[1].expr;
    const ir::Exprs pixel = ir::unflatten(first_row + offsets[0].expr, {nhwc[0], outputs(nhwc[1]), outputs(nhwc[2])});
    const ir::Exprs tap = ir::unflatten(column, {size, size, nhwc[3]});
    const Value value = value_at(
        {image, {pixel[0], pixel[1] * step + tap[0] * gap - pad, pixel[2] * step + tap[1] * gap - pad, tap[2]}});
    const ir::Expr real = b.simplify(column < size * size * nhwc[3]);
    act_within(at(target, offsets), select(real, value, convert(0, value.type)), plain_store);
  });
}

}  // namespace tilewright::language
