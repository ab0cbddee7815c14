#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>

#include "bindings.h"
#include "call.h"
#include "cpu/compiler.h"
#include "driver/export.h"
#include "ir/print.h"
#include "ir/traverse.h"
#include "sim/backend.h"
#include "support/text.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilewright::bindings {
namespace {

using driver::CompiledFunction;

// An extent or a stride that only a call decides.
struct Extent {
  ir::Expr expr;

  int64_t evaluate(const nb::dict& sizes) const {
    runtime::Slots slots;
    std::vector<ir::Scalar> values;
    ir::walk(expr, [&](const ir::Expr& part) {
      if (!part.is(ir::Op::Variable) || !slots.emplace(part, values.size()).second) return;
      if (!sizes.contains(part->name.c_str())) throw ArgumentValueError("no value was given for " + part->name);
      values.push_back({.type = part->type, .integer = nb::cast<int64_t>(sizes[part->name.c_str()])});
    });
    return runtime::Formula(expr, slots, {})(values);
  }
};

nb::list to_extents(const ir::Exprs& exprs) {
  nb::list extents;
  for (const ir::Expr& expr : exprs) {
    const std::optional<int64_t> constant = ir::as_integer(expr);
    extents.append(constant ? nb::cast(*constant) : nb::cast(Extent{expr}));
  }
  return extents;
}

// The name, type, shape and strides of each.
nb::list describe_parameters(const CompiledFunction& compiled) {
  nb::list parameters;
  for (const ir::Parameter& parameter : compiled.function().parameters) {
    const ir::Buffer& tensor = parameter.tensor;
    parameters.append(tensor ? nb::make_tuple(parameter.name, name(tensor->type), to_extents(tensor->shape),
                                              to_extents(tensor->strides))
                             : nb::make_tuple(parameter.name, name(parameter.scalar->type), nb::list(), nb::none()));
  }
  return parameters;
}

void set_outputs(ir::Function& function, const std::vector<int>& out_idx) {
  if (!function.outputs.empty() && !out_idx.empty()) {
    throw ArgumentValueError(function.name + " returns its own outputs, so it takes no out_idx");
  }
  const int count = static_cast<int>(function.parameters.size());
  for (const int index : out_idx) {
    const int position = index < 0 ? index + count : index;
    if (position < 0 || position >= count) {
      throw ArgumentValueError(concat("out_idx holds ", index, ", but ", function.name, " has ", count, " parameters"));
    }
    if (std::count(function.outputs.begin(), function.outputs.end(), position) != 0) {
      throw ArgumentValueError(concat("out_idx names ", function.parameters[position].name, " twice"));
    }
    function.outputs.push_back(position);
  }
}

// What the threads of the latest simulated call loaded from global memory and stored to it.
int64_t global_traffic(const CompiledFunction& compiled) {
  constexpr int sector_bytes = 32;
  int64_t bytes = 0;
  for (const sim::Traffic& line : sim::traffic_of(*compiled.latest().executable)) {
    if (line.buffer->memory() != ir::Memory::Shared) bytes += line.transactions * sector_bytes;
  }
  return bytes;
}

}  // namespace

void bind_kernel(nb::module_& module) {
  module.def("cpu_compiler", cpu::describe_compiler, Unlocked());
  module.def("global_traffic", global_traffic, Unlocked());
  module.def("resolve_target", [](std::string_view target) { return driver::resolve_target(target).name(); });

  module.def("export", [](const CompiledFunction& compiled, const nb::bytes& folder, std::string_view name) {
    const std::string path(folder.c_str(), folder.size());
    const nb::gil_scoped_release unlocked;
    return driver::export_to(compiled, path, name);
  });

  nb::class_<Extent>(module, "Extent", "An extent or a stride that only a call decides.")
      .def("evaluate", &Extent::evaluate, "sizes"_a, "Its value, given the dynamic sizes by name.")
      .def("__repr__", [](const Extent& self) { return to_text(self.expr); })
      .def_prop_ro("name", [](const Extent& self) { return to_text(self.expr); });

  nb::class_<ir::Options>(module, "Options")
      .def(nb::init())
      .def_rw("fast_math", &ir::Options::fast_math)
      .def_rw("implicit_barriers", &ir::Options::implicit_barriers)
      .def_rw("allow_producer", &ir::Options::allow_producer)
      .def_rw("allow_bulk_copies", &ir::Options::allow_bulk_copies)
      .def_rw("allow_wgmma", &ir::Options::allow_wgmma)
      .def_rw("auto_schedule", &ir::Options::auto_schedule)
      .def_rw("compile_flags", &ir::Options::compile_flags);
  module.def("options_of", [](const ir::Function& function) { return function.options; });

  nb::class_<CompiledFunction>(module, "Kernel")
      .def("__init__",
           [](CompiledFunction* self, const ir::Function& given, const std::vector<int>& out_idx,
              const ir::Options& options, std::string_view target) {
             auto function = std::make_shared<ir::Function>(given);
             function->options = options;
             set_outputs(*function, out_idx);
             const driver::Target resolved = driver::resolve_target(target);
             const nb::gil_scoped_release unlocked;
             new (self) CompiledFunction(std::move(function), resolved);
           })
      .def("__call__",
           [](const CompiledFunction& self, const nb::args& arguments) {
             return call(self, {PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()});
           })
      .def("__call__",
           [](const CompiledFunction& self, const nb::args&, const nb::kwargs&) {
             throw ArgumentTypeError(self.function().name + " is compiled, so it takes its arguments by position");
           })
      .def_prop_ro("name", [](const CompiledFunction& self) { return self.function().name; })
      .def_prop_ro("target", [](const CompiledFunction& self) { return self.target().name(); })
      .def_prop_ro("out_idx", [](const CompiledFunction& self) { return self.function().outputs; })
      .def_prop_ro("dynamic_sizes",
                   [](const CompiledFunction& self) {
                     std::vector<std::string> names;
                     for (const ir::Var& size : self.function().sizes) names.push_back(size->name);
                     return names;
                   })
      .def("_parameters", describe_parameters)
      .def("_source", [](const CompiledFunction& self) { return self.latest().executable->source(); }, Unlocked());
}

}  // namespace tilewright::bindings
