// Parameters, tiles and variables, and the parts of them.
#pragma once

#include "tilewright/tile/value.h"

namespace tilewright::tile {

// A reference to an element of a buffer, or to a variable. Assigning to it stores, converting to its type.
class Element : public Expression {
 public:
  Element(const Element&) = default;
  // NOLINTBEGIN(misc-unconventional-assign-operator): a store is a statement, and leaves the reference as it is
  void operator=(const Operand& value) const;
  void operator=(const Element& other) const;
  // NOLINTEND(misc-unconventional-assign-operator)
  void operator+=(const Operand& value) const { *this = *this + value; }
  void operator-=(const Operand& value) const { *this = *this - value; }
  void operator*=(const Operand& value) const { *this = *this * value; }
  void operator/=(const Operand& value) const { *this = *this / value; }
  void operator%=(const Operand& value) const { *this = *this % value; }
  void operator&=(const Operand& value) const { *this = *this & value; }
  void operator|=(const Operand& value) const { *this = *this | value; }
  void operator^=(const Operand& value) const { *this = *this ^ value; }
  void operator<<=(const Operand& value) const { *this = *this << value; }
  void operator>>=(const Operand& value) const { *this = *this >> value; }

 private:
  friend detail::Bridge;
  explicit Element(const detail::State& state) : Expression(state) {}
};

// One axis of a region: an index, span(start, count), or `all`.
struct Axis {
  Axis() = default;
  template <std::convertible_to<Operand> Source>
  Axis(Source&& index, Here here = Here::current()) : start(std::forward<Source>(index), here), is_range(false) {}

  Operand start;
  Operand stop;
  bool is_range = true;
};
inline const Axis all;
Axis span(const Operand& start, const Operand& count);

class Buffer;

// What a tile operation works on: a buffer, a region of one, or an element as the corner of a box.
class Region {
 public:
  Region(const Buffer& buffer, Here here = Here::current());
  Region(const Element& corner, Here here = Here::current());

 private:
  friend detail::Bridge;
  Region(const detail::State& state, Here here) : state_(state), here_(here) {}
  detail::State state_;
  Here here_;
};

class Buffer {
 public:
  // A(i, j), with one index for each axis.
  Element operator()(Here here = Here::current()) const;
  Element operator()(const Operand& i) const;
  Element operator()(const Operand& i, const Operand& j) const;
  Element operator()(const Operand& i, const Operand& j, const Operand& k) const;
  Element operator()(const Operand& i, const Operand& j, const Operand& k, const Operand& l) const;
  Element operator()(const Operand& i, const Operand& j, const Operand& k, const Operand& l, const Operand& m) const;
  Element operator()(const Operand& i, const Operand& j, const Operand& k, const Operand& l, const Operand& m,
                     const Operand& n) const;
  // Q.region({batch, span(row, 64), head, all})
  Region region(std::initializer_list<Axis> axes, Here here = Here::current()) const;

  DType type() const;
  Value shape(int axis, Here here = Here::current()) const;  // a negative axis counts from the end

 private:
  friend detail::Bridge;
  explicit Buffer(const detail::State& state) : state_(state) {}
  detail::State state_;
};

// A size that each call finds from its tensors' shapes and strides. One name is one size, once a tensor has it.
Value dynamic(std::string_view name, DType type = int32, Here here = Here::current());

// The program's parameters, in the order that they are declared. Strides count elements, and default to row-major.
Buffer tensor(std::string_view name, const Operands& shape, DType type, const Operands& strides = {});
Value scalar(std::string_view name, DType type, Here here = Here::current());
// A tensor that each call allocates and returns.
Buffer empty(std::string_view name, const Operands& shape, DType type);

Buffer alloc_global(std::string_view name, const Operands& shape, DType type);    // scratch for one call
Buffer alloc_zeros(std::string_view name, const Operands& shape, DType type);     // the same, starting as zeros
Buffer alloc_shared(std::string_view name, const Operands& shape, DType type);    // one per block
Buffer alloc_fragment(std::string_view name, const Operands& shape, DType type);  // one per block, in registers
Buffer alloc_local(std::string_view name, const Operands& shape, DType type);     // one per thread
Element alloc_var(std::string_view name, DType type, const Operand& initial = {}, Here here = Here::current());
// A fragment into which a parallel loop accumulates, by "sum", "max" or "min", between a fill and finalize_reducer.
Buffer alloc_reducer(std::string_view name, const Operands& shape, DType type, std::string_view op = "sum");

// The same bits in row-major order.
Buffer reshape(const Buffer& buffer, const Operands& shape);
Buffer view(const Buffer& buffer, const Operands& shape, DType type);
// The same elements, with the hint that they are read only once, so a GPU's caches should drop them first.
Buffer streamed(const Buffer& tensor);

}  // namespace tilewright::tile
