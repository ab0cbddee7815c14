#include "language/vectors.h"

#include "language/builder.h"
#include "language/control.h"
#include "language/copy.h"
#include "language/hopper.h"
#include "support/numbers.h"

namespace tilewright::language {
namespace {

constexpr int max_packed_bits = 64;
constexpr int max_vector_bits = 256;

int64_t bits_of(const Vector& vector) {
  if (const auto* value = std::get_if<Value>(&vector)) return bits(value->expr->type);
  return 8 * ir::bytes_of(std::get<ir::Buffer>(vector)->storage);
}

ir::Buffer registers(DType element, int64_t lanes) {
  if (lanes * bits(element) > max_vector_bits) {
    refuse("a vector holds at most ", max_vector_bits, " bits, not ", lanes, " of ", element, "\nhelp: use a loop");
  }
  return allocate(ir::Memory::Local, {lanes}, element, "vector");
}

Vector narrowest(const ir::Buffer& buffer, DType type, int lanes) {
  if (bits_of(buffer) > max_packed_bits) return view(buffer, Values{lanes}, type);
  const Value packed = element(view(buffer, Values{1}, Type(type, lanes)), {0});
  return Value(builder().provisional(builder().let(packed.expr, "vector")), packed.type);
}

}  // namespace

Vector make_vector(const Values& lanes, DType type) {
  const int count = static_cast<int>(lanes.size());
  if (count * bits(type) <= max_packed_bits) return pack(lanes, {type, count});
  const ir::Buffer buffer = registers(type, count);
  for (int i = 0; i < count; ++i) store(element(buffer, {i}), lanes[i]);
  return buffer;
}

Vector load_vector(const Slice& slice) {
  const int64_t count = static_integer(ir::product(slice.extents), concat("the length of ", slice));
  const DType type = slice.buffer()->type;
  if (slice.extents.empty() || !ir::is_constant(slice.extents.back(), count) || (count & (count - 1)) != 0) {
    refuse(slice, " is not a vector, which is 2, 4, 8, ... neighbours along the last axis");
  }
  if (count * bits(type) > max_packed_bits) {
    const ir::Buffer buffer = registers(type, count);
    assign(buffer, slice);
    return buffer;
  }
  Values lanes;
  for (int i = 0; i < count; ++i) lanes.push_back(ir::load(advanced(slice.corner, i)));
  return make_vector(lanes, type);
}

std::optional<Value> load_packed(const Slice& slice) {
  const int64_t count = ir::as_integer(ir::product(slice.extents)).value_or(0);
  const bool is_run = count > 1 && is_power_of_two(count) && ir::is_constant(slice.extents.back(), count);
  if (!is_run || count * bits(slice.buffer()->type) > max_packed_bits) return {};
  return std::get<Value>(load_vector(slice));
}

Vector load_words(const Slice& start, int width, const Value& valid) {
  const int count = width / bits(start.buffer()->type);
  if (count == 0) refuse(width, " bits are less than one element of ", start.buffer()->name);
  const ir::Buffer buffer = registers(start.buffer()->type, count);
  copy_run(start, buffer, count, valid);
  return narrowest(buffer, DType::UInt32, width / 32);
}

void store_words(const Slice& start, int width, const Vector& vector, const Value& valid) {
  const DType type = start.buffer()->type;
  if (bits_of(vector) != width) refuse("this stores ", width, " bits, but its value has ", bits_of(vector));
  if (width < bits(type)) refuse(width, " bits are less than one element of ", start.buffer()->name);
  const int count = width / bits(type);
  ir::Buffer words;
  if (const auto* value = std::get_if<Value>(&vector)) {
    words = allocate(ir::Memory::Local, {1}, value->type, "vector");
    store(element(words, {0}), *value);
  } else {
    words = std::get<ir::Buffer>(vector);
  }
  begin_if(valid);
  copy_run(view(words, Values{count}, type), start, count);
  end();
}

Vector reinterpret(const Vector& vector, DType type, int lanes) {
  const auto* value = std::get_if<Value>(&vector);
  const int width = bits(type) * lanes;
  if (value && width <= max_packed_bits) return reinterpret(*value, Type(type, lanes));
  if (bits_of(vector) != width) refuse("cannot reinterpret ", bits_of(vector), " bits as ", Type(type, lanes));
  return narrowest(std::get<ir::Buffer>(vector), type, lanes);
}

}  // namespace tilewright::language
