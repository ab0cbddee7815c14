#include "language.h"

namespace tilewright::bindings {
namespace {

using namespace language;

std::string described(nb::handle object) {
  if (nb::isinstance<BufferObject>(object))
    return concat("the whole buffer ", nb::cast<BufferObject&>(object).buffer->name);
  if (nb::isinstance<Slice>(object)) return concat("the slice ", nb::cast<Slice&>(object));
  if (nb::isinstance<Value>(object)) return concat("the value ", nb::cast<Value&>(object).expr);
  return object.is_none() ? "None" : concat("a Python ", nb::inst_name(object).c_str());
}

Value integer_value(nb::handle number) {
  if (int64_t value = 0; nb::try_cast(number, value)) return value;
  if (uint64_t value = 0; nb::try_cast(number, value)) return ir::integer(static_cast<int64_t>(value), DType::UInt64);
  refuse("this integer does not fit in 64 bits");
}

nb::object python_dtype(nb::handle spelling) {
  return nb::module_::import_("tilewright.dtypes").attr("dtype")(spelling);
}

}  // namespace

bool is_tile(nb::handle object) { return nb::isinstance<BufferObject>(object) || nb::isinstance<Slice>(object); }

void refuse_as_number(nb::handle object) {
  refuse(
      "a number is needed here, not ", described(object),
      is_tile(object) ? "\nhelp: work on one element at a time, as in `for i in T.Parallel(n): B[i] = A[i] + 1`" : "");
}

Value value_of(nb::handle object) { return read(object, As<Value>()); }

std::optional<Value> as_value(nb::handle object) {
  if (nb::isinstance<Value>(object)) return nb::cast<Value&>(object);
  if (PyBool_Check(object.ptr())) return Value(object.ptr() == Py_True);
  if (PyLong_Check(object.ptr())) return integer_value(object);
  if (PyFloat_Check(object.ptr())) return Value(PyFloat_AS_DOUBLE(object.ptr()));
  // NumPy's scalars.
  if (nb::hasattr(object, "item") && nb::getattr(object, "shape", nb::none()).equal(nb::tuple())) {
    const nb::object item = object.attr("item")();
    if (PyLong_Check(item.ptr()) || PyFloat_Check(item.ptr())) return as_value(item);
  }
  return {};
}

Value read(nb::handle object, As<Value>) {
  const auto value = nb::isinstance<Slice>(object) ? load_packed(nb::cast<Slice&>(object)) : as_value(object);
  if (!value) refuse_as_number(object);
  return *value;
}

MaybeValue read(nb::handle object, As<MaybeValue>) { return {object.is_none() ? Value() : value_of(object)}; }

Values read(nb::handle object, As<Values>) {
  if (!PyTuple_Check(object.ptr()) && !PyList_Check(object.ptr())) return {value_of(object)};
  Values values;
  for (nb::handle item : object) values.push_back(value_of(item));
  return values;
}

Slice read(nb::handle object, As<Slice>) {
  if (nb::isinstance<Slice>(object)) return nb::cast<Slice&>(object);
  if (nb::isinstance<Value>(object)) return nb::cast<Value&>(object);
  return read(object, As<ir::Buffer>());
}

Vector read(nb::handle object, As<Vector>) {
  return is_tile(object) ? load_vector(read(object, As<Slice>())) : value_of(object);
}

ir::Buffer read(nb::handle object, As<ir::Buffer>) {
  if (!nb::isinstance<BufferObject>(object)) refuse("a buffer is needed here, not ", described(object));
  return nb::cast<BufferObject&>(object).buffer;
}

Type read(nb::handle object, As<Type>) {
  try {
    return Type::named(read(python_dtype(object), As<std::string>()));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    refuse(nb::str(error.value()).c_str());
  }
}

std::string_view read(nb::handle object, As<std::string_view>) {
  if (!PyUnicode_Check(object.ptr())) refuse("a string is needed here, not ", described(object));
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (!text) throw nb::python_error();
  return {text, static_cast<size_t>(size)};
}

std::string read(nb::handle object, As<std::string>) { return std::string(read(object, As<std::string_view>())); }

int read(nb::handle object, As<int>) {
  const int64_t number = static_integer(value_of(object), "this argument");
  if (number != static_cast<int>(number)) refuse(number, " is too large here");
  return static_cast<int>(number);
}

bool read(nb::handle object, As<bool>) { return static_cast<bool>(nb::bool_(object)); }

nb::object to_python(const Value& value) { return value.defined() ? nb::cast(value) : nb::none(); }

nb::object to_python(const ir::Expr& expr) {
  const auto number = ir::as_integer(expr);
  return number ? nb::int_(*number) : to_python(Value(expr));
}

nb::object to_python(const ir::Buffer& buffer) { return nb::cast(BufferObject{buffer}); }
nb::object to_python(const Vector& vector) {
  return std::visit([](const auto& held) { return to_python(held); }, vector);
}
nb::object to_python(Type type) { return python_dtype(to_python(to_text(type))); }

}  // namespace tilewright::bindings
