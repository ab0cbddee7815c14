#include "tilewright/dtype.h"

#include <iterator>

namespace tilewright {
namespace {

struct Entry {
  std::string_view name;
  int bits;
};

// In the order of the enumeration.
constexpr Entry entries[] = {
    {"bool", 8},          {"int4", 4},          {"int8", 8},        {"int16", 16},         {"int32", 32},
    {"int64", 64},        {"uint8", 8},         {"uint16", 16},     {"uint32", 32},        {"uint64", 64},
    {"float4_e2m1fn", 4}, {"float8_e4m3fn", 8}, {"float8_e5m2", 8}, {"float8_e8m0fnu", 8}, {"bfloat16", 16},
    {"float16", 16},      {"float32", 32},      {"float64", 64},
};
static_assert(std::size(entries) == static_cast<size_t>(DType::Float64) + 1);

}  // namespace

int bits(DType type) { return entries[static_cast<int>(type)].bits; }

std::string_view name(DType type) { return entries[static_cast<int>(type)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < std::size(entries); ++i) {
    if (entries[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace tilewright
