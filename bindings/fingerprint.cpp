// A quick key for a call of a `@jit` function. Calls with equal fingerprints use the same kernel, and pass their
// arguments in the same places. The converse need not hold: a new fingerprint costs only a look-up in Python.
#include <bit>

#include "arrays.h"
#include "bindings.h"
#include "support/recycled.h"
#include "tilewright/errors.h"

namespace nb = nanobind;

namespace tilewright::bindings {
namespace {

class Fingerprint {
 public:
  explicit Fingerprint(size_t positional) { words_->assign(1, static_cast<int64_t>(positional)); }

  bool add_run_time(nb::handle value) {
    const Framework* framework = Framework::of(value);
    if (!framework) return add(value.is_none() ? Tag::None : Tag::Scalar);
    std::vector<nb::object> owners;
    TensorView view;
    try {
      framework->read(value, view, owners);
    } catch (const Error&) {
      return false;  // the kernel will say what is wrong, and name the parameter
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return false;
    }
    add(Tag::Tensor, static_cast<int64_t>(view.shape.size()));
    words_->insert(words_->end(), {static_cast<int64_t>(view.type), view.device});
    words_->insert(words_->end(), view.shape.begin(), view.shape.end());
    words_->insert(words_->end(), view.strides.begin(), view.strides.end());
    return true;
  }

  // False for a value that might change, or equal one that traces differently.
  bool add_compile_time(nb::handle value, int depth = 0) {
    constexpr int deepest = 8;
    PyObject* object = value.ptr();
    if (PyLong_Check(object)) {
      int overflow = 0;
      add(PyLong_CheckExact(object) ? Tag::Integer : Tag::TypedInteger,
          PyLong_AsLongLongAndOverflow(object, &overflow));
      if (!PyLong_CheckExact(object)) add_object(value.type());  // a bool or an enum
      return overflow == 0;
    }
    if (PyFloat_CheckExact(object)) return add(Tag::Real, std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(object)));
    if ((PyTuple_CheckExact(object) || PyList_CheckExact(object)) && depth < deepest) {
      add(PyList_CheckExact(object) ? Tag::List : Tag::Tuple, PySequence_Fast_GET_SIZE(object));
      for (Py_ssize_t index = 0; index < PySequence_Fast_GET_SIZE(object); ++index) {
        if (!add_compile_time(PySequence_Fast_GET_ITEM(object, index), depth + 1)) return false;
      }
      return true;
    }
    // Such as None, or a PyTorch dtype.
    const PyTypeObject* type = Py_TYPE(object);
    const bool is_token = (type->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0 && type->tp_hash == PyBaseObject_Type.tp_hash;
    return (PyUnicode_Check(object) || value.is_none() || is_token) && add_object(value);
  }

  bool add_object(nb::handle value) {
    objects_.append(value);
    return add(Tag::Object);
  }

  nb::object finish() {
    objects_.append(nb::bytes(words_->data(), words_->size() * sizeof(int64_t)));
    return nb::tuple(objects_);
  }

 private:
  enum class Tag : uint8_t { None, Scalar, Tensor, Integer, TypedInteger, Real, Tuple, List, Object };

  bool add(Tag tag, int64_t word = 0) {
    words_->push_back(static_cast<int64_t>(tag));
    words_->push_back(word);
    return true;
  }

  Recycled<std::vector<int64_t>> words_;
  nb::list objects_;  // which Python hashes and compares
};

// `run_time` holds the names and the positions of the run-time parameters. None if the call has no fingerprint.
nb::object fingerprint(const nb::tuple& arguments, const nb::dict& keywords, nb::handle run_time) {
  Fingerprint print(arguments.size());
  const auto add = [&](nb::handle place, nb::handle value) {
    return PySet_Contains(run_time.ptr(), place.ptr()) == 1 ? print.add_run_time(value) : print.add_compile_time(value);
  };
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (!add(nb::int_(position), arguments[position])) return nb::none();
  }
  for (const auto [name, value] : keywords) {
    if (!print.add_object(name) || !add(name, value)) return nb::none();
  }
  return print.finish();
}

}  // namespace

void bind_fingerprint(nb::module_& module) { module.def("fingerprint", fingerprint); }

}  // namespace tilewright::bindings
