// PyTorch's tensors: what DLPack does not say of them, and how to make one quickly.
#include <algorithm>
#include <utility>

#include "frameworks.h"
#include "runtime/npu.h"
#include "tilewright/kernel.h"

namespace nb = nanobind;

namespace tilewright::bindings {
namespace {

class PyTorch final : public DLPack {
 public:
  explicit PyTorch(nb::handle type) : DLPack(exchange_table_of(type)), is_subclass_(!type.is(torch_.attr("Tensor"))) {}

  void read(nb::handle tensor, TensorView& view, Owners& owners) const override {
    DLPack::read(tensor, view, owners);
    // The imaginary part of a conjugate is a view with gaps and a flag for its sign, of which DLPack says nothing.
    bool has_neighbours = false;
    for (size_t axis = 0; axis < view.shape.size(); ++axis)
      has_neighbours |= view.strides[axis] == 1 && view.shape[axis] > 1;
    if (!has_neighbours && nb::getattr(tensor, is_neg_)().is(Py_True))
      throw ArgumentValueError("is negated lazily; pass .resolve_neg()");
  }

  // Not the table's allocator, whose tensors can be neither resized nor recorded on another stream.
  nb::object allocate(nb::handle like, TensorView& wanted, void* /*stream*/) const override {
    const Dimensions shape = stored_shape(wanted);
    const nb::handle type = dtypes_[wanted.type];
    const nb::handle direct = direct_allocator(wanted.device);
    const nb::object tensor = direct.is_none() ? like.attr("new_empty")(to_tuple(shape), nb::arg("dtype") = type)
                                               : direct(to_tuple(shape), to_tuple(contiguous_strides(shape)), type);
    Owners owners;
    TensorView made;
    DLPack::read(tensor, made, owners);
    wanted.data = made.data;
    return tensor;
  }
  nb::object finish(nb::handle /*like*/, nb::object output) const override { return output; }

  bool is_watched(nb::handle tensor) const override {
    const auto holds = [](nb::handle question) { return static_cast<bool>(nb::bool_(question())); };
    return is_subclass_ || nb::getattr(tensor, is_meta_).is(Py_True) ||
           std::any_of(watchers_.begin(), watchers_.end(), holds) ||
           (holds(has_function_mode_) && holds(torch_.attr("_ops").attr("_len_torch_dispatch_stack_pre_dispatch")));
  }

 private:
  // PyTorch counts an empty axis as one element.
  static Dimensions contiguous_strides(const Dimensions& shape) {
    Dimensions strides = shape;
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0;)
      strides[axis] = std::exchange(stride, stride * std::max<int64_t>(shape[axis], 1));
    return strides;
  }

  // What the code of torch.compile allocates with, in a third of the dispatcher's time. It serves the current GPU.
  nb::handle direct_allocator(int device) const {
    if (is_subclass_ || runtime::is_npu(device)) return Py_None;
    if (device == host_memory) return empty_on_cpu_;
    return gpu_count() == 1 || nb::cast<int>(core_.attr("_cuda_getDevice")()) == device ? empty_on_gpu_ : Py_None;
  }

  nb::handle torch_ = keep(nb::module_::import_("torch"));
  nb::handle core_ = keep(torch_.attr("_C"));
  nb::handle empty_on_cpu_ = keep(interop("torch_allocator")("cpu"));
  nb::handle empty_on_gpu_ = keep(interop("torch_allocator")("cuda"));
  // make_fx is one user of the first, and vmap of the second.
  std::array<nb::handle, 3> watchers_{keep(core_.attr("_len_torch_dispatch_stack")),
                                      keep(core_.attr("_are_functorch_transforms_active")),
                                      keep(core_.attr("_is_tracing"))};
  // Tracing before dispatch always comes with one, and this is the quicker question.
  nb::handle has_function_mode_ = keep(core_.attr("_is_torch_function_mode_enabled"));
  nb::handle is_neg_ = PyUnicode_InternFromString("is_neg");
  nb::handle is_meta_ = PyUnicode_InternFromString("is_meta");
  DTypeObjects dtypes_{"torch_dtype"};
  bool is_subclass_;
};

}  // namespace

const Framework* make_pytorch(nb::handle type) { return new PyTorch(type); }

}  // namespace tilewright::bindings
