#include <algorithm>

#include "cuda/backend.h"
#include "cuda/launch.h"
#include "cuda/tensor_map.h"
#include "driver/export/host_printer.h"
#include "driver/variant.h"
#include "ir/print.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::driver {
namespace {

using codegen::string_literal;

constexpr std::string_view driver_source =
#include "cuda/prelude/driver.h.inc"
    ;
constexpr std::string_view gpu_launch_source =
#include "driver/prelude/cuda.h.inc"
    ;

std::string define_bytes(std::string_view name, std::string_view bytes) {
  constexpr size_t bytes_per_line = 32;
  std::string text = concat("alignas(16) static const unsigned char ", name, "[] = {");
  for (size_t index = 0; index < bytes.size(); ++index) {
    text += concat(index % bytes_per_line == 0 ? "\n" : "", int{static_cast<unsigned char>(bytes[index])}, ',');
  }
  return text + "};\n";
}

// Holds two variants: the fast one, and one that assumes nothing.
class CudaPrinter final : public HostPrinter {
 public:
  CudaPrinter(const runtime::Plan& plan, const std::string& name, gpu::Chip chip)
      : HostPrinter(plan, name, true), chip_(chip) {}

 private:
  Target print_launches() override {
    std::vector<std::string> conditions{"tw_aligned(tw_tensors)"};
    std::string assumed = "each tensor starts at a multiple of 16 bytes";
    for (const runtime::Formula& condition : plan.alignment) {
      conditions.push_back(expression(condition.expr()).text);
      assumed += ", " + to_text(condition.expr());
    }
    const auto assume_small = [&](const ir::Buffer& buffer) {
      conditions.push_back(
          concat("tw_span(\"\", ", list(buffer->shape), ", ", list(buffer->strides), ") < 0x80000000"));
    };
    for (size_t index = 0; index < function.parameters.size(); ++index) {
      if (plan.tensors[index].dynamic) assume_small(function.parameters[index].tensor);
    }
    if (!plan.scratch.empty()) std::for_each(function.scratch.begin(), function.scratch.end(), assume_small);

    line("tw_gpu tw_device(tw_tensors, stream);");
    open(concat("if (", join(conditions, " && "), ')'));
    print_variant("tw_fast_cubin", {.kind = driver::Target::Kind::Cuda});
    reopen("else");
    print_variant("tw_general_cubin", {.kind = driver::Target::Kind::Cuda, .aligned = false, .small = false});
    close();

    constexpr std::string_view once = "#pragma once\n";
    return {.notes = concat(
                "It queues its work on `stream` (a cudaStream_t, or NULL) of the GPU that holds the tensors, "
                "which\nmust be ",
                chip_.name(), ". Its fast code needs that ", assumed,
                ",\nand that no tensor of dynamic shape has 2^31 elements; other arguments take slower code. It needs "
                "only\n"
                "the NVIDIA driver, which it opens at its first call. Build it with:\n\n  c++ -std=c++20 -O2 -c ",
                name, ".cpp"),
            .support = concat(driver_source.substr(driver_source.find(once) + once.size()), '\n', gpu_launch_source,
                              '\n', "#include \"", name, "_cubins.inc\"\n"),
            .more_files = {{name + "_cubins.inc", cubins_}}};
  }

  void print_variant(std::string_view cubin, const Variant& variant) {
    const gpu::Program program = lower(function, chip_, variant);
    cubins_ += define_bytes(cubin, cuda::compile(program, chip_).artifact.code);

    std::vector<std::string> kernels;
    std::vector<std::string> assertions;
    for (const gpu::Kernel& kernel : program.kernels) {
      kernels.push_back(concat('{', string_literal(kernel.name), ", ", kernel.threads, ", ", kernel.shared_bytes,
                               ", tw_cuda::Start(", int{cuda::start_of(kernel)}, ")}"));
      ir::walk(kernel.body, [&](const ir::Stmt& statement) {
        if (const auto* assertion = statement->as<ir::Assert>()) {
          assertions.push_back(string_literal(cuda::describe_failure(statement->where, *assertion)));
        }
      });
    }
    line(concat("static tw_module tw_code(", cubin, ", \"", chip_.name(), "\", {", join(kernels), "}, {",
                join(assertions), "});"));
    if (program.processors.defined()) {
      line(concat("[[maybe_unused]] const int ", names.declare(program.processors.get(), "processors"),
                  " = tw_device.processors;"));
    }
    for (const ir::Buffer& buffer : program.function.scratch) {
      declare_scratch(buffer, "tw_scratch", "tw_device, ");
      if (buffer->storage->zeroed) line(names.of(buffer->storage.get()) + ".zero();");
    }

    // All that can refuse an argument comes before the first launch.
    std::vector<std::string> launches;
    for (const gpu::Kernel& kernel : program.kernels) {
      std::vector<std::string> arguments{"tw_device", to_text(launches.size()), names.fresh("grid")};
      line(concat("const auto ", arguments.back(), " = tw_gpu_grid(",
                  join(expressions({kernel.grid.begin(), kernel.grid.end()})), ");"));
      for (const ir::Storage& tensor : kernel.tensors) arguments.push_back(address_of(tensor));
      for (const ir::Var& scalar : kernel.scalars) arguments.push_back(names.of(scalar.get()));
      for (const gpu::TensorMap& map : kernel.maps) arguments.push_back(declare_map(map) + ".encoded");
      launches.push_back(concat("tw_code.launch(", join(arguments), ");"));
    }
    for (const std::string& launch : launches) line(launch);
  }

  std::string address_of(const ir::Storage& storage) const {
    return concat("tw_address(", names.of(storage.get()), ')');
  }

  std::string declare_map(const gpu::TensorMap& map) {
    const cuda::MapFormat format(map);
    std::string variable = names.fresh(map.buffer->name + "_map");
    line(concat("const tw_map ", variable, "(tw_device, ", address_of(map.buffer->storage), ", ", int{format.type},
                ", ", format.element_bytes, ", ", int{format.swizzle}, ", ", list(map.buffer->shape), ", ",
                list(map.buffer->strides), ", {", join(map.box), "});"));
    return variable;
  }

  gpu::Chip chip_;
  std::string cubins_;
};

}  // namespace

std::vector<HostPrinter::File> export_for_cuda(const runtime::Plan& plan, const std::string& name, gpu::Chip chip) {
  return CudaPrinter(plan, name, chip).files();
}

}  // namespace tilewright::driver
