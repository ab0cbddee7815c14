#include "ir/expr.h"
#include "support/numbers.h"

namespace tilewright::ir {

Buffer make_buffer(std::string name, Memory memory, DType type, Exprs shape, Location declared, Exprs strides) {
  Storage storage = std::make_shared<const StorageNode>(StorageNode{name, memory, type, shape, std::move(declared)});
  return make_view(std::move(name), std::move(storage), type, std::move(shape), std::move(strides));
}

Buffer make_view(std::string name, Storage storage, DType type, Exprs shape, Exprs strides) {
  if (strides.empty()) strides = row_major_strides(shape);
  return std::make_shared<const BufferNode>(
      BufferNode{std::move(name), std::move(storage), type, std::move(shape), std::move(strides)});
}

Buffer zeroed(const Buffer& scratch) {
  StorageNode storage = *scratch->storage;
  storage.zeroed = true;
  return make_view(scratch->name, std::make_shared<const StorageNode>(std::move(storage)), scratch->type,
                   scratch->shape);
}

Buffer streamed(const Buffer& view) {
  BufferNode hinted = *view;
  hinted.streamed = true;
  return std::make_shared<const BufferNode>(std::move(hinted));
}

Exprs row_major_strides(const Exprs& shape) {
  Exprs strides(shape.size());
  Expr stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    // A product with a run-time size may pass 2^31. `offset_of` narrows it again where that is safe.
    const bool fits = is_constant(stride, 1) || (stride.is(Op::Constant) && shape[axis].is(Op::Constant));
    stride = fits ? product({stride, shape[axis]}) : cast(stride, DType::Int64) * shape[axis];
  }
  return strides;
}

int64_t bytes_of(const Storage& storage) { return ceil_div(known(product(storage->shape)) * bits(storage->type), 8); }

namespace {

// A product of sizes, computed in `type`.
Expr retyped(const Expr& stride, DType type) {
  if (stride.is(Op::Mul)) return retyped(stride[0], type) * retyped(stride[1], type);
  return cast(stride.is(Op::Cast) && stride[0]->type == DType::Int32 ? stride[0] : stride, type);
}

}  // namespace

Expr offset_of(const Element& element, DType type) {
  Expr offset = integer(0, type);
  for (size_t axis = 0; axis < element.indices.size(); ++axis) {
    offset = offset + cast(element.indices[axis], type) * retyped(element.buffer->strides[axis], type);
  }
  return offset;
}

Exprs unflatten(const Expr& offset, const Exprs& shape) {
  Exprs indices(shape.size());
  Expr rest = offset;
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = axis == 0 ? rest : rest % shape[axis];
    if (axis > 0) rest = rest / shape[axis];
  }
  return indices;
}

}  // namespace tilewright::ir
