// Expr, Buffer and Region: the objects that a kernel's body computes with.
#include <nanobind/stl/string.h>

#include "language.h"
#include "language/control.h"
#include "language/copy.h"
#include "language/math.h"

namespace tilewright::bindings {
namespace {

using namespace language;
using ir::Op;

struct Operator {
  const char* method;
  const char* reflected;
  const char* function;
};
constexpr Operator operators[] = {
    {"__add__", "__radd__", "add"},
    {"__sub__", "__rsub__", "sub"},
    {"__mul__", "__rmul__", "mul"},
    {"__truediv__", "__rtruediv__", "div"},
    {"__floordiv__", "__rfloordiv__", "floordiv"},
    {"__mod__", "__rmod__", "floormod"},
    {"__pow__", "__rpow__", "pow"},
    {"__and__", "__rand__", "bitwise_and"},
    {"__or__", "__ror__", "bitwise_or"},
    {"__xor__", "__rxor__", "bitwise_xor"},
    {"__lshift__", "__rlshift__", "shift_left"},
    {"__rshift__", "__rrshift__", "shift_right"},
    {"__lt__", "__gt__", "lt"},
    {"__le__", "__ge__", "le"},
    {"__eq__", nullptr, "eq"},
    {"__ne__", nullptr, "ne"},
};
constexpr Operator unary_operators[] = {
    {"__neg__", nullptr, "neg"}, {"__abs__", nullptr, "abs"}, {"__invert__", nullptr, "bitwise_not"}};

ir::Scalar constant_of(const Value& value, std::string_view use) {
  const ir::Expr expr = Builder::active() ? builder().simplify(value.expr) : value.expr;
  if (!expr.is(Op::Constant)) {
    refuse(value.expr, " is known only at run time, so Python cannot use it ", use);
  }
  return expr->value;
}

// Sizes are compared as symbols, so that programs can check shapes. In a kernel, a scalar parameter is data.
bool is_symbolic(const ir::Expr& expr) {
  if (!Builder::active()) return true;
  Builder& b = builder();
  return b.is_host_value(expr) && !(b.inside(Scope::Kind::Kernel) && b.uses_scalar_parameter(expr));
}

bool python_truth(const Value& value) {
  const bool compares = value.expr.is(Op::Eq) || value.expr.is(Op::Ne);
  if (compares && is_symbolic(value.expr)) {
    return ir::same(value.expr[0], value.expr[1]) == value.expr.is(Op::Eq);
  }
  if (compares && ir::same(value.expr[0], value.expr[1])) return value.expr.is(Op::Eq);
  return constant_of(truth(value),
                     "as a condition\nhelp: use T.min, T.max or T.if_then_else; a helper function that "
                     "branches must be a @T.macro")
             .integer != 0;
}

// `variable[0]` is the variable, and `pair[1]` a lane.
Value part_of(const Value& value, nb::handle index) { return lane(value, read(index, As<int>())); }

void bind_expr(nb::module_& module) {
  nb::class_<Value> expr(module, "Expr", "A scalar that is computed when the kernel runs.");
  for (const Operator& op : operators) {
    for (const bool reflected : {false, true}) {
      if (reflected && !op.reflected) continue;
      const auto method = [function = op.function, reflected](const Value& self, nb::handle object) -> nb::object {
        const auto other = is_tile(object) ? value_of(object) : as_value(object);
        if (!other) return nb::not_implemented();
        return to_python(call(function, reflected ? Values{*other, self} : Values{self, *other}));
      };
      expr.def(reflected ? op.reflected : op.method, method, nb::arg().none());
    }
  }
  for (const Operator& op : unary_operators) {
    expr.def(op.method, [function = op.function](const Value& self) { return call(function, {self}); });
  }
  expr.def("__pos__", [](const Value& self) { return self; })
      .def("__bool__", python_truth)
      .def("__hash__", [](const Value& self) { return ir::as_integer(self.expr).value_or(self.expr->hash >> 2); })
      .def("__repr__", [](const Value& self) { return concat(self.expr); })
      .def("__index__",
           [](const Value& self) {
             if (is_float(self.type.element)) throw nb::type_error("a float cannot be used as an integer");
             return constant_of(
                        self,
                        "as an int\nhelp: index a buffer, not a Python list; a loop over list(range(n)) has plain ints")
                 .integer;
           })
      .def("__float__",
           [](const Value& self) {
             return constant_of(convert(self, DType::Float64),
                                "as a float\nhelp: use T's functions, such as T.exp and T.cast")
                 .real;
           })
      .def("__int__",
           [](const Value& self) {
             return constant_of(convert(self, DType::Int64), "as an int\nhelp: use T.cast").integer;
           })
      .def("__getitem__", part_of)
      .def("__setitem__",
           [](const Value& self, nb::handle index, nb::handle value) { store(part_of(self, index), value_of(value)); })
      .def("astype", [](const Value& self, nb::handle type) { return convert(self, read(type, As<Type>())); })
      .def_prop_ro("dtype", [](const Value& self) { return to_python(self.type); })
      .def_prop_ro("name", [](const Value& self) { return concat(self.expr); })
      .def_prop_ro("is_constant", [](const Value& self) { return self.expr.is(Op::Constant); })
      .def_prop_ro("value",
                   [](const Value& self) -> nb::object {
                     const ir::Scalar value = constant_of(self, "as a number");
                     return is_float(value.type) ? nb::object(nb::float_(value.real))
                                                 : nb::object(nb::int_(value.integer));
                   })
      .def_prop_ro("buffer", [](const Value& self) { return to_python(Slice(self).buffer()); })
      .def_prop_ro("indices", [](const Value& self) { return to_python(Slice(self).corner.indices); });
  expr.attr("__iter__") = nb::none();
  expr.attr("__array_ufunc__") = nb::none();  // NumPy's scalars then defer to us
}

// An Expr for an element, or a Region if any subscript is a range.
nb::object subscript(const ir::Buffer& buffer, nb::handle key) {
  std::vector<Subscript> subscripts;
  bool has_range = false;
  for (nb::handle part : PyTuple_Check(key.ptr()) || PyList_Check(key.ptr()) ? nb::tuple(key) : nb::make_tuple(key)) {
    if (!PySlice_Check(part.ptr())) {
      subscripts.push_back({value_of(part)});
      continue;
    }
    if (const nb::object step = part.attr("step"); !step.is_none() && !ir::is_constant(value_of(step).expr, 1)) {
      refuse("a slice cannot have a step\nhelp: index the elements in a T.Parallel loop");
    }
    subscripts.push_back({read(part.attr("start"), As<MaybeValue>()), read(part.attr("stop"), As<MaybeValue>()), true});
    has_range = true;
  }
  if (has_range) return nb::cast(slice(buffer, subscripts));
  Values indices;
  for (const Subscript& index : subscripts) indices.push_back(index.start);
  return to_python(element(buffer, indices));
}

void set_item(const BufferObject& self, nb::handle key, nb::handle value) {
  const nb::object target = subscript(self.buffer, key);
  if (nb::isinstance<Value>(target)) return store(nb::cast<Value&>(target), value_of(value));
  is_tile(value) ? assign(nb::cast<Slice&>(target), read(value, As<Slice>()))
                 : assign(nb::cast<Slice&>(target), value_of(value));
}

bool is_same_buffer(const BufferObject& self, nb::handle other) {
  return nb::isinstance<BufferObject>(other) && nb::cast<BufferObject&>(other).buffer == self.buffer;
}

const char* scope_name(const BufferObject& self) {
  constexpr const char* names[] = {"global", "shared.dyn", "local.fragment", "local"};
  return names[static_cast<int>(self.buffer->memory())];
}

// Only the offset matters, as a callee may read and write all of the buffer.
Value access_ptr(const BufferObject& self, nb::handle, nb::handle, int, nb::handle offset, nb::handle) {
  const Value start = address_of(self.buffer), steps = value_of(offset);
  if (ir::is_constant(steps.expr, 0)) return start;
  return address_of(make_tensor(start, {ir::product(self.buffer->shape)}, type_of(self.buffer)), steps);
}

// A short slice computes as a vector. Any other tile gets the message that says what to do instead.
void add_arithmetic(nb::handle type) {
  const auto add = [&](const char* method) {
    type.attr(method) = nb::cpp_function(
        [method](nb::handle self, const nb::args& others) { return to_python(value_of(self)).attr(method)(*others); },
        nb::is_method());
  };
  for (const Operator& op : operators) {
    if (op.reflected) add(op.method), add(op.reflected);
  }
  for (const Operator& op : unary_operators) add(op.method);
  type.attr("__iter__") = nb::none();
}

void bind_tiles(nb::module_& module) {
  add_arithmetic(
      nb::class_<BufferObject>(module, "Buffer", "A tensor, or a tile in shared memory or registers.")
          .def(
              "__getitem__", [](const BufferObject& self, nb::handle key) { return subscript(self.buffer, key); },
              nb::arg().none())
          .def("__setitem__", set_item, nb::arg().none(), nb::arg().none())
          .def("__repr__", [](const BufferObject& self) { return self.buffer->name; })
          .def("__eq__", is_same_buffer, nb::arg().none())
          .def("__hash__", [](const BufferObject& self) { return std::hash<ir::Buffer>()(self.buffer); })
          .def("scope", scope_name)
          .def("access_ptr", access_ptr, nb::arg("access_mask"), nb::arg("ptr_type") = "handle",
               nb::arg("content_lanes") = 1, nb::arg("offset") = 0, nb::arg("extent").none() = nb::none())
          .def_prop_ro("name", [](const BufferObject& self) { return self.buffer->name; })
          .def_prop_ro("dtype", [](const BufferObject& self) { return to_python(type_of(self.buffer)); })
          .def_prop_ro("shape", [](const BufferObject& self) { return nb::tuple(to_python(self.buffer->shape)); })
          .def_prop_ro("strides", [](const BufferObject& self) { return nb::tuple(to_python(self.buffer->strides)); })
          .def_prop_ro("data", [](const BufferObject& self) { return address_of(self.buffer); }));
  add_arithmetic(nb::class_<Slice>(module, "Region", "A box within a buffer, such as `A[i, 0:64]`.")
                     .def("__bool__", [](nb::handle self) { refuse_as_number(self); })
                     .def("__repr__", [](const Slice& self) { return concat(self); })
                     .def_prop_ro("buffer", [](const Slice& self) { return to_python(self.buffer()); })
                     .def_prop_ro("dtype", [](const Slice& self) { return to_python(type_of(self.buffer())); })
                     .def_prop_ro("shape", [](const Slice& self) { return nb::tuple(to_python(self.extents)); }));
}

}  // namespace

void bind_language_types(nb::module_& module) {
  bind_expr(module);
  bind_tiles(module);
}

}  // namespace tilewright::bindings
