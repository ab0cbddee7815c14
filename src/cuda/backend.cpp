#include "cuda/backend.h"

#include <mutex>

#include "codegen/assertions.h"
#include "cuda/module.h"
#include "cuda/nvrtc.h"
#include "cuda/printer.h"
#include "cuda/ptxas.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::cuda {
namespace {

// Whether the device compiler sees anything that the user wrote for it.
bool holds_foreign_code(const gpu::Program& program) {
  bool found = !program.function.options.compile_flags.empty();
  for (const gpu::Kernel& kernel : program.kernels) {
    found |= !kernel.prelude.empty();
    ir::walk(kernel.body, [&](const ir::Stmt& statement) { found |= statement->is<ir::Call>(); });
    ir::walk_exprs(kernel.body, [&](const ir::Expr& expr) { found |= expr.is(ir::Op::Foreign); });
  }
  return found;
}

int spilled_bytes(const gpu::Program& program, const Binary& binary) {
  int total = 0;
  for (const gpu::Kernel& kernel : program.kernels) {
    const Resources resources = read_resources(binary.artifact.log, kernel.name);
    total += resources.spill_store_bytes + resources.spill_load_bytes;
  }
  return total;
}

class Executable final : public runtime::Executable {
 public:
  Executable(gpu::Program program, gpu::Chip chip) : program_(std::move(program)), binary_(compile(program_, chip)) {}

  std::string source() const override { return binary_.source; }

  void run(const runtime::Frame& frame) const override {
    const UsingDevice scope(frame.device);
    const std::scoped_lock lock(launching_);
    if (modules_.empty()) modules_.resize(devices().size());
    std::unique_ptr<Module>& module = modules_[frame.device];
    if (!module) module = std::make_unique<Module>(program_, binary_.artifact.code, device(frame.device));
    module->run(frame);
  }

 private:
  gpu::Program program_;
  Binary binary_;
  mutable std::mutex launching_;
  mutable std::vector<std::unique_ptr<Module>> modules_;  // by device
};

}  // namespace

Binary compile(const gpu::Program& program, gpu::Chip chip) {
  const ir::Function& function = program.function;
  if (!can_run(chip, program.chip)) {
    throw TargetError(concat(function.name, " was compiled for ", program.chip.name(), ", but the GPU is ", chip.name(),
                             "\nhelp: leave -arch out of the target"));
  }
  Binary binary{.source = print(program)};
  try {
    binary.artifact = compile(binary.source, chip, function.options);
    // Descriptors that are computed ahead of a loop save an addition each, but can crowd out the accumulators.
    if (const int spilled = spilled_bytes(program, binary); spilled > 0) {
      Binary other{.source = print(program, Descriptors::MadeAtUse)};
      if (other.source == binary.source) return binary;
      other.artifact = compile(other.source, chip, function.options);
      if (spilled_bytes(program, other) < spilled) return other;
    }
  } catch (const CompileError& error) {
    if (holds_foreign_code(program)) fail(function.where, error.what());
    internal_error(concat("while compiling ", function.name, ", ", error.what()));
  }
  return binary;
}

std::string describe_failure(const Location& where, const ir::Assert& assertion) {
  return describe(where, "error", codegen::reported_failure(assertion));
}

std::unique_ptr<runtime::Executable> build(gpu::Program program, gpu::Chip chip) {
  return std::make_unique<Executable>(std::move(program), chip);
}

}  // namespace tilewright::cuda
