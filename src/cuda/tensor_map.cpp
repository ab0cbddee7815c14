#include "cuda/tensor_map.h"

#include <algorithm>

#include "cuda/memory.h"
#include "support/numbers.h"

namespace tilewright::cuda {
namespace {

// Beyond its width, the type matters only to stores that add.
MapType map_type(DType type) {
  switch (type) {
    case DType::Float16: return map_f16;
    case DType::BFloat16: return map_bf16;
    case DType::Float32: return map_f32;
    case DType::Float64: return map_f64;
    case DType::Int32: return map_i32;
    case DType::UInt32: return map_u32;
    case DType::Int64:
    case DType::UInt64: return map_u64;
    default: return bits(type) == 16 ? map_u16 : map_u8;
  }
}

MapSwizzle map_swizzle(int bytes) {
  switch (bytes) {
    case 32: return swizzle_32;
    case 64: return swizzle_64;
    case 128: return swizzle_128;
    default: return swizzle_none;
  }
}

}  // namespace

MapFormat::MapFormat(const gpu::TensorMap& map)
    : type(map.rounds_to_tf32 ? map_tf32 : map_type(map.buffer->type)),
      rank(map.buffer->rank()),
      element_bytes(bits(map.buffer->type) / 8),
      swizzle(map_swizzle(map.swizzle_bytes)) {
  require(element_bytes > 0 && rank >= 1 && rank <= max_rank && map.box.size() == rank, "a tensor map is malformed");
  std::copy(map.box.rbegin(), map.box.rend(), box.begin());
}

TensorMap::TensorMap(const gpu::TensorMap& map, std::vector<runtime::Formula> shape,
                     std::vector<runtime::Formula> strides)
    : name_(map.buffer->name), format_(map), shape_(std::move(shape)), strides_(std::move(strides)) {}

void TensorMap::prepare(runtime::Formula::Values values) {
  is_empty_ = std::any_of(shape_.begin(), shape_.end(), [&](const auto& extent) { return extent(values) <= 0; });
  for (size_t inner = 0; inner < format_.rank; ++inner) {
    const size_t axis = format_.rank - 1 - inner;
    const int64_t extent = is_empty_ ? 1 : shape_[axis](values);
    const int64_t stride = strides_[axis](values) * format_.element_bytes;
    wanted_.extents[inner] = extent;
    // An axis of one element may have any stride, but the driver takes only multiples of 16.
    wanted_.stride_bytes[inner] = extent == 1 ? round_up(std::max<int64_t>(stride, 1), 16) : stride;
  }
}

EncodedMap* TensorMap::encoded(Address address) {
  wanted_.address = address;
  if (wanted_ == geometry_) return &encoded_;

  constexpr std::array<uint32_t, MapFormat::max_rank> steps{1, 1, 1, 1, 1};
  geometry_ = {};
  check(api().cuTensorMapEncodeTiled(&encoded_, format_.type, format_.rank, pointer_to(address), wanted_.extents.data(),
                                     &wanted_.stride_bytes[1], format_.box.data(), steps.data(), interleave_none,
                                     format_.swizzle, l2_promotion_128, fill_with_zeros),
        "make the tensor map of", name_);
  geometry_ = wanted_;
  return &encoded_;
}

}  // namespace tilewright::cuda
