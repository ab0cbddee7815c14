#include "tilewright/tensor_view.h"

#include <algorithm>

#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright {

void Dimensions::refuse_more() { throw ArgumentValueError(concat("a tensor may have at most ", capacity, " axes")); }

TensorView::TensorView(void* data, DType type, const Dimensions& shape, int device)
    : data(data), type(type), shape(shape), strides(shape), device(device) {
  constexpr int64_t most_elements = int64_t{1} << 56;  // so that a count of bits never overflows
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    if (shape[axis] < 0 || __builtin_mul_overflow(stride, shape[axis], &stride) || stride > most_elements) {
      throw ArgumentValueError(concat("no tensor can have the shape (", join(shape), ")"));
    }
  }
}

TensorView::TensorView(const void* data, DType type, const Dimensions& shape, int device)
    : TensorView(const_cast<void*>(data), type, shape, device) {
  read_only = true;
}

bool TensorView::empty() const { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

int64_t TensorView::spanned_elements() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
    last += (shape[axis] - 1) * strides[axis];
  }
  return last + 1;
}

int64_t TensorView::spanned_bytes() const { return (spanned_elements() * bits(type) + 7) / 8; }

}  // namespace tilewright
