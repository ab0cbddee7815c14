#include "gpu/lowering.h"

#include <algorithm>

namespace tilewright::gpu {

using namespace ir;

Lowering::Lowering(const Function& function, const ir::Kernel& source, const Program& program, Assumptions assumptions)
    : function(&function),
      source(&source),
      chip(program.chip),
      processors(program.processors),
      assumptions(assumptions),
      facts(function, source, assumptions),
      warpgroup(variable("warpgroup")),
      slot(variable("s")),
      lane(variable("v")) {
  for (const IgnoredHint& hint : source.ignored_hints) remark(Remark::Kind::Missed, hint.where, hint.text);
  const analysis::Effects effects = analysis::effects_of(source.body);
  // Storages at computed addresses could be any memory, but programs promise that tensors do not overlap.
  const bool alias_written =
      std::any_of(effects.writes.begin(), effects.writes.end(), [&](const Storage& s) { return may_alias(s); });
  for (const Storage& storage : effects.reads) {
    const bool written = effects.writes.contains(storage) || (alias_written && may_alias(storage));
    if (storage->memory == Memory::Global && !written) read_only.insert(storage);
  }
}

Threads Lowering::threads(const analysis::Facts& here) const {
  const analysis::Range range = here.range(thread());
  return {static_cast<int>(range.min), static_cast<int>(range.max - range.min + 1)};
}

bool Lowering::is_parameter(const Storage& storage) const {
  return std::any_of(function->parameters.begin(), function->parameters.end(), [&](const Parameter& parameter) {
    return parameter.tensor && parameter.tensor->storage == storage;
  });
}

bool Lowering::may_alias(const Storage& storage) const {
  return std::any_of(function->parameters.begin(), function->parameters.end(), [&](const Parameter& parameter) {
    return parameter.may_alias && parameter.tensor && parameter.tensor->storage == storage;
  });
}

bool Lowering::is_aligned(const Storage& storage) const {
  if (storage->memory != Memory::Global) return true;
  if (is_parameter(storage)) return assumptions.aligned;
  return std::any_of(function->scratch.begin(), function->scratch.end(),
                     [&](const Buffer& scratch) { return scratch->storage == storage; });
}

void Lowering::remark(Remark::Kind kind, const Location& where, std::string text) {
  kernel.remarks.push_back({kind, where, std::move(text)});
}

}  // namespace tilewright::gpu
