#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilewright {

// The type of a scalar or of a tensor's elements. Addresses are `Int64`.
enum class DType : uint8_t {
  Bool,
  Int4,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float4E2M1,
  Float8E4M3,
  Float8E5M2,
  Float8E8M0,
  BFloat16,
  Float16,
  Float32,
  Float64,
};

constexpr bool is_float(DType type) { return type >= DType::Float4E2M1; }
constexpr bool is_signed(DType type) { return type >= DType::Int4 && type <= DType::Int64; }
constexpr bool is_unsigned(DType type) { return type >= DType::UInt8 && type <= DType::UInt64; }
constexpr bool is_integer(DType type) { return is_signed(type) || is_unsigned(type); }

// Bits in memory. A bool takes 8; four-bit elements lie two to a byte, the even one in the low half.
int bits(DType type);

// The name that PyTorch and NumPy use, such as "float16" or "float8_e4m3fn".
std::string_view name(DType type);
std::optional<DType> dtype_named(std::string_view name);

}  // namespace tilewright
