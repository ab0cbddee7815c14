#include "gpu/overlap_launches.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/stand_ins.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// Whether the effects of each kernel name all the tensors that it could change.
bool writes_are_known(const Program& program) {
  const std::vector<Parameter>& parameters = program.function.parameters;
  bool known = std::none_of(parameters.begin(), parameters.end(), [](const Parameter& each) { return each.may_alias; });
  for (const Kernel& kernel : program.kernels) {
    walk(kernel.body, [&](const Stmt& statement) {
      known &= !statement->is<Call>() && !(statement->is<Allocate>() && statement->as<Allocate>()->address.defined());
    });
    walk_exprs(kernel.body, [&](const Expr& expr) { known &= !analysis::is_opaque(expr); });
  }
  return known;
}

// Early blocks crowd onto the first processors to fall free, which would cost a product more than its launch does.
bool may_start_early(const Kernel& kernel) {
  return !kernel.cooperative && !contains(kernel.body, [](const Stmt& inner) { return inner->is<Mma, Wgmma>(); });
}

}  // namespace

void overlap_launches(Program& program) {
  if (program.chip.architecture < 90 || program.kernels.size() < 2 || !writes_are_known(program)) return;
  analysis::StorageSet written;
  for (const Kernel& kernel : program.kernels) {
    for (const Storage& storage : analysis::effects_of(kernel.body).writes) {
      if (storage->memory == Memory::Global) written.insert(storage);
    }
  }
  program.unsettled.assign(written.begin(), written.end());
  // A block that left without waiting could let its kernel end before an earlier one.
  const auto must_wait = [&](const Stmt& statement) {
    const analysis::Effects effects = analysis::effects_of(statement);
    return effects.reads.intersects(written) || effects.writes.intersects(written) ||
           contains({statement}, [](const Stmt& inner) { return inner->is<Jump, Print, Assert>(); });
  };

  bool followed = false;
  for (size_t index = program.kernels.size(); index-- > 0;) {
    Kernel& kernel = program.kernels[index];
    kernel.overlap.lets_next_start = followed;
    if (index == 0 || !may_start_early(kernel)) continue;
    followed = true;
    kernel.overlap.awaits_at = std::find_if(kernel.body.begin(), kernel.body.end(), must_wait) - kernel.body.begin();
    kernel.remarks.push_back({Remark::Kind::Choice, kernel.where, "starts while the kernel before it finishes"});
  }
}

}  // namespace tilewright::gpu
