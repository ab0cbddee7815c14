#include "cuda/printer/imports.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/names.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright::cuda {
namespace {

constexpr std::string_view half_header = "#include <cuda_fp16.h>";
constexpr std::string_view bfloat16_header = "#include <cuda_bf16.h>";
constexpr std::string_view float8_header = "#include <cuda_fp8.h>";

struct Declaration {
  std::string_view names;  // any of which needs it
  std::string_view text;
};

constexpr Declaration usual_declarations[] = {
    {"half half2 __half __half2 half_t", half_header},
    {"nv_bfloat16 nv_bfloat162 __nv_bfloat16 __nv_bfloat162 bfloat16_t", bfloat16_header},
    {"__nv_fp8_e4m3 __nv_fp8_e5m2 fp8_e4_t fp8_e5_t", float8_header},
    {"fp8_e4_t", "using fp8_e4_t = __nv_fp8_e4m3;"},
    {"fp8_e5_t", "using fp8_e5_t = __nv_fp8_e5m2;"},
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
    {"uintptr_t", "using uintptr_t = unsigned long;"},
    {"uchar", "using uchar = unsigned char;"},
    {"ushort", "using ushort = unsigned short;"},
    {"uint", "using uint = unsigned;"},
    {"TL_DEVICE", "#define TL_DEVICE __forceinline__ __device__"},
    {"__builtin_memcpy", "#define __builtin_memcpy memcpy"},
    {"smem_ptr_to_uint", "#define smem_ptr_to_uint(pointer) static_cast<unsigned>(__cvta_generic_to_shared(pointer))"},
};

// Under tl_templates/cuda. Each stand-in has only the usual declarations.
constexpr std::string_view tilelang_headers[] = {"atomic.h",
                                                 "barrier.h",
                                                 "common.h",
                                                 "copy.h",
                                                 "cuda_fp8.h",
                                                 "debug.h",
                                                 "gemm.h",
                                                 "intrin.h",
                                                 "ldsm.h",
                                                 "math.h",
                                                 "reduce.h",
                                                 "instruction/mma.h",
                                                 "instruction/wgmma.h"};

// nvcc takes these from the host's compiler.
constexpr std::pair<std::string_view, std::string_view> host_headers[] = {
    {"stdint.h", "#include <tl_templates/cuda/common.h>"},
    {"cstdint",
     "#include <stdint.h>\nnamespace std { using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, "
     "::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t; }"},
    {"cstring", "namespace std { using ::memcpy, ::memset, ::size_t; }"},
    {"cuda.h", "#include <stdint.h>"},
    {"math.h", ""},
};

std::string declarations_of(FunctionRef<bool(std::string_view)> is_needed) {
  std::string text;
  for (const Declaration& declaration : usual_declarations) {
    bool needed = false;
    codegen::for_each_identifier(declaration.names, [&](std::string_view name) { needed |= is_needed(name); });
    if (needed) text += concat(declaration.text, '\n');
  }
  return text;
}

bool names_users_header(std::string_view flag) {
  const bool is_header = flag.ends_with(".h") || flag.ends_with(".cuh") || flag.ends_with(".hpp");
  return is_header && flag.rfind("tl_templates/") == std::string_view::npos;
}

}  // namespace

Imports::Imports(const gpu::Program& program) {
  std::string source;
  for (const gpu::Kernel& kernel : program.kernels) {
    if (source.find(kernel.prelude) == std::string::npos) source += kernel.prelude + "\n\n";
  }
  // What a header names cannot be seen from here.
  const std::vector<std::string>& flags = program.function.options.compile_flags;
  const bool has_header =
      source.find("#include \"") != std::string::npos || std::any_of(flags.begin(), flags.end(), names_users_header);
  std::unordered_set<std::string_view> words;
  codegen::for_each_identifier(source, [&](std::string_view word) { words.insert(word); });
  text_ = declarations_of([&](std::string_view name) { return has_header || words.contains(name); }) + source;
}

std::string_view Imports::type_name(DType type) const {
  const auto has = [&](std::string_view header) { return text_.find(header) != std::string::npos; };
  if (type == DType::Float16 && has(half_header)) return "__half";
  if (type == DType::BFloat16 && has(bfloat16_header)) return "__nv_bfloat16";
  if (type == DType::Float8E4M3 && has(float8_header)) return "__nv_fp8_e4m3";
  if (type == DType::Float8E5M2 && has(float8_header)) return "__nv_fp8_e5m2";
  return "";
}

void write_stand_in_headers(const std::string& folder) {
  make_folder(folder + "/tl_templates/cuda/instruction");
  const std::string usual = declarations_of([](std::string_view) { return true; }) + "namespace tl {}\n";
  for (const std::string_view name : tilelang_headers) write_file(concat(folder, "/tl_templates/cuda/", name), usual);
  for (const auto& [name, text] : host_headers) write_file(concat(folder, '/', name), concat(text, '\n'));
}

std::string_view advice_on(std::string_view log) {
  for (const std::string_view sign : {"\"tl\"", " tl::", "(tl::", "cute/", "cutlass/", "tl_templates/"}) {
    if (log.find(sign) != std::string_view::npos) {
      return "help: TileLang's C++ templates (tl::) and CUTLASS are not included; use T.gemm and T.copy, or inline PTX";
    }
  }
  return "";
}

}  // namespace tilewright::cuda
