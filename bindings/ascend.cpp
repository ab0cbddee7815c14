// `_core.ascend`: the builder's operations for the Ascend dialect.
#include <nanobind/stl/string.h>

#include "ascend/toolkit.h"
#include "bindings.h"
#include "language.h"
#include "language/ascend/dialect.h"

namespace tilewright::bindings {

void bind_ascend(nb::module_& module) {
  using namespace ascend;
  using language::Type;
  nb::module_ m = module.def_submodule("ascend", "The rules of the Ascend dialect.");
  m.def("find_compiler", find_compiler);
  m.def("find_runtime", [] { return open_acl().path(); });
  expose(m, "begin_core", begin_core);
  expose(m, "begin_simt", begin_simt);
  expose(m, "begin_simd", begin_simd);
  expose(m, "in_scalar_code", +[] { return current_region() == Region::Scalar; });
  expose(m, "in_parallel_loop", +[] { return language::builder().inside(language::Scope::Kind::Parallel); });
  expose(m, "begin_cube", begin_cube);
  expose(m, "begin_vector", begin_vector);
  expose(
      m, "copy", +[](Slice source, Slice target, MaybeValue pad, MaybeValue cache, MaybeValue core, bool transpose) {
        copy(source, target, {pad, cache, core, transpose});
      });
  expose(
      m, "dual_copy",
      +[](Slice source, Slice target, MaybeValue cache) { dual_copy(source, target, {.cache = cache}); });
  nb::enum_<Space>(m, "Space")
      .value("L1", Space::L1)
      .value("L0A", Space::L0A)
      .value("L0B", Space::L0B)
      .value("L0C", Space::L0C);
  expose(m, "allocate_matrix", allocate_matrix);
  expose(m, "multiply", multiply);
  expose(m, "annotate_versions", annotate_versions);
  expose(m, "start_accumulating", start_accumulating);
  expose(m, "stop_accumulating", stop_accumulating);
  expose(m, "drain", drain);
  expose(m, "flag", flag);
  expose(m, "lock", lock);
  expose(m, "cross_core_flag", cross_core_flag);
  expose(m, "thread_fence", thread_fence);

  expose(m, "new_register", +[](Type type) { return new_register(type.element); });
  expose(m, "register_buffer", +[](Value address) { return address.expr->buffer; });
  expose(m, "reinterpret", +[](Value source, Type type) { return reinterpret_register(source, type.element); });
  expose(
      m, "lane_operation", +[](std::string_view name, std::vector<MaybeValue> operands, std::optional<Type> type) {
        return lane_operation(name, {operands.begin(), operands.end()},
                              type ? std::optional(type->element) : std::nullopt);
      });
  expose(
      m, "keeping_subnormals",
      +[](std::string_view name, Value x, MaybeValue mask) { return keeping_subnormals(name, x, mask); });
  expose(m, "pattern_mask", pattern_mask);
  expose(
      m, "convert", +[](Value source, Type type, MaybeValue mask, std::string_view rounding, bool saturate, int part) {
        return convert_lanes(source, type.element, mask, rounding, saturate, part);
      });
  expose(m, "load", load_lanes);
  expose(
      m, "store", +[](Slice start, Value source, MaybeValue mask, std::string_view distribution) {
        store_lanes(start, source, mask, distribution);
      });
  expose(m, "memory_fence", memory_fence);
}

}  // namespace tilewright::bindings
