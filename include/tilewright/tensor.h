#pragma once

#include <memory>

#include "tilewright/tensor_view.h"

namespace tilewright {

// A row-major tensor that owns its memory, for programs that have no framework. Copies share the memory.
class Tensor {
 public:
  // The elements start out unspecified.
  Tensor(DType type, const Dimensions& shape, int device = host_memory);
  // On a GPU, allocates and frees in the order of `stream`, which is far quicker. The stream must outlive the tensor.
  Tensor(DType type, const Dimensions& shape, int device, Stream stream);

  const TensorView& view() const { return view_; }
  operator Argument() const { return view_; }
  template <class Element = void>
  Element* data() const {
    return static_cast<Element*>(view_.data);
  }
  size_t bytes() const { return view_.spanned_bytes(); }

  // Each copies `bytes()` from or to host memory, after the stream's earlier work, and returns when it is done.
  void copy_from(const void* host, Stream stream = {}) const;
  void copy_to(void* host, Stream stream = {}) const;
  void zero(Stream stream = {}) const;

 private:
  TensorView view_;
  std::shared_ptr<void> memory_;
};

}  // namespace tilewright
