// What a core's scalar program queues on its pipes: transfers, flags and locks.
#include <algorithm>

#include "language/ascend/dialect.h"
#include "language/builder.h"
#include "language/control.h"
#include "language/debug.h"

namespace tilewright::ascend {

using namespace ir;
using language::builder;
using language::refuse;

namespace {

std::vector<size_t> long_axes(const Slice& slice) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < slice.extents.size(); ++axis) {
    if (!is_constant(slice.extents[axis], 1)) axes.push_back(axis);
  }
  return axes;
}

struct Axis {
  Expr extent;
  Expr tile_stride;
  Expr tensor_stride;
  size_t in_tile;
  size_t in_tensor;
};

// Cuts the boxes down to what lies within the tensor, and returns their long axes. `exists` is false if nothing does.
std::vector<Axis> clip(Slice& tile, Slice& tensor, Expr& exists) {
  language::Builder& b = builder();
  const std::vector<size_t> in_tile = long_axes(tile);
  std::vector<Axis> axes;
  for (size_t axis = 0; axis < tensor.extents.size(); ++axis) {
    Expr& start = tensor.corner.indices[axis];
    const Expr& size = tensor.buffer()->shape[axis];
    if (is_constant(tensor.extents[axis], 1)) {
      exists = exists && shortened(start >= 0) && shortened(start < size);
      continue;
    }
    const size_t other = in_tile[axes.size()];
    const Expr skipped = shortened(maximum(0 - start, 0));
    Expr extent =
        shortened(minimum(shortened(minimum(tensor.extents[axis], tile.extents[other])), size - start) - skipped);
    if (!extent.is(Op::Constant)) extent = b.let(extent, "count");
    start = start + skipped;
    tile.corner.indices[other] = tile.corner.indices[other] + skipped;
    exists = exists && shortened(extent > 0);
    axes.push_back({extent, tile.buffer()->strides[other], tensor.buffer()->strides[axis], other, axis});
  }
  return axes;
}

void check_in_tile(const Slice& tile, const std::vector<Axis>& axes) {
  Exprs extents(tile.extents.size(), 1);
  for (const Axis& axis : axes) extents[axis.in_tile] = axis.extent;
  Expr fits = boolean(true);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Expr& start = tile.corner.indices[axis];
    fits = fits && start >= 0 && start + extents[axis] <= tile.buffer()->shape[axis];
  }
  insist(fits, concat("this copy reaches past the end of ", tile.buffer()->name));
}

void emit_transfer(Command command, Slice tile, Slice tensor, std::vector<Axis> axes, Transfer transfer) {
  language::Builder& b = builder();
  Expr length = 1;
  while (!axes.empty() && b.proves(eq(axes.back().tile_stride, length) && eq(axes.back().tensor_stride, length))) {
    length = length * axes.back().extent;
    axes.pop_back();
  }
  Axis rows{1, length, length};
  if (!axes.empty() && as_integer(tile.extents[axes.back().in_tile]).value_or(0) <= most_rows) {
    rows = axes.back();
    axes.pop_back();
  }
  for (const Axis& axis : axes) {
    const Expr index = language::begin_for(0, axis.extent).expr;
    tile.corner.indices[axis.in_tile] = tile.corner.indices[axis.in_tile] + index;
    tensor.corner.indices[axis.in_tensor] = tensor.corner.indices[axis.in_tensor] + index;
  }
  const int unit = block_bytes * 8 / bits(tile.buffer()->type);
  const std::string& name = tile.buffer()->name;
  insist(eq(offset_of(tile.corner) % unit, 0), concat("a copy must start on a multiple of 32 bytes in ", name,
                                                      "\nhelp: start at a multiple of ", unit, " elements"));
  const Expr packed = transfer.pad.defined() ? boolean(false) : eq(rows.tile_stride, length);
  insist(rows.extent <= 1 || eq(rows.tile_stride % unit, 0) || packed,
         concat("the rows of ", name, " must be a multiple of 32 bytes apart, unless all of each is copied\n",
                "help: round its last extent up to a multiple of ", unit));
  insist(rows.extent <= most_rows, concat("a copy has at most ", most_rows, " rows"));
  transfer = {address_of(tile.corner),
              address_of(tensor.corner),
              rows.extent,
              length,
              rows.tile_stride,
              rows.tensor_stride,
              transfer.cache,
              std::nullopt,
              transfer.pad};
  b.emit(call_of(command, transfer.arguments()));
}

Pipe pipe_named(std::string_view name, bool allow_all = false) {
  const auto* last = pipe_names + static_cast<int>(Pipe::All) + (allow_all ? 1 : 0);
  const auto* found = std::find(pipe_names, last, name);
  if (found == last) {
    refuse("'", name, "' is not a pipe\nhelp: use one of ", join(std::vector(pipe_names, last)));
  }
  const auto pipe = static_cast<Pipe>(found - pipe_names);
  return in_cube_side() ? on_cube(pipe) : pipe;
}

Expr checked_id(const Value& id, int count) {
  const Expr number = builder().pin(language::as_index(id, "an id"), "id");
  insist(number >= 0 && number < count, concat("this id must be from 0 to ", count - 1));
  return cast(number, DType::Int32);
}

}  // namespace

Expr shortened(const Expr& expr) {
  const Expr simple = builder().simplify(expr);
  return simple->size <= expr->size ? simple : expr;
}

void insist(const Expr& rule, const std::string& message) {
  const language::Builder& b = builder();
  if (b.proves(rule)) return;
  if (b.proves(!rule)) refuse(message);
  language::device_assert(rule, message, false);
}

void transfer(const Slice& source, const Slice& target, const Value& pad, const Value& cache) {
  language::Builder& b = builder();
  const bool loads = source.memory() == Memory::Global;
  if ((loads ? target : source).memory() != Memory::Shared || (loads ? source : target).memory() != Memory::Global) {
    refuse("outside a vector function, T.copy goes between a tensor and a T.alloc_shared tile\n",
           "help: put this copy under `with T.SimtVF()`");
  }
  const DType type = source.buffer()->type;
  if (type != target.buffer()->type) {
    refuse("a transfer cannot convert ", type, " to ", target.buffer()->type,
           "\nhelp: copy it as it is, and convert it in a vector function");
  }
  if (bits(type) < 8) refuse("transfers of ", type, " are not supported\nhelp: view it as uint8");
  if (pad.defined() && !loads) refuse("pad_value applies only to a copy into UB");

  Slice from = as_box(source, target), to = as_box(target, source);
  if (from.form == Slice::Form::Whole && to.form == Slice::Form::Whole && !same(from.extents, to.extents)) {
    insist(eq(product(from.extents), product(to.extents)),
           concat(from, " and ", to, " must have equally many elements\nhelp: name a slice, or the corner of a tile"));
    const Values flat = {product((loads ? to : from).extents)};
    from = language::view(from.buffer(), flat);
    to = language::view(to.buffer(), flat);
  }
  const std::vector<size_t> read = long_axes(from), written = long_axes(to);
  bool fits = read.size() == written.size();
  for (size_t i = 0; fits && i < read.size(); ++i) fits = !b.proves(to.extents[written[i]] < from.extents[read[i]]);
  if (!fits) {
    refuse("cannot copy ", from, " (", language::shape_text(from.extents), ") to ", to, " (",
           language::shape_text(to.extents), ")\nhelp: give both sides the same extents");
  }

  Slice &tile = loads ? to : from, &tensor = loads ? from : to;
  Transfer options{.cache = cache.defined() ? language::static_integer(cache, "l2_cache_ctrl") : loads ? 0 : 4};
  if (pad.defined()) options.pad = b.pin(language::convert(pad, type).expr, "pad");
  Expr exists = boolean(true);
  const std::vector<Axis> axes = clip(tile, tensor, exists);
  if (is_constant(exists, 0)) return;
  const int outside = language::depth();
  language::begin_if(exists);
  check_in_tile(tile, axes);
  emit_transfer(loads ? Command::Load : Command::Store, tile, tensor, axes, options);
  while (language::depth() > outside) language::end();
}

void annotate_versions(const Buffer& tile, int versions) {
  expect_region(Region::Scalar, "T.annotate_buffer_versions");
  if (tile->memory() != Memory::Shared) refuse(tile->name, " is not a tile, so it has no versions");
  if (versions < 1 || versions > flags_per_pair)
    refuse("a buffer has from 1 to ", flags_per_pair, " versions, not ", versions);
  builder().emit(call_of(Command::Versions, {address_of(whole(tile).corner), versions}));
}

void drain(std::string_view pipe) {
  expect_region(Region::Scalar, "T.ascend_pipe_barrier");
  builder().emit(call_of(Command::Drain, {encoded(pipe_named(pipe, true))}));
}

void flag(bool wait, std::string_view event, const Value& id) {
  expect_region(Region::Scalar, "a flag");
  const size_t middle = event.find('_');
  if (middle == std::string_view::npos) refuse("'", event, "' is not an event\nhelp: name two pipes, as in MTE2_V");
  Pipe from = pipe_named(concat("PIPE_", event.substr(0, middle))),
       to = pipe_named(concat("PIPE", event.substr(middle)));
  if (from == to) refuse("a flag joins two different pipes\nhelp: use T.ascend_pipe_barrier");
  if (is_cubes(from) || is_cubes(to)) from = on_cube(from), to = on_cube(to);
  if (is_cubes(from) != is_cubes(to)) {
    refuse("no core has both ", name_of(from), " and ", name_of(to), "\nhelp: use T.ascend_cross_core_set_flag");
  }
  const Exprs arguments = {encoded(from), encoded(to), checked_id(id, flags_per_pair)};
  builder().emit(call_of(wait ? Command::WaitFlag : Command::SetFlag, arguments));
}

void lock(bool releases, std::string_view pipe, const Value& id) {
  expect_region(Region::Scalar, "a lock");
  const Exprs arguments = {encoded(pipe_named(pipe)), checked_id(id, locks_per_core)};
  builder().emit(call_of(releases ? Command::Unlock : Command::Lock, arguments));
}

void cross_core_flag(bool wait, int mode, std::string_view name, const Value& id) {
  expect_region(Region::Scalar, "a cross-core flag");
  if (mode < 0 || mode == 3 || mode > 4) refuse("there is no cross-core mode ", mode, "\nhelp: use 0, 1, 2 or 4");
  const auto meeting = static_cast<Meeting>(mode);
  const Pipe pipe = pipe_named(name);
  if (!wait && name == "PIPE_S" && meeting != Meeting::CubeAndOne)
    refuse("PIPE_S cannot arrive at a cross-core flag of mode ", mode, "\nhelp: name the pipe that wrote the data");
  if (meeting == Meeting::BothVectors && is_cubes(pipe))
    refuse("mode 1 joins the two vector cores, without the cube\nhelp: use mode 2");
  const int ids = cross_core_flags * (meeting == Meeting::CubeAndOne && is_cubes(pipe) ? 2 : 1);
  builder().emit(call_of(wait ? Command::AwaitCores : Command::Arrive, {encoded(pipe), checked_id(id, ids), mode}));
}

void thread_fence() {
  expect_region(Region::Simt, "T.ascend_threadfence");
  builder().emit(call_of(Command::ThreadFence));
}

}  // namespace tilewright::ascend
