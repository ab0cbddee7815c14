#include "tilewright/errors.h"

#include <cstring>
#include <string>

#include "bindings.h"

namespace nb = nanobind;

namespace tilewright::bindings {
namespace {

// Has Python raise `type` for each `Kind`. A later translation goes before an earlier one.
template <class Kind>
void translate(nb::handle type) {
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Kind& error) {
          // Messages quote paths and other tools' output, which need not be UTF-8.
          const auto text = nb::steal(PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "replace"));
          if (text) PyErr_SetObject(static_cast<PyObject*>(python_type), text.ptr());
        }
      },
      type.ptr());
}

template <class Kind>
nb::handle define(nb::module_& module, const char* name, nb::handle base, const char* doc) {
  const nb::handle type =
      PyErr_NewExceptionWithDoc((std::string("tilewright.") + name).c_str(), doc, base.ptr(), nullptr);
  if (!type) throw nb::python_error();
  module.attr(name) = type;
  translate<Kind>(type);
  return type;
}

}  // namespace

void bind_errors(nb::module_& module) {
  const nb::handle error = define<Error>(module, "Error", PyExc_RuntimeError, "The base of tilewright's own errors.");
  define<CompileError>(module, "CompileError", error, "The program is wrong, or asks for what its target cannot do.");
  define<KernelFault>(module, "KernelFault", error, "A kernel failed an assertion, or the simulator found a fault.");
  define<TargetError>(module, "TargetError", error, "A driver, compiler or device is missing, or has failed.");
  define<InternalError>(module, "InternalError", error, "A bug in tilewright.");
  translate<ArgumentTypeError>(PyExc_TypeError);
  translate<ArgumentValueError>(PyExc_ValueError);
}

}  // namespace tilewright::bindings
