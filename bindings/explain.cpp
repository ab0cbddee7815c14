// Hands the facts of an explanation to `tilewright.explain`, which words and draws them.
#include "driver/explain.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace nb = nanobind;

namespace tilewright::bindings {
namespace {

using driver::Explanation;

// The file, the line's number and its text.
nb::tuple to_python(const Location& where) {
  return where ? nb::make_tuple(where->file, where->line, where->text) : nb::make_tuple("", 0, "");
}

template <class Tile>
nb::class_<Tile> bind_tile(nb::module_& module, const char* class_name) {
  return nb::class_<Tile>(module, class_name)
      .def_prop_ro("name", [](const Tile& self) { return self.storage->name; })
      .def_prop_ro("dtype", [](const Tile& self) { return name(self.storage->type); })
      .def_prop_ro("shape", [](const Tile& self) { return ir::known(self.storage->shape); })
      .def("draw", [](const Tile& self) {
        const driver::Picture picture = driver::draw(self);
        nb::list cells;
        for (const auto& [holder, place, copies] : picture.cells) cells.append(nb::make_tuple(holder, place, copies));
        return nb::make_tuple(picture.rows, picture.columns, cells);
      });
}

const char* kind_of(const gpu::Remark& remark) {
  switch (remark.kind) {
    case gpu::Remark::Kind::Choice: return "choice";
    case gpu::Remark::Kind::Missed: return "missed";
    default: return "fallback";
  }
}

nb::dict describe_kernel(const Explanation& explanation, size_t index) {
  const gpu::Kernel& kernel = explanation.program.kernels[index];
  nb::dict facts;
  facts["name"] = kernel.name;
  facts["threads"] = kernel.threads;
  facts["shared_bytes"] = kernel.shared_bytes;
  facts["shared"] = nb::cast(kernel.shared, nb::rv_policy::copy);
  facts["fragments"] = nb::cast(kernel.fragments, nb::rv_policy::copy);
  nb::list remarks;
  for (const gpu::Remark& remark : kernel.remarks) {
    remarks.append(nb::make_tuple(kind_of(remark), remark.text, to_python(remark.where)));
  }
  facts["remarks"] = remarks;
  if (explanation.resources.empty()) return facts;
  const cuda::Resources& resources = explanation.resources[index];
  facts["registers"] = resources.registers;
  facts["stack_bytes"] = resources.stack_bytes;
  facts["spill_bytes"] = resources.spill_store_bytes + resources.spill_load_bytes;
  facts["warnings"] = resources.warnings;
  return facts;
}

nb::dict explain(const driver::CompiledFunction& compiled, std::string_view target) {
  const Explanation explanation = [&] {
    const nb::gil_scoped_release unlocked;
    return driver::explain(compiled, driver::parse_target(target).chip);
  }();
  nb::list kernels;
  for (size_t index = 0; index < explanation.program.kernels.size(); ++index) {
    kernels.append(describe_kernel(explanation, index));
  }
  nb::list traffic;
  for (const sim::Traffic& one : explanation.traffic) {
    traffic.append(nb::make_tuple(one.buffer->name, one.buffer->memory() == ir::Memory::Shared, one.store,
                                  one.transactions, one.ideal, to_python(one.where)));
  }
  nb::dict facts;
  facts["name"] = compiled.function().name;
  facts["where"] = to_python(compiled.function().where);
  facts["chip"] = explanation.program.chip.name();
  facts["shared_limit"] = explanation.program.chip.shared_bytes();
  facts["source"] = explanation.source;
  facts["kernels"] = kernels;
  facts["traffic"] = traffic;
  return facts;
}

}  // namespace

void bind_explain(nb::module_& module) {
  bind_tile<gpu::SharedTile>(module, "SharedTile")
      .def_ro("offset", &gpu::SharedTile::offset)
      .def_ro("bytes", &gpu::SharedTile::bytes);
  bind_tile<gpu::FragmentMap>(module, "FragmentMap")
      .def_ro("threads", &gpu::FragmentMap::threads)
      .def_ro("slots", &gpu::FragmentMap::slots);
  module.def("explain", explain);
}

}  // namespace tilewright::bindings
