#include "arrays.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <bit>

#include "frameworks.h"
#include "runtime/npu.h"
#include "support/text.h"
#include "tilewright/errors.h"
#include "tilewright/tensor.h"

namespace nb = nanobind;

namespace tilewright::bindings {
namespace {

// NumPy's buffer protocol and its DLPack both refuse the types of ml_dtypes, so this reads its C structures, whose
// leading fields are the same in every release.
class NumPy final : public Framework {
 public:
  void read(nb::handle tensor, TensorView& view, Owners& /*owners*/) const override {
    const Array& array = *reinterpret_cast<const Array*>(tensor.ptr());
    view.data = array.data;
    view.type = type_of(array.descriptor);
    view.shape = view.strides = Dimensions(array.shape, array.rank);
    view.device = host_memory;
    view.read_only = (array.flags & writeable) == 0;
    const int shift = std::countr_zero(static_cast<unsigned>(bits(view.type) / 8));
    for (int axis = 0; axis < array.rank; ++axis) {
      view.strides[axis] = array.strides[axis] >> shift;
      if (view.strides[axis] << shift != array.strides[axis] && view.shape[axis] > 1) {
        throw ArgumentValueError("has a stride that is not a whole number of elements; pass a copy");
      }
    }
  }

  void* stream(nb::handle /*tensor*/, int /*device*/) const override { return nullptr; }

  nb::object allocate(nb::handle /*like*/, TensorView& wanted, void* /*stream*/) const override {
    nb::object array = empty_(to_tuple(stored_shape(wanted)), dtypes_[wanted.type]);
    wanted.data = reinterpret_cast<const Array*>(array.ptr())->data;
    return array;
  }

 private:
  struct Descriptor {
    PyObject head;
    PyTypeObject* scalar_type;
    char kind;
    char letter;
    char byte_order;
  };
  struct Array {
    PyObject head;
    void* data;
    int rank;
    const int64_t* shape;
    const int64_t* strides;  // in bytes
    PyObject* base;
    Descriptor* descriptor;
    int flags;
  };
  static constexpr int writeable = 0x400;

  DType type_of(Descriptor* descriptor) const {
    if (descriptor->byte_order == '>') throw ArgumentTypeError("is big-endian; convert it with astype");
    for (const auto& [scalar_type, type] : seen_) {
      if (scalar_type == descriptor->scalar_type) return type;
    }
    const auto spelling = nb::cast<std::string>(nb::handle(&descriptor->head).attr("name"));
    const std::optional<DType> type = dtype_named(spelling);
    if (!type) throw ArgumentTypeError(concat("holds ", spelling, ", which kernels do not have"));
    if (bits(*type) == 4) throw ArgumentTypeError(concat("holds one ", spelling, " in each byte; pack two, as uint8"));
    Py_INCREF(descriptor->scalar_type);
    return seen_.emplace_back(descriptor->scalar_type, *type).second;
  }

  nb::handle empty_ = keep(nb::module_::import_("numpy").attr("empty"));
  DTypeObjects dtypes_{"numpy_dtype"};
  mutable std::vector<std::pair<PyTypeObject*, DType>> seen_;
};

class DeviceArrays final : public Framework {
 public:
  void read(nb::handle tensor, TensorView& view, Owners& /*owners*/) const override {
    view = nb::cast<const Tensor&>(tensor).view();
  }

  void* stream(nb::handle /*tensor*/, int /*device*/) const override { return device_array_stream(); }

  nb::object allocate(nb::handle /*like*/, TensorView& wanted, void* stream) const override {
    Tensor tensor(wanted.type, wanted.shape, wanted.device, {stream});
    wanted.data = tensor.data();
    return nb::cast(std::move(tensor));
  }
};

// DLManagedTensorVersioned.
struct Versioned {
  static constexpr uint64_t read_only = 1;
  static constexpr uint64_t is_a_copy = 2;
  std::array<uint32_t, 2> version;
  void* context;
  void* deleter;
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

const Framework* make_framework(nb::handle type) {
  if (type.is(nb::type<Tensor>())) return new DeviceArrays();
  const auto kind = nb::cast<std::string>(interop("framework_of")(type));
  if (kind == "numpy") return new NumPy();
  if (kind == "torch") return make_pytorch(type);
  return kind == "dlpack" ? new DLPack(exchange_table_of(type)) : nullptr;
}

}  // namespace

void DLPack::read(nb::handle tensor, TensorView& view, Owners& owners) const {
  nb::dlpack::dltensor described;
  if (table_) {
    if (table_->describe(tensor.ptr(), &described) != 0) throw nb::python_error();
    read_dlpack(described, view);
    return;
  }
  // A capsule that nobody takes over keeps the memory alive, and releases it when it is dropped.
  PyObject* capsule = owners.emplace_back(interop("export")(tensor)).ptr();
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") != 0) {
    const auto* managed = static_cast<const Versioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    read_dlpack(managed->tensor, view);
    view.read_only = (managed->flags & (Versioned::read_only | Versioned::is_a_copy)) != 0;
  } else if (const void* managed = PyCapsule_GetPointer(capsule, "dltensor")) {
    read_dlpack(*static_cast<const nb::dlpack::dltensor*>(managed), view);
  } else {
    throw nb::python_error();
  }
}

void* DLPack::stream(nb::handle tensor, int device) const {
  if (!table_ || runtime::is_npu(device)) return PyLong_AsVoidPtr(nb::int_(interop("current_stream")(tensor)).ptr());
  void* current = nullptr;
  if (table_->current_stream(nb::device::cuda::value, device, &current) != 0) throw nb::python_error();
  return current;
}

// The standard has no way to make a tensor, but its makers can adopt one of ours.
nb::object DLPack::allocate(nb::handle like, TensorView& wanted, void* stream) const {
  if (runtime::is_npu(wanted.device)) throw ArgumentValueError("only PyTorch can make outputs on an NPU; pass them in");
  return DeviceArrays().allocate(like, wanted, stream);
}

nb::object DLPack::finish(nb::handle like, nb::object output) const { return interop("adopt")(like, output); }

const Framework* Framework::of(nb::handle object) {
  static auto& known = *new std::vector<std::pair<nb::handle, const Framework*>>();
  const nb::handle type = object.type();
  for (const auto& [seen, framework] : known) {
    if (seen.is(type)) return framework;
  }
  const Framework* framework = make_framework(type);
  return known.emplace_back(keep(nb::borrow(type)), framework).second;
}

void explaining(FunctionRef<void()> read, FunctionRef<std::string()> name) {
  try {
    read();
  } catch (const ArgumentTypeError& error) {
    throw ArgumentTypeError(concat(name(), ' ', error.what()));
  } catch (const ArgumentValueError& error) {
    throw ArgumentValueError(concat(name(), ' ', error.what()));
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string reason = nb::str(error.value()).c_str();
    throw ArgumentValueError(concat(name(), " cannot be read as a tensor: ", reason.substr(0, reason.find('\n'))));
  }
}

void*& device_array_stream() {
  thread_local void* stream = nullptr;
  return stream;
}

nb::object interop(const char* name) { return nb::module_::import_("tilewright._interop").attr(name); }

nb::tuple to_tuple(const Dimensions& dimensions) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(dimensions.size())));
  if (!tuple.is_valid()) throw nb::python_error();
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(axis), nb::int_(dimensions[axis]).release().ptr());
  }
  return tuple;
}

}  // namespace tilewright::bindings
