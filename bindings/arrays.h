// Reads the tensors that a call is given, and makes outputs of the same kind. PyTorch's, NumPy's and our own are read
// without running Python code; any other DLPack tensor goes through `tilewright._interop`.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "support/function_ref.h"
#include "tilewright/tensor_view.h"

namespace tilewright::bindings {

// A kind of tensor. Each lives until the process ends.
class Framework {
 public:
  // Null if the object is not a tensor.
  static const Framework* of(nanobind::handle object);

  virtual ~Framework() = default;

  // Adds to `owners` whatever must live while the view is used. An error's message continues a sentence that names the
  // tensor.
  virtual void read(nanobind::handle tensor, TensorView& view, std::vector<nanobind::object>& owners) const = 0;
  // The stream on which work on this GPU tensor should be queued.
  virtual void* stream(nanobind::handle tensor, int device) const = 0;
  // A new tensor on the device of `like`. Sets `wanted.data`.
  virtual nanobind::object allocate(nanobind::handle like, TensorView& wanted, void* stream) const = 0;
  // Whether the framework must now see what is done to these tensors, as when it is tracing.
  virtual bool is_watched() const { return false; }
  // What the caller gets for an output, once the work that fills it is queued.
  virtual nanobind::object finish(nanobind::handle /*like*/, nanobind::object output) const { return output; }
};

// Reads an argument, and starts the message of any error with its name.
void explaining(FunctionRef<void()> read, FunctionRef<std::string()> name);

// The stream that this thread's DeviceArrays use: the default one, except while a graph is being captured.
void*& device_array_stream();

// A function of `tilewright._interop`.
nanobind::object interop(const char* name);

nanobind::tuple to_tuple(const Dimensions& dimensions);

}  // namespace tilewright::bindings
