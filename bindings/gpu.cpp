// What `tilewright.gpu` offers to programs that have no framework.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "cuda/device.h"
#include "cuda/events.h"
#include "cuda/memory.h"
#include "cuda/nvrtc.h"
#include "dlpack.h"
#include "support/text.h"
#include "tilewright/tensor.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilewright::bindings {
namespace {

void* stream_or_current(uintptr_t stream) { return stream != 0 ? cuda::pointer_to(stream) : device_array_stream(); }

Tensor make_array(const std::vector<int64_t>& shape, nb::handle dtype, int device) {
  const auto spelling = nb::cast<std::string>(interop("dtype_name")(dtype));
  const std::optional<DType> type = dtype_named(spelling);
  if (!type) throw ArgumentTypeError("an array cannot hold " + spelling);
  if (bits(*type) == 4 && (shape.empty() || shape.back() % 2 != 0)) {
    throw ArgumentValueError(concat("the last extent of a ", spelling, " array must be even"));
  }
  return {*type, Dimensions(shape.data(), shape.size()), device};
}

Tensor from_numpy(nb::handle source, int device) {
  const nb::object array = nb::module_::import_("numpy").attr("asarray")(source, "order"_a = "C");
  std::vector<nb::object> owners;
  TensorView view;
  Framework::of(array)->read(array, view, owners);
  const nb::gil_scoped_release unlocked;
  Tensor tensor(view.type, view.shape, device);
  tensor.copy_from(view.data);
  return tensor;
}

nb::object to_numpy(const Tensor& tensor) {
  const nb::object like = nb::module_::import_("numpy").attr("empty")(0);
  TensorView view = tensor.view();
  nb::object array = Framework::of(like)->allocate(like, view, nullptr);
  {
    const nb::gil_scoped_release unlocked;
    tensor.copy_to(view.data, {device_array_stream()});
  }
  return array;
}

int dlpack_device(const TensorView& view) {
  return view.device == host_memory ? nb::device::cpu::value : nb::device::cuda::value;
}

nb::object to_capsule(nb::handle self, const nb::kwargs& options) {
  const TensorView& view = nb::cast<const Tensor&>(self).view();
  // An array does not know the stream that last wrote it, so the consumer's stream cannot wait for just that.
  if (view.device != host_memory) cuda::synchronize(view.device);
  const std::vector<size_t> shape(view.shape.begin(), view.shape.end());
  const nb::ndarray<nb::array_api> array(view.data, shape.size(), shape.data(), self, view.strides.begin(),
                                         to_dlpack(view.type), dlpack_device(view), std::max(view.device, 0));
  const nb::object version = options.attr("get")("max_version");
  return nb::cast(array, nb::rv_policy::reference).attr("__dlpack__")("max_version"_a = version);
}

void bind_device_array(nb::module_& module) {
  nb::class_<Tensor>(module, "DeviceArray", "A row-major array on a GPU. Kernels that are given these return these.")
      .def(
          "__init__",
          [](Tensor* self, const std::vector<int64_t>& shape, nb::handle dtype, int device) {
            new (self) Tensor(make_array(shape, dtype, device));
          },
          "shape"_a, "dtype"_a, "device"_a = 0)
      .def_static("from_numpy", from_numpy, "array"_a, "device"_a = 0)
      .def("numpy", to_numpy, "A copy in host memory.")
      .def(
          "zero_", [](const Tensor& self, uintptr_t stream) { self.zero({stream_or_current(stream)}); }, "stream"_a = 0,
          Unlocked())
      .def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.view().shape); })
      .def_prop_ro("dtype", [](const Tensor& self) { return interop("dtype")(name(self.view().type)); })
      .def_prop_ro("device", [](const Tensor& self) { return self.view().device; })
      .def("stride", [](const Tensor& self) { return to_tuple(self.view().strides); })
      .def("data_ptr", [](const Tensor& self) { return cuda::address_of(self.data()); })
      .def("__dlpack__", to_capsule)
      .def("__dlpack_device__", [](const Tensor& self) {
        return nb::make_tuple(dlpack_device(self.view()), std::max(self.view().device, 0));
      });
}

void capture(cuda::Graph* self, const nb::callable& work, int device) {
  new (self) cuda::Graph(device, [&](cuda::Handle stream) {
    struct Restore {
      void* previous;
      ~Restore() { device_array_stream() = previous; }
    } const restore{std::exchange(device_array_stream(), stream)};
    work();
  });
}

}  // namespace

void bind_gpu(nb::module_& module) {
  nb::class_<cuda::Device>(module, "Device")
      .def_ro("index", &cuda::Device::index)
      .def_ro("name", &cuda::Device::name)
      .def_prop_ro("architecture", [](const cuda::Device& self) { return self.chip.architecture; })
      .def_ro("processors", &cuda::Device::processors)
      .def_ro("memory_bytes", &cuda::Device::memory_bytes)
      .def_ro("l2_bytes", &cuda::Device::l2_bytes);
  module.def("devices", cuda::devices, Unlocked(), "The GPUs, of which there are none where there is no driver.");
  module.def("synchronize", cuda::synchronize, "device"_a = 0, Unlocked(), "Waits for all work on a GPU.");
  module.def("shared_bytes", [](int architecture) { return gpu::Chip{architecture}.shared_bytes(); });
  module.def(
      "driver_version",
      [] {
        cuda::api();
        return concat(cuda::driver_version() / 1000, '.', cuda::driver_version() % 1000 / 10);
      },
      "The newest CUDA that the driver runs, such as '13.0'. Raises TargetError if it does not start.");

  nb::class_<cuda::NvrtcInfo>(module, "NvrtcInfo")
      .def_ro("path", &cuda::NvrtcInfo::path)
      .def_prop_ro("version", [](const cuda::NvrtcInfo& self) { return concat(self.major, '.', self.minor); });
  module.def("nvrtc_info", cuda::nvrtc, "Which NVRTC is used. Raises TargetError if there is none.");
  module.def("set_package_folders", [](const nb::list& paths) {
    std::vector<std::string> folders;
    for (const nb::handle path : paths) folders.emplace_back(nb::cast<nb::bytes>(path).c_str());
    cuda::set_package_folders(std::move(folders));
  });

  nb::class_<cuda::Event>(module, "Event", "A moment in a stream's work.")
      .def(nb::init<int>(), "device"_a = 0)
      .def(
          "record", [](const cuda::Event& self, uintptr_t stream) { self.record(stream_or_current(stream)); },
          "stream"_a = 0)
      .def("synchronize", &cuda::Event::synchronize, Unlocked())
      .def("elapsed_time", &cuda::Event::milliseconds_until, Unlocked(), "Milliseconds until a later event.");
  nb::class_<cuda::Graph>(module, "Graph", "The calls on DeviceArrays that a function makes, captured for replay.")
      .def("__init__", capture, "work"_a, "device"_a = 0)
      .def(
          "launch", [](const cuda::Graph& self, uintptr_t stream) { self.launch(stream_or_current(stream)); },
          "stream"_a = 0, Unlocked());
  bind_device_array(module);
}

}  // namespace tilewright::bindings
