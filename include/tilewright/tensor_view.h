// What a kernel is called with.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "tilewright/dtype.h"

namespace tilewright {

// A device is the index of a GPU, or this.
inline constexpr int host_memory = -1;

// A CUstream or a cudaStream_t. The default is CUDA's default stream.
struct Stream {
  void* handle = nullptr;
};

// A shape, or strides.
class Dimensions {
 public:
  static constexpr size_t capacity = 12;

  Dimensions() {}  // NOLINT(modernize-use-equals-default): that would zero the values on every call
  Dimensions(std::initializer_list<int64_t> values) : Dimensions(values.begin(), values.size()) {}
  template <std::same_as<int64_t> Value>  // so that {0, 4} is never a null pointer and a count
  Dimensions(const Value* values, size_t count) {
    for (size_t axis = 0; axis < count; ++axis) push_back(values[axis]);
  }

  void push_back(int64_t value) {
    if (size_ == capacity) refuse_more();
    values_[size_++] = value;
  }
  size_t size() const { return size_; }
  int64_t& operator[](size_t axis) { return values_[axis]; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }

 private:
  [[noreturn]] static void refuse_more();

  size_t size_ = 0;
  int64_t values_[capacity];  // NOLINT(modernize-avoid-c-arrays)
};

// Memory that someone else owns. The constructors describe a row-major tensor; set `strides` for any other.
struct TensorView {
  void* data = nullptr;
  DType type = DType::Float32;
  Dimensions shape;
  Dimensions strides;  // in elements
  int device = host_memory;
  bool read_only = false;

  TensorView() = default;
  TensorView(void* data, DType type, const Dimensions& shape, int device = host_memory);
  TensorView(const void* data, DType type, const Dimensions& shape, int device = host_memory);

  bool empty() const;
  // From the first element to the end of the last, gaps included.
  int64_t spanned_elements() const;
  int64_t spanned_bytes() const;
};

// A tensor, a number, or `nullptr` for a tensor that the kernel never touches.
struct Argument {
  enum class Kind : uint8_t {
    None,
    Tensor,
    Integer,
    HugeInteger,  // 2^63 or more; `integer` holds its bits
    Real,
  } kind = Kind::None;
  TensorView tensor;
  int64_t integer = 0;
  double real = 0;

  Argument(std::nullptr_t = nullptr) {}
  Argument(const TensorView& tensor) : kind(Kind::Tensor), tensor(tensor) {}
  template <std::integral Integer>
  Argument(Integer value) : kind(Kind::Integer), integer(static_cast<int64_t>(value)) {
    if (std::unsigned_integral<Integer> && integer < 0) kind = Kind::HugeInteger;
  }
  template <std::floating_point Real>
  Argument(Real value) : kind(Kind::Real), real(value) {}
};

}  // namespace tilewright
