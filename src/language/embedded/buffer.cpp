#include "language/embedded/bridge.h"
#include "language/reducers.h"
#include "language/signature.h"

namespace tilewright::tile {

using detail::at;
using detail::Bridge;
using detail::take;

const language::Slice& detail::take(const Region& region) {
  at(Bridge::here(region));
  return Bridge::slice(region);
}

namespace {

Buffer named(std::string_view name, const ir::Buffer& buffer) {
  language::builder().rename(buffer, name);
  return Bridge::wrap(buffer);
}

// The builder lets a parameter be declared again, as Python's annotations need.
std::string new_parameter(std::string_view name) {
  if (name.empty()) language::refuse("a parameter needs a name");
  for (const ir::Parameter& parameter : language::builder().function.parameters) {
    if ((parameter.tensor ? parameter.tensor->name : parameter.name) == name)
      language::refuse("there is already a parameter named ", name);
  }
  return std::string(name);
}

// An Element may be kept, and must then go on naming the same place.
Element element_at(const Buffer& buffer, const Operands& indices) {
  const language::Value element = language::element(Bridge::buffer(buffer), take(indices));
  return Bridge::wrap<Element>(language::value_at(language::pinned(element.expr->element())));
}

}  // namespace

// NOLINTBEGIN(misc-unconventional-assign-operator)
void Element::operator=(const Operand& value) const { language::store(Bridge::value(*this), take(value)); }
void Element::operator=(const Element& other) const { language::store(Bridge::value(*this), Bridge::value(other)); }
// NOLINTEND(misc-unconventional-assign-operator)

Axis span(const Operand& start, const Operand& count) {
  Axis axis;
  axis.start = start;
  axis.stop = Operand(start + count, Bridge::here(start));
  return axis;
}

Region::Region(const Buffer& buffer, Here here) : Region(Bridge::wrap(language::Slice(Bridge::buffer(buffer)), here)) {}
Region::Region(const Element& corner, Here here) : Region(Bridge::wrap(language::Slice(Bridge::value(corner)), here)) {}

Element Buffer::operator()(Here here) const { return element_at(*this, Operands({}, here)); }
Element Buffer::operator()(const Operand& i) const { return element_at(*this, {i}); }
Element Buffer::operator()(const Operand& i, const Operand& j) const { return element_at(*this, {i, j}); }
Element Buffer::operator()(const Operand& i, const Operand& j, const Operand& k) const {
  return element_at(*this, {i, j, k});
}
Element Buffer::operator()(const Operand& i, const Operand& j, const Operand& k, const Operand& l) const {
  return element_at(*this, {i, j, k, l});
}
Element Buffer::operator()(const Operand& i, const Operand& j, const Operand& k, const Operand& l,
                           const Operand& m) const {
  return element_at(*this, {i, j, k, l, m});
}
Element Buffer::operator()(const Operand& i, const Operand& j, const Operand& k, const Operand& l, const Operand& m,
                           const Operand& n) const {
  return element_at(*this, {i, j, k, l, m, n});
}

Region Buffer::region(std::initializer_list<Axis> axes, Here here) const {
  at(here);
  std::vector<language::Subscript> subscripts;
  for (const Axis& axis : axes)
    subscripts.push_back({Bridge::value(axis.start), Bridge::value(axis.stop), axis.is_range});
  return Bridge::wrap(language::slice(Bridge::buffer(*this), subscripts), here);
}

DType Buffer::type() const { return Bridge::buffer(*this)->type; }

Value Buffer::shape(int axis, Here here) const {
  at(here);
  const ir::Buffer buffer = Bridge::buffer(*this);
  const int position = axis < 0 ? axis + buffer->rank() : axis;
  if (position < 0 || position >= buffer->rank()) language::refuse(buffer->name, " has no axis ", axis);
  return Bridge::wrap<Value>(buffer->shape[position]);
}

Value dynamic(std::string_view name, DType type, Here here) {
  at(here);
  if (const language::Builder* builder = language::Builder::active()) {
    for (const ir::Var& size : builder->function.sizes) {
      if (size->name != name) continue;
      if (size->type != type) language::refuse("the size ", name, " is already ", size->type, ", not ", type);
      return Bridge::wrap<Value>(size);
    }
  }
  return Bridge::wrap<Value>(language::dynamic(std::string(name), type));
}

Buffer tensor(std::string_view name, const Operands& shape, DType type, const Operands& strides) {
  const language::Values steps = take(strides);
  const language::Values extents = take(shape);
  return Bridge::wrap(language::declare_tensor(new_parameter(name), extents, type, steps));
}

Value scalar(std::string_view name, DType type, Here here) {
  at(here);
  return Bridge::wrap<Value>(language::declare_scalar(new_parameter(name), type));
}

Buffer empty(std::string_view name, const Operands& shape, DType type) {
  const language::Values extents = take(shape);
  const std::string unique = new_parameter(name);
  const ir::Buffer output = language::empty(extents, type);
  language::set_results({output});
  return named(unique, output);
}

Buffer alloc_global(std::string_view name, const Operands& shape, DType type) {
  return named(name, language::alloc_global(take(shape), type, false));
}

Buffer alloc_zeros(std::string_view name, const Operands& shape, DType type) {
  return named(name, language::alloc_global(take(shape), type, true));
}

Buffer alloc_shared(std::string_view name, const Operands& shape, DType type) {
  return named(name, language::allocate(ir::Memory::Shared, take(shape), type));
}

Buffer alloc_fragment(std::string_view name, const Operands& shape, DType type) {
  return named(name, language::allocate(ir::Memory::Fragment, take(shape), type));
}

Buffer alloc_local(std::string_view name, const Operands& shape, DType type) {
  return named(name, language::allocate(ir::Memory::Local, take(shape), type));
}

Element alloc_var(std::string_view name, DType type, const Operand& initial, Here here) {
  at(here);
  const language::Value given = Bridge::value(initial);
  const language::Value variable = language::alloc_var(type, given.defined() ? given : 0);
  language::builder().rename(variable.expr->buffer, name);
  return Bridge::wrap<Element>(variable);
}

Buffer alloc_reducer(std::string_view name, const Operands& shape, DType type, std::string_view op) {
  return named(name, language::alloc_reducer(take(shape), type, op));
}

Buffer reshape(const Buffer& buffer, const Operands& shape) { return view(buffer, shape, buffer.type()); }

Buffer view(const Buffer& buffer, const Operands& shape, DType type) {
  return Bridge::wrap(language::view(Bridge::buffer(buffer), take(shape), type));
}

Buffer streamed(const Buffer& tensor) { return Bridge::wrap(language::streamed(Bridge::buffer(tensor))); }

}  // namespace tilewright::tile
