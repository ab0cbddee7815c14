#include "cuda/printer/imports.h"

#include <unordered_set>

#include "codegen/names.h"
#include "support/text.h"

namespace tilewright::cuda {
namespace {

constexpr std::string_view half_header = "#include <cuda_fp16.h>";
constexpr std::string_view bfloat16_header = "#include <cuda_bf16.h>";

struct Declaration {
  std::string_view names;  // any of which needs it
  std::string_view text;
};

constexpr Declaration usual_declarations[] = {
    {"half half2 __half __half2 half_t", half_header},
    {"nv_bfloat16 nv_bfloat162 __nv_bfloat16 __nv_bfloat162 bfloat16_t", bfloat16_header},
    {"half_t", "using half_t = __half;"},
    {"bfloat16_t", "using bfloat16_t = __nv_bfloat16;"},
    {"int8_t", "using int8_t = signed char;"},
    {"int16_t", "using int16_t = short;"},
    {"int32_t", "using int32_t = int;"},
    {"int64_t", "using int64_t = long long;"},
    {"uint8_t", "using uint8_t = unsigned char;"},
    {"uint16_t", "using uint16_t = unsigned short;"},
    {"uint32_t", "using uint32_t = unsigned;"},
    {"uint64_t", "using uint64_t = unsigned long long;"},
    {"uchar", "using uchar = unsigned char;"},
    {"ushort", "using ushort = unsigned short;"},
    {"uint", "using uint = unsigned;"},
    {"TL_DEVICE", "#define TL_DEVICE __forceinline__ __device__"},
};

}  // namespace

Imports::Imports(const gpu::Program& program) {
  std::string source;
  for (const gpu::Kernel& kernel : program.kernels) {
    if (source.find(kernel.prelude) == std::string::npos) source += kernel.prelude + "\n\n";
  }
  std::unordered_set<std::string_view> words;
  codegen::for_each_identifier(source, [&](std::string_view word) { words.insert(word); });
  for (const auto& [names, text] : usual_declarations) {
    bool needed = false;
    codegen::for_each_identifier(names, [&](std::string_view name) { needed |= words.contains(name); });
    if (needed) text_ += concat(text, '\n');
  }
  text_ += source;
}

std::string_view Imports::type_name(DType type) const {
  if (type == DType::Float16 && text_.find(half_header) != std::string::npos) return "__half";
  if (type == DType::BFloat16 && text_.find(bfloat16_header) != std::string::npos) return "__nv_bfloat16";
  return "";
}

}  // namespace tilewright::cuda
