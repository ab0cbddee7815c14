// What concerns the whole process: where kernels print, Ctrl-C, and the cache.
#include <nanobind/stl/string.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>

#include "bindings.h"
#include "runtime/cache.h"
#include "runtime/host.h"
#include "tilewright/errors.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilewright::bindings {
namespace {

// Only the main thread hears Ctrl-C. It passes that on to the threads that compile for it, through one of these.
struct StopSignal {
  std::shared_ptr<std::atomic<bool>> raised = std::make_shared<std::atomic<bool>>();
};

unsigned long main_thread = 0;
thread_local std::optional<StopSignal> obeyed;

void check_interrupt() {
  if (obeyed && *obeyed->raised) throw Error("the compile was stopped");
  if (PyThread_get_thread_ident() != main_thread) return;
  // Taking Python's lock may mean waiting for another thread.
  static std::chrono::steady_clock::time_point next_check;
  if (std::chrono::steady_clock::now() < next_check) return;
  const nb::gil_scoped_acquire locked;
  next_check = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void connect_to_python() {
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  runtime::set_host({
      .write_output =
          [](std::string_view text) {
            const nb::gil_scoped_acquire locked;
            const nb::object line = nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
            nb::module_::import_("builtins").attr("print")(line, "end"_a = "");
          },
      .check_interrupt = check_interrupt,
  });
}

void bind_cache(nb::module_& module) {
  nb::class_<runtime::CacheUsage>(module, "CacheUsage")
      .def_ro("entries", &runtime::CacheUsage::entries)
      .def_ro("bytes", &runtime::CacheUsage::bytes)
      .def_ro("limit", &runtime::CacheUsage::limit);
  module.def("cache_usage", runtime::cache_usage, Unlocked());
  module.def("clear_cache", runtime::clear_cache, Unlocked());
  module.def("cache_enabled", runtime::cache_enabled);
  module.def("set_cache_enabled", runtime::set_cache_enabled);
  module.def("cache_folder", [] { return nb::steal(PyUnicode_DecodeFSDefault(runtime::cache_folder().c_str())); });
  module.def("cache_obstacle", [] { return nb::steal(PyUnicode_DecodeFSDefault(runtime::cache_obstacle().c_str())); });
}

}  // namespace

void bind_process(nb::module_& module) {
  connect_to_python();
  bind_cache(module);
  nb::class_<StopSignal>(module, "StopSignal")
      .def(nb::init())
      .def(
          "obey", [](const StopSignal& self) { obeyed = self; }, "Has this thread's compiles end once it is raised.")
      .def("raise_", [](const StopSignal& self) { *self.raised = true; });
}

}  // namespace tilewright::bindings
