#include "call.h"

#include "arrays.h"
#include "support/recycled.h"
#include "support/text.h"

namespace nb = nanobind;

namespace tilewright::bindings {
namespace {

using Kind = Argument::Kind;

struct Workspace {
  std::vector<Argument> arguments;
  runtime::Call call;
};

std::string kind_of(nb::handle object) { return nb::inst_name(object).c_str(); }

void read_integer(nb::handle object, Argument& argument) {
  int overflow = 0;
  argument.kind = Kind::Integer;
  argument.integer = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return;
  argument.kind = Kind::HugeInteger;
  argument.integer = static_cast<int64_t>(PyLong_AsUnsignedLongLong(object.ptr()));
  if (PyErr_Occurred()) {
    PyErr_Clear();
    throw ArgumentValueError("does not fit 64 bits");
  }
}

// Takes Python's numbers and what stands for one, such as NumPy's scalars and tensors of one element.
void read_number(nb::handle object, Argument& argument) {
  if (PyLong_Check(object.ptr())) return read_integer(object, argument);
  if (PyIndex_Check(object.ptr()) != 0) {
    if (const nb::object index = nb::steal(PyNumber_Index(object.ptr()))) return read_integer(index, argument);
    PyErr_Clear();
  }
  if (!PyFloat_Check(object.ptr()) && nb::isinstance(object, interop("BOOLEAN"))) {
    return read_integer(nb::bool_(object), argument);
  }
  argument.kind = Kind::Real;
  argument.real = PyFloat_AsDouble(object.ptr());
  if (argument.real == -1 && PyErr_Occurred()) {
    PyErr_Clear();
    throw ArgumentTypeError("must be a number, not " + kind_of(object));
  }
}

class Caller {
 public:
  explicit Caller(const driver::CompiledFunction& function) : function_(function) {}

  nb::object operator()(std::span<PyObject* const> objects) {
    const runtime::Plan& plan = function_.plan();
    runtime::check_count(plan, objects.size());
    std::vector<Argument>& arguments = workspace_->arguments;
    if (arguments.size() < objects.size()) arguments.resize(objects.size());
    for (size_t position = 0; position < objects.size(); ++position) {
      const ir::Parameter& parameter = plan.function->parameters[plan.inputs[position]];
      explaining([&] { read(parameter, objects[position], arguments[position]); },
                 [&] { return concat(plan.function->name, ": ", parameter.name); });
    }
    if (!framework_) lead_with(interop("stand_in")(function_.natural_device()));

    const size_t count = plan.function->outputs.size();
    nb::object results = count == 1 ? nb::object() : nb::list();
    void* stream = device_ == host_memory ? nullptr : framework_->stream(leader_, device_);
    const auto allocate = [&](TensorView wanted) {
      nb::object output = framework_->allocate(leader_, wanted, stream);
      if (count == 1) results = std::move(output);
      if (count != 1) nb::borrow<nb::list>(results).append(output);
      return wanted.data;
    };
    runtime::Call& call = workspace_->call;
    function_.bind(std::span(arguments).first(objects.size()), device_, allocate, call);
    call.frame.stream = stream;
    {
      const nb::gil_scoped_release unlocked;
      function_.run(call);
    }

    if (count == 1) return framework_->finish(leader_, std::move(results));
    for (size_t index = 0; index < count; ++index) results[index] = framework_->finish(leader_, results[index]);
    return results;
  }

 private:
  void read(const ir::Parameter& parameter, nb::handle object, Argument& argument) {
    if (object.is_none()) {
      argument.kind = Kind::None;
      argument.integer = 0;
      return;
    }
    const Framework* framework = parameter.tensor || parameter.is_pointer ? Framework::of(object) : nullptr;
    if (!framework && parameter.tensor) throw ArgumentTypeError("must be a tensor, not " + kind_of(object));
    if (!framework) return read_number(object, argument);

    argument.kind = Kind::Tensor;
    framework->read(object, argument.tensor, owners_);
    if (framework_) return;
    leader_ = object;
    framework_ = framework;
    device_ = argument.tensor.device;
  }

  void lead_with(const nb::object& tensor) {
    leader_ = owners_.emplace_back(tensor);
    framework_ = Framework::of(tensor);
    TensorView view;
    framework_->read(tensor, view, owners_);
    device_ = view.device;
  }

  const driver::CompiledFunction& function_;
  Recycled<Workspace> workspace_;
  std::vector<nb::object> owners_;

  // The first tensor decides the stream and the kind of the outputs.
  nb::handle leader_;
  const Framework* framework_ = nullptr;
  int device_ = host_memory;
};

}  // namespace

nb::object call(const driver::CompiledFunction& function, std::span<PyObject* const> arguments) {
  return Caller(function)(arguments);
}

}  // namespace tilewright::bindings
