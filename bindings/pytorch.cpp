// PyTorch's tensors: what DLPack does not say of them, and how to make one quickly.
#include <algorithm>
#include <optional>
#include <utility>

#include "frameworks.h"
#include "runtime/npu.h"
#include "support/shared_library.h"
#include "tilewright/kernel.h"

namespace nb = nanobind;

namespace tilewright::bindings {
namespace {

// What may want to see this thread's operators. Each adds a key to the thread's dispatch set.
class Watchers {
 public:
  explicit Watchers(nb::handle core) : library_(nb::str(core.attr("__file__")).c_str()) {
    // Dispatch modes such as make_fx's, torch.export, torch.jit.trace, and vmap with its kin.
    for (const char* name : {"Python", "PreDispatch", "Tracer", "FuncTorchDynamicLayerFrontMode"})
      keys_.push_back(nb::cast<uint16_t>(nb::int_(core.attr("_dispatch_key_parse")(name))));
  }

  bool any_is_active() const { return std::any_of(keys_.begin(), keys_.end(), is_included_); }

 private:
  SharedLibrary library_;
  // c10::impl::tls_is_dispatch_key_included. Asking through Python can take over a microsecond.
  bool (*is_included_)(uint16_t) =
      library_.symbol<bool(uint16_t)>("_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE");
  std::vector<uint16_t> keys_;
};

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

  bool is_watched() const override {
    if (is_subclass_) return true;
    if (!watchers_) watchers_.emplace(core_);  // only operators need them
    return watchers_->any_is_active();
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
  nb::handle is_neg_ = PyUnicode_InternFromString("is_neg");
  DTypeObjects dtypes_{"torch_dtype"};
  mutable std::optional<Watchers> watchers_;
  bool is_subclass_;
};

}  // namespace

const Framework* make_pytorch(nb::handle type) { return new PyTorch(type); }

}  // namespace tilewright::bindings
