// What the kinds of tensor in arrays.h are built from.
#pragma once

#include <nanobind/stl/string_view.h>

#include <array>

#include "arrays.h"
#include "dlpack.h"

namespace tilewright::bindings {

using Owners = std::vector<nanobind::object>;

// Python's lock guards all that is remembered here. Nothing is freed, as the interpreter may be gone by then.
inline nanobind::handle keep(nanobind::object object) { return object.release(); }

// A framework's object for each DType, asked of `_interop` once.
class DTypeObjects {
 public:
  explicit DTypeObjects(const char* maker) : maker_(maker) {}
  nanobind::handle operator[](DType type) const {
    nanobind::handle& object = objects_[static_cast<size_t>(type)];
    if (!object) object = keep(interop(maker_)(name(type)));
    return object;
  }

 private:
  const char* maker_;
  mutable std::array<nanobind::handle, static_cast<size_t>(DType::Float64) + 1> objects_;
};

// The frameworks hold four-bit elements in bytes.
inline Dimensions stored_shape(const TensorView& view) {
  Dimensions shape = view.shape;
  if (bits(view.type) == 4) shape[shape.size() - 1] /= 2;
  return shape;
}

// Anything with `__dlpack__`, through its exchange table if it has one.
class DLPack : public Framework {
 public:
  explicit DLPack(const ExchangeTable* table) : table_(table) {}

  void read(nanobind::handle tensor, TensorView& view, Owners& owners) const override;
  void* stream(nanobind::handle tensor, int device) const override;
  nanobind::object allocate(nanobind::handle like, TensorView& wanted, void* stream) const override;
  nanobind::object finish(nanobind::handle like, nanobind::object output) const override;

 private:
  const ExchangeTable* table_;
};

// For torch.Tensor, or a subclass of it.
const Framework* make_pytorch(nanobind::handle type);

}  // namespace tilewright::bindings
