#include "driver/variant.h"

#include "analysis/roles.h"
#include "analysis/stand_ins.h"
#include "ascend/backend.h"
#include "ascend/portable.h"
#include "cpu/backend.h"
#include "cpu/compiler.h"
#include "cuda/backend.h"
#include "cuda/device.h"
#include "gpu/lower.h"
#include "language/ascend/program.h"
#include "sim/backend.h"
#include "support/text.h"

namespace tilewright::driver {
namespace {

using Kind = Target::Kind;

constexpr int oldest_architecture = 80;

ir::Function with_aliases(ir::Function function, runtime::ParameterMask overlapping) {
  for (size_t index = 0; index < function.parameters.size(); ++index) {
    function.parameters[index].may_alias |= (overlapping & runtime::mask_of(index)) != 0;
  }
  return function;
}

ir::Assumptions assumptions_of(const Variant& variant) { return {.aligned = variant.aligned, .small = variant.small}; }

}  // namespace

Variant likely_variant(const Target& target) {
  if (target.kind != Kind::Auto && target.kind != Kind::Cuda) return {.kind = target.kind};
  const bool has_gpu = !cuda::devices().empty();
  if (target.kind == Kind::Auto && !has_gpu) return {.kind = Kind::Cpu};

  gpu::Chip chip = has_gpu ? cuda::device(cuda::current_device()).chip : gpu::Chip();
  if (target.chip && !(has_gpu && cuda::can_run(chip, *target.chip))) chip = *target.chip;
  return {.kind = Kind::Cuda, .architecture = chip.architecture};
}

gpu::Chip chip_of(const Target& target, const Variant& variant) {
  return target.chip.value_or(variant.kind == Kind::Cuda ? gpu::Chip{variant.architecture} : gpu::Chip());
}

gpu::Program lower(const ir::Function& function, gpu::Chip chip, const Variant& variant) {
  if (ascend::is_dialect(function)) {
    fail(function.where, concat(function.name, " is written in the Ascend dialect, so it has no form for a GPU\n",
                                "help: use the `ascend` or `cpu` target"));
  }
  if (chip.architecture < oldest_architecture) {
    throw TargetError(concat("cannot compile for ", chip.name(), ": the oldest GPUs that are supported are sm_",
                             oldest_architecture, "\nhelp: use target=\"cpu\", or `tilewright run --device cpu`"));
  }
  return gpu::lower(analysis::join_barriers_of_roles(with_aliases(function, variant.overlapping)), chip,
                    assumptions_of(variant), variant.kind == Kind::Sim ? gpu::Strays::Kept : gpu::Strays::Dropped);
}

std::unique_ptr<runtime::Executable> build(const ir::Function& given, const Target& target, const Variant& variant) {
  const ir::Function function = variant.kind == Kind::Cuda ? given : analysis::with_stand_ins(given);
  if (variant.kind == Kind::Cpu && ascend::is_dialect(function)) {
    const ir::Function common = ascend::to_common_language(with_aliases(function, variant.overlapping));
    return ascend::with_source_of(function, cpu::build(common, assumptions_of(variant)));
  }
  if (variant.kind == Kind::Ascend || (variant.kind != Kind::Cuda && ascend::is_dialect(function))) {
    return ascend::build(with_aliases(function, variant.overlapping), cpu::compile);
  }
  const gpu::Chip chip = chip_of(target, variant);
  if (variant.kind == Kind::Cuda) return cuda::build(lower(function, chip, variant), {variant.architecture});
  if (variant.kind == Kind::Cpu && !cpu::needs_simulator(analysis::join_barriers_of_roles(function))) {
    return cpu::build(with_aliases(function, variant.overlapping), assumptions_of(variant));
  }
  return sim::build(lower(function, chip, variant));
}

}  // namespace tilewright::driver
