#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <initializer_list>
#include <string>
#include <type_traits>

namespace {

enum tw_status { tw_wrong_argument = 1, tw_machine_failed = 2, tw_assertion_failed = 3 };

struct tw_failure {
  tw_status status;
  std::string message;
};

inline void tw_require(bool condition, const char* subject, const char* rest = "") {
  if (!condition) throw tw_failure{tw_wrong_argument, std::string(subject) + rest};
}

// Turns the exception that is being handled into a status and a message.
inline int tw_report(const char* function, const char** error) {
  thread_local std::string message;
  tw_failure failure{tw_machine_failed, ""};
  try {
    throw;
  } catch (const tw_failure& thrown) {
    failure = thrown;
  } catch (const std::exception& thrown) {
    failure.message = thrown.what();
  }
  message = function + (": " + failure.message);
  if (error) *error = message.c_str();
  return failure.status;
}

template <class A, class B, class Both = std::common_type_t<A, B>>
Both tw_min(A a, B b) {
  return std::min<Both>(a, b);
}
template <class A, class B, class Both = std::common_type_t<A, B>>
Both tw_max(A a, B b) {
  return std::max<Both>(a, b);
}
template <class A>
A tw_abs(A a) {
  return a < 0 ? -a : a;
}
inline int64_t tw_truncdiv(int64_t a, int64_t b) {
  tw_require(b != 0, "these arguments make a size divide by zero");
  return a / b;
}
inline int64_t tw_truncmod(int64_t a, int64_t b) { return a - tw_truncdiv(a, b) * b; }
inline int64_t tw_floordiv(int64_t a, int64_t b) {
  return tw_truncdiv(a, b) - (tw_truncmod(a, b) != 0 && (a < 0) != (b < 0));
}
inline int64_t tw_floormod(int64_t a, int64_t b) { return a - tw_floordiv(a, b) * b; }

using tw_list = std::initializer_list<int64_t>;

// The elements from a tensor's first to its last, gaps included.
inline int64_t tw_span(const char* name, tw_list shape, tw_list strides) {
  const int64_t* stride = strides.begin();
  double estimate = 0;
  uint64_t last = 0;
  for (const int64_t extent : shape) {
    tw_require(extent >= 0 && *stride >= 0, name, " would have a negative extent or stride");
    estimate += double(extent) * double(*stride);
    last += uint64_t(extent - 1) * uint64_t(*stride++);
  }
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  tw_require(estimate < 0x1p56, name, " would be larger than any memory");
  return int64_t(last) + 1;
}

inline size_t tw_bytes(int64_t elements, int bits) { return size_t(elements * bits + 7) / 8; }

enum { tw_read = 0, tw_written = 1, tw_may_overlap = 2 };

struct tw_tensor {
  const char* name;
  const void* data;
  int64_t elements;
  int bits;
  int use;

  uintptr_t begin() const { return reinterpret_cast<uintptr_t>(data); }
  uintptr_t end() const { return begin() + tw_bytes(elements, bits); }
};

inline void tw_check(std::initializer_list<tw_tensor> tensors) {
  for (const tw_tensor& a : tensors) {
    if (a.elements == 0) continue;
    tw_require(a.data != nullptr, a.name, " is NULL");
    tw_require(a.begin() * 8 % a.bits == 0, a.name, " is not aligned to its elements");
    for (const tw_tensor& b : tensors) {
      const bool overlap = &a != &b && b.elements != 0 && a.begin() < b.end() && b.begin() < a.end();
      if (overlap && (a.use & tw_written) && !(a.use & b.use & tw_may_overlap)) {
        throw tw_failure{tw_wrong_argument, std::string(a.name) + " is written, and overlaps " + b.name};
      }
    }
  }
}

inline std::array<int, 3> tw_grid(int64_t x, int64_t y, int64_t z) {
  if (std::min({x, y, z}) <= 0) return {0, 0, 0};
  tw_require(std::max({x, y, z}) <= INT32_MAX && double(x) * double(y) * double(z) < 0x1p62, "the grid is too large");
  return {int(x), int(y), int(z)};
}

}  // namespace
