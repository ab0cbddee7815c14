#include "gpu/bulk_copy.h"

#include <algorithm>
#include <limits>

#include "analysis/simplify.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

constexpr int64_t longest_side = 256;
constexpr int64_t most_boxes = 64;

bool is_known_to_host(const Expr& expr, const Function& function) {
  return !contains(expr, [&](const Expr& part) {
    if (!part.is(Op::Variable)) return part->buffer != nullptr;
    return std::none_of(function.sizes.begin(), function.sizes.end(),
                        [&](const Var& size) { return same(size, part); }) &&
           std::none_of(function.parameters.begin(), function.parameters.end(),
                        [&](const Parameter& p) { return same(p.scalar, part); });
  });
}

bool has_tensor_map(const Buffer& tensor, const Lowering& lowering) {
  const int64_t chunk = 128 / bits(tensor->type);
  const auto& safe_values = lowering.source->safe_values;
  if (std::any_of(safe_values.begin(), safe_values.end(),
                  [&](const auto& entry) { return entry.first == tensor->storage; }))
    return false;
  if (tensor->rank() == 0 || tensor->rank() > 5 || bits(tensor->type) < 8 || !lowering.is_aligned(tensor->storage))
    return false;
  for (size_t axis = 0; axis < tensor->rank(); ++axis) {
    const Expr& stride = tensor->strides[axis];
    if (!is_known_to_host(tensor->shape[axis], *lowering.function) || !is_known_to_host(stride, *lowering.function))
      return false;
    if (lowering.facts.range(tensor->shape[axis]).max > std::numeric_limits<int32_t>::max() &&
        !lowering.assumptions.small)
      return false;
    if (as_integer(tensor->shape[axis]) > std::numeric_limits<int32_t>::max()) return false;
    if (axis + 1 == tensor->rank() ? !is_constant(stride, 1) : !lowering.facts.divides(chunk, stride)) return false;
  }
  return true;
}

// The one axis along which the element moves with `var`, by one. Takes the variable out of the element.
std::optional<size_t> take_axis(Element& element, const Var& var) {
  std::optional<size_t> found;
  for (size_t axis = 0; axis < element.indices.size(); ++axis) {
    const std::optional<analysis::Affine> form = analysis::affine_in(element.indices[axis], var);
    if (form && form->stride == 0) continue;
    if (!form || form->stride != 1 || found) return std::nullopt;
    element.indices[axis] = form->rest;
    found = axis;
  }
  return found;
}

int64_t largest_part(int64_t extent, int64_t multiple) {
  for (int64_t part = std::min(extent, longest_side); part > 0; --part) {
    if (extent % part == 0 && (part == extent || part % multiple == 0)) return part;
  }
  return 0;
}

// An index far outside the tensor must not wrap into it.
Expr as_coordinate(const Expr& index) {
  if (index->type == DType::Int32) return index;
  constexpr int32_t limit = std::numeric_limits<int32_t>::max() - (1 << 16);
  return cast(minimum(maximum(cast(index, DType::Int64), -limit), limit), DType::Int32);
}

}  // namespace

std::optional<BulkTransfer> BulkTransfer::match(const Parallel& loop, const Element& shared, const Element& global,
                                                const Lowering& lowering, const Facts& here) {
  const Buffer& tile = shared.buffer;
  if (!lowering.chip.is_hopper() || !lowering.function->options.allow_bulk_copies || !loop.allow_bulk)
    return std::nullopt;
  if (tile->type != global.buffer->type || !has_tensor_map(global.buffer, lowering)) return std::nullopt;

  BulkTransfer result;
  result.shared_ = shared;
  result.global_ = global;
  std::vector<Axis>& axes = result.axes_;
  for (size_t i = 0; i < loop.vars.size(); ++i) {
    const std::optional<size_t> near = take_axis(result.shared_, loop.vars[i]);
    const std::optional<size_t> far = take_axis(result.global_, loop.vars[i]);
    if (!near || !far) return std::nullopt;
    axes.push_back({tile->rank() - 1 - *near, *far, known(loop.extents[i]), 1});
  }
  std::sort(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) { return a.shared < b.shared; });
  const auto out_of_order = [](const Axis& a, const Axis& b) { return a.shared == b.shared || a.global <= b.global; };
  if (std::adjacent_find(axes.begin(), axes.end(), out_of_order) != axes.end()) return std::nullopt;

  const int64_t chunk = 128 / bits(tile->type);
  Axis& columns = axes[0];
  if (columns.shared != 0 || columns.global + 1 != global.indices.size() || columns.extent % chunk != 0)
    return std::nullopt;
  if (!here.divides(chunk, result.global_.indices.back())) return std::nullopt;

  // A box lies in shared memory with no gaps, from a multiple of 128 bytes.
  const int64_t row = known(tile->shape.back());
  const bool has_rows = axes.size() > 1 && axes[1].shared == 1;
  if (const auto found = lowering.swizzles.find(tile->storage); found != lowering.swizzles.end()) {
    const layout::Swizzle& swizzle = found->second;
    columns.box = swizzle.bytes * 8 / bits(tile->type);
    if (!has_rows || swizzle.row_bytes != row * bits(tile->type) / 8 || swizzle.rows != known(tile->shape.end()[-2]))
      return std::nullopt;
    if (columns.extent % columns.box != 0 || !here.divides(columns.box, result.shared_.indices.back()) ||
        !here.divides(8, result.shared_.indices.end()[-2]))
      return std::nullopt;
    axes[1].box = largest_part(axes[1].extent, 8);
    result.swizzle_bytes_ = swizzle.bytes;
  } else {
    columns.box = largest_part(columns.extent, 8 * chunk);
    if (has_rows && columns.box == row) axes[1].box = largest_part(axes[1].extent, 8);
    if (alignment_of(result.shared_, 8 * chunk, here) != 8 * chunk) return std::nullopt;
  }
  int64_t boxes = 1;
  for (const Axis& axis : axes) {
    if (axis.box == 0) return std::nullopt;
    const int64_t pitch = axis.box * known(tile->strides[tile->rank() - 1 - axis.shared]);
    if (result.swizzle_bytes_ == 0 && axis.box < axis.extent && pitch % (8 * chunk) != 0) return std::nullopt;
    boxes *= axis.extent / axis.box;
  }
  return boxes <= most_boxes ? std::optional(result) : std::nullopt;
}

int64_t BulkTransfer::bytes() const {
  int64_t total = bits(shared_.buffer->type) / 8;
  for (const Axis& axis : axes_) total *= axis.extent;
  return total;
}

Block BulkTransfer::issue(const Element& shared_corner, const std::optional<Element>& barrier, bool add,
                          const Location& where, Lowering& lowering) const {
  TensorMap map{global_.buffer, std::vector<int64_t>(global_.indices.size(), 1), swizzle_bytes_, rounds_};
  for (const Axis& axis : axes_) map.box[axis.global] = axis.box;
  std::vector<TensorMap>& maps = lowering.kernel.maps;
  const auto index = std::find_if(maps.begin(), maps.end(),
                                  [&](const TensorMap& other) {
                                    return other.buffer == map.buffer && other.box == map.box &&
                                           other.swizzle_bytes == map.swizzle_bytes && other.rounds_to_tf32 == rounds_;
                                  }) -
                     maps.begin();
  if (index == maps.size()) maps.push_back(map);
  lowering.remark(Remark::Kind::Choice, where,
                  concat("TMA ",
                         barrier ? "load"
                         : add   ? "sum"
                                 : "store",
                         " in boxes of ", join(map.box, " x ")));

  BulkCopy copy{static_cast<int>(index), global_, shared_corner, barrier, add};
  for (Expr& coordinate : copy.global.indices) coordinate = as_coordinate(coordinate);
  std::vector<Var> boxes;
  for (const Axis& axis : axes_) {
    const Expr step = boxes.emplace_back(variable("box")) * axis.box;
    Expr& near = copy.shared.indices[copy.shared.indices.size() - 1 - axis.shared];
    near = near + step;
    copy.global.indices[axis.global] = copy.global.indices[axis.global] + step;
  }
  Block result = {stmt(copy, where)};
  for (size_t i = 0; i < axes_.size(); ++i)
    result = repeat(boxes[i], axes_[i].extent / axes_[i].box, LoopKind::Unrolled, result, where);
  return result;
}

Stmt sole_statement(const Parallel& loop) {
  ExprMap<Expr> values;
  for (const Stmt& statement : loop.body) {
    if (statement == loop.body.back()) return substitute(Block{statement}, values)[0];
    const auto* let = statement->as<Let>();
    if (!let) break;
    values[let->var] = substitute(let->value, values);
  }
  return nullptr;
}

Block issue_requested_loads(const Block& body, Lowering& lowering) {
  return analysis::rewrite_with_facts(body, lowering.facts, [&](const Stmt& statement, const Facts& here) -> Block {
    const auto* loop = statement->as<Parallel>();
    if (!loop || !loop->completes_on) return {statement};
    const Location& where = statement->where;
    const Stmt sole = sole_statement(*loop);
    const auto* store = sole ? sole->as<Store>() : nullptr;
    std::optional<BulkTransfer> transfer;
    if (store && is_shared(store->target) && store->value.is(Op::Load) && is_global(store->value->element())) {
      transfer = BulkTransfer::match(*loop, store->target, store->value->element(), lowering, here);
    }
    // Whichever threads arrive next must find the copy done, or its bytes expected.
    const Stmt meet = stmt(Barrier{}, where);
    if (!transfer) {
      Parallel plain = *loop;
      plain.completes_on.reset();
      return {stmt(plain, where), meet};
    }
    Block issue = {stmt(Mbarrier{Mbarrier::Kind::Expect, *loop->completes_on, transfer->bytes()}, where)};
    append(issue, transfer->issue(transfer->shared_corner(), loop->completes_on, false, where, lowering));
    return {stmt(If{eq(lowering.thread(), lowering.threads(here).first), issue}, where), meet};
  });
}

}  // namespace tilewright::gpu
