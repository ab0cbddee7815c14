// Allocations, views, subscripts and stores.
#pragma once

#include "ir/stmt.h"
#include "language/value.h"

namespace tilewright::language {

// An operand of a tile operation.
struct Slice {
  enum class Form : uint8_t {
    Whole,
    Sliced,
    Element,  // which may be read as the corner of a larger box
  } form;
  ir::Element corner;
  ir::Exprs extents;

  Slice(const ir::Buffer& buffer);
  Slice(const Value& element);  // which must be a load, or a name for one
  Slice(Form form, ir::Element corner, ir::Exprs extents);

  const ir::Buffer& buffer() const { return corner.buffer; }
  ir::Memory memory() const { return corner.buffer->memory(); }
};
std::string to_text(const Slice& slice);
std::string shape_text(const ir::Exprs& shape);  // "64 x 32"

// One axis of a subscript: an index, or start:stop with either end absent.
struct Subscript {
  Value start;
  Value stop;
  bool is_range = false;
};

ir::Buffer allocate(ir::Memory memory, const Values& shape, Type type, std::string name = "tile");
// A mutable scalar: the element of a local buffer of one.
Value alloc_var(Type type, const Value& initial = 0);
bool is_variable(const Value& value);

// The same bits in row-major order.
ir::Buffer view(const ir::Buffer& buffer, std::optional<Values> shape, std::optional<Type> type = {});
// The same elements, with the hint that they are read only once.
ir::Buffer streamed(const ir::Buffer& buffer);
// The same from the first byte on, of any size that fits.
ir::Buffer alias(const ir::Buffer& buffer, const Values& shape, Type type, const Values& strides = {});
// Global memory at a run-time address.
ir::Buffer make_tensor(const Value& address, const Values& shape, Type type, const Values& strides = {});

Value element(const ir::Buffer& buffer, const Values& indices);
Slice slice(const ir::Buffer& buffer, const std::vector<Subscript>& subscripts);
Value address_of(const Slice& start, const Value& offset = 0);
void store(const Value& element, const Value& value);

// The element that a value loads or points to, seeing through its name.
std::optional<ir::Element> element_behind(const Value& value);
Value value_at(const ir::Element& element);
ir::Element pinned(ir::Element element);                           // with the indices that it has now
ir::Element advanced(ir::Element element, const ir::Expr& steps);  // along the last axis

Type type_of(const ir::Buffer& buffer);
ir::Buffer typed(ir::Buffer buffer, Type type);
ir::Exprs global_shape(const Values& shape, const Values& strides);

// Pins the corner. An element takes the other side's extents on its last axes.
Slice as_box(Slice slice, const Slice& other);
// Refuses a slice of on-chip memory that is sure to reach past its buffer.
void check_within_buffer(const Slice& slice);

}  // namespace tilewright::language
