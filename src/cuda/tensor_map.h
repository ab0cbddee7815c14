#pragma once

#include "cuda/api.h"
#include "gpu/kernel.h"
#include "runtime/formula.h"

namespace tilewright::cuda {

// The arguments of cuTensorMapEncodeTiled that no call changes. The driver counts axes from the innermost.
struct MapFormat {
  static constexpr size_t max_rank = 5;

  explicit MapFormat(const gpu::TensorMap& map);

  MapType type;
  uint32_t rank;
  int64_t element_bytes;
  std::array<uint32_t, max_rank> box{};
  MapSwizzle swizzle;
};

// A kernel's tensor map. It is encoded again only when a call brings another address, shape or strides.
class TensorMap {
 public:
  // Where a tensor is empty, `encoded` takes the address of this many zeroed bytes, since no extent may be zero.
  static constexpr size_t stand_in_bytes = 16;

  TensorMap(const gpu::TensorMap& map, std::vector<runtime::Formula> shape, std::vector<runtime::Formula> strides);

  // Finds the shape and strides, for the calls that follow.
  void prepare(runtime::Formula::Values values);
  bool is_empty() const { return is_empty_; }
  EncodedMap* encoded(Address address);

 private:
  struct Geometry {
    Address address = 0;
    std::array<uint64_t, MapFormat::max_rank> extents{};
    std::array<uint64_t, MapFormat::max_rank> stride_bytes{};
    bool operator==(const Geometry&) const = default;
  };

  EncodedMap encoded_{};
  Geometry geometry_;  // of `encoded_`
  Geometry wanted_;
  bool is_empty_ = false;
  std::string name_;
  MapFormat format_;
  std::vector<runtime::Formula> shape_;
  std::vector<runtime::Formula> strides_;
};

}  // namespace tilewright::cuda
