// `_core.language`: the builder's operations, for tilewright.language to call.
#include "language.h"

#include <nanobind/stl/string.h>

#include "bindings.h"
#include "language/language.h"

namespace tilewright::bindings {
namespace {

using namespace language;
using Warp = ir::WarpOp::Kind;

struct VariableObject : Value {};

// A Python function of no arguments that gives a number.
auto thunk(nb::handle function) {
  return [function] { return value_of(function()); };
}

ir::Exprs exprs_of(const Values& values) { return as_indices(values, "a layout's result"); }

// From a T.Fragment, which has traced its functions.
ir::Placement placement_of(nb::handle fragment) {
  const MaybeValue slot = read(fragment.attr("slot"), As<MaybeValue>());
  const auto narrow = [](const Value& value) {
    return builder().expand(ir::cast(as_index(value, "a layout's result"), DType::Int32));
  };
  return {exprs_of(read(fragment.attr("indices"), As<Values>())), value_of(fragment.attr("replica")).expr,
          read(fragment.attr("replicas"), As<int>()), narrow(value_of(fragment.attr("thread"))),
          slot.defined() ? narrow(slot) : ir::Expr()};
}

ir::Parallel loop_hints(nb::handle fragment, bool allow_bulk = true, bool asynchronous = false) {
  return {.placement = fragment.is_none() ? std::nullopt : std::optional(placement_of(fragment)),
          .allow_bulk = allow_bulk,
          .asynchronous = asynchronous};
}

Location line_at(std::string file, int line, std::string function, std::string text, Location caller) {
  return std::make_shared<SourceLine>(
      SourceLine{std::move(file), line, std::move(function), std::move(text), std::move(caller)});
}

void bind_tracing(nb::module_& m) {
  // Runs `body` with a builder of its own.
  expose(m, "trace", [](std::string file, int line, std::string function, std::string text, nb::handle body) {
    const Builder building(function, line_at(std::move(file), line, function, std::move(text), nullptr));
    return body();
  });
  expose(m, "at", [](std::string file, int line, std::string function, std::string text) {
    Location& where = builder().where;
    where = line_at(std::move(file), line, std::move(function), std::move(text), where->caller);
  });
  expose(m, "enter_macro", [] {
    Location& where = builder().where;
    where = line_at(where->file, where->line, where->function, where->text, where);
  });
  expose(m, "leave_macro", [] { builder().where = Location(builder().where->caller); });
  expose(m, "refuse", [](std::string message) { refuse(message); });
  expose(m, "in_kernel", [] { return builder().inside(Scope::Kind::Kernel); });
  expose(m, "warnings", [] {
    std::vector<std::string> messages;
    for (const Warning& warning : builder().warnings)
      messages.push_back(describe(warning.where, "warning", warning.message));
    return messages;
  });
  expose(m, "finish", [] { return nb::cast(finish()); });
  expose(m, "unwritten_outputs", [](nb::handle function, std::vector<int> outputs) {
    return unwritten_outputs(nb::cast<const ir::Function&>(function), outputs);
  });

  expose(m, "dynamic", dynamic);
  expose(m, "reserve_parameter", reserve_parameter);
  expose(m, "declare_tensor", declare_tensor);
  expose(m, "declare_scalar", declare_scalar);
  expose(m, "declare_pointer", declare_pointer);
  expose(m, "declare_size", declare_size);
  expose(m, "empty", language::empty);
  expose(m, "set_results", set_results);

  expose(m, "bind", [](std::string_view name, Value value) {
    const Value bound = language::bind(name, value);
    return bound.type == Type(DType::Int32) ? to_python(bound.expr) : to_python(bound);
  });
  expose(m, "pin", [](Value value) {
    if (!value.expr->reads) return value;
    const Value pinned = language::bind("value", value);
    return pinned.expr.is(ir::Op::Variable) ? Value(builder().provisional(pinned.expr), pinned.type) : pinned;
  });
  expose(m, "refer_to", [](Value element) { return value_at(pinned(Slice(element).corner)); });
  expose(m, "rename", [](ir::Buffer buffer, std::string_view name) { builder().rename(buffer, name); });
  expose(m, "is_variable", is_variable);
  expose(m, "is_live", [](Value element) { return builder().is_live(element.expr->buffer->storage); });
  expose(m, "scope_serial", scope_serial);
  expose(m, "is_conditional_since", is_conditional_since);
  expose(m, "warn", warn);
}

void bind_control(nb::module_& m) {
  nb::enum_<ir::LoopKind>(m, "LoopKind")
      .value("Serial", ir::LoopKind::Serial)
      .value("Unrolled", ir::LoopKind::Unrolled)
      .value("Vectorized", ir::LoopKind::Vectorized)
      .value("Pipelined", ir::LoopKind::Pipelined);
  nb::enum_<ir::Jump::Kind>(m, "Jump")
      .value("Break", ir::Jump::Kind::Break)
      .value("Continue", ir::Jump::Kind::Continue)
      .value("Return", ir::Jump::Kind::Return);
  expose(m, "end", language::end);
  expose(m, "begin_kernel", begin_kernel);
  expose(m, "thread_index", thread_index);
  expose(m, "linear_thread_index", linear_thread_index);
  expose(m, "block_index", block_index);
  expose(m, "thread_extent", thread_extent);
  expose(m, "block_extent", [](int axis) { return block_extent(axis).expr; });
  expose(m, "begin_if", begin_if);
  expose(m, "begin_else", begin_else);
  expose(m, "begin_warp_groups", begin_warp_groups);
  expose(m, "choose",
         [](Value condition, nb::handle a, nb::handle b) { return choose(condition, thunk(a), thunk(b)); });
  expose(m, "logical_and", [](Value a, nb::handle b) { return logical_and(a, thunk(b)); });
  expose(m, "logical_or", [](Value a, nb::handle b) { return logical_or(a, thunk(b)); });
  expose(m, "begin_for", begin_for);
  expose(m, "begin_parallel", [](Values extents, nb::handle layout, bool asynchronous) {
    return begin_parallel(extents, loop_hints(layout, true, asynchronous));
  });
  expose(m, "begin_persistent", begin_persistent);
  expose(m, "begin_while", [](nb::handle condition) { begin_while(thunk(condition)); });
  expose(m, "begin_unrolled", begin_unrolled);
  expose(m, "begin_round", begin_round);
  expose(m, "jump", jump);
  expose(m, "depth", depth);
  expose(m, "return_to", return_to);
}

void bind_scalars(nb::module_& m) {
  expose(m, "call", call);
  expose(m, "rounded", rounded);
  expose(m, "convert", convert);
  expose(m, "round_stochastically", round_stochastically);
  expose(m, "reinterpret",
         [](Vector vector, Type element, int lanes) { return reinterpret(vector, element.element, lanes); });
  expose(m, "make_vector", [](Values lanes, Type element) { return make_vector(lanes, element.element); });
  expose(m, "as_vector", [](Vector vector) { return vector; });
  expose(m, "load_words", load_words);
  expose(m, "store_words", store_words);
  expose(m, "select", language::select);
  expose(m, "infinity", infinity);
  expose(m, "max_value", max_value);
  expose(m, "min_value", min_value);
  expose(m, "call_extern", call_extern);
  expose(m, "rng_init", [](Value seed, MaybeValue sequence, Value offset) { rng_init(seed, sequence, offset); });
  expose(m, "rng_bits", rng_bits);
  expose(m, "rng_real", rng_real);
  expose(m, "print_message", print_message);
  expose(m, "print_value", print_value);
  expose(m, "print_slice", print_slice);
  expose(m, "device_assert", device_assert);
  expose(m, "assume", assume);
}

void bind_memory(nb::module_& m) {
  nb::enum_<ir::Memory>(m, "Memory")
      .value("Shared", ir::Memory::Shared)
      .value("Fragment", ir::Memory::Fragment)
      .value("Local", ir::Memory::Local);
  expose(m, "allocate", allocate);
  // NOLINTNEXTLINE(bugprone-unused-raii): constructing it registers the class
  nb::class_<VariableObject, Value>(m, "Variable",
                                    "What T.alloc_var gives. A name that is bound to it can be stored to.");
  expose(m, "alloc_var", [](Type type, Value initial) { return nb::cast(VariableObject{alloc_var(type, initial)}); });
  expose(m, "alloc_global", alloc_global);
  expose(m, "alloc_reducer", alloc_reducer);
  expose(m, "alloc_barrier", alloc_barrier);
  expose(m, "view", view);
  expose(m, "make_tensor", make_tensor);
  expose(m, "address_of", address_of);
  expose(m, "store", store);

  expose(m, "allow_aliasing", allow_aliasing);
  expose(m, "annotate_layout", [](ir::Buffer buffer, Values indices, Values position) {
    annotate_layout(buffer, {exprs_of(indices), exprs_of(position)});
  });
  expose(m, "shape_reached", [](Values shape, Values indices, Values position) {
    return shape_reached(as_indices(shape, "an extent"), {exprs_of(indices), exprs_of(position)});
  });
  expose(m, "annotate_placement",
         [](ir::Buffer buffer, nb::handle layout) { annotate_placement(buffer, placement_of(layout)); });
  expose(m, "annotate_safe_value", annotate_safe_value);
  expose(m, "import_source", [](std::string source) {
    std::string& prelude = builder().kernel().prelude;
    if (prelude.find(source) == std::string::npos) prelude += concat("\n", source);
  });
  expose(m, "set_swizzle", [](int panel) { builder().kernel().swizzle_panel = std::max(panel, 0); });
  expose(m, "set_min_blocks", [](int blocks) { builder().kernel().min_blocks_per_processor = std::max(blocks, 0); });
}

void bind_tile_operations(nb::module_& m) {
  expose(m, "copy", [](Slice source, Slice target, nb::handle layout, bool allow_bulk, bool evict_first) {
    if (evict_first && target.memory() != ir::Memory::Shared)
      source.corner.buffer = language::streamed(source.buffer());
    copy(source, target, loop_hints(layout, allow_bulk));
  });
  expose(m, "fill", language::fill);
  expose(m, "transpose", transpose);
  expose(m, "im2col", im2col);
  expose(m, "gemm", [](Slice a, Slice b, Slice c, bool transpose_a, bool transpose_b, Value clear, int policy) {
    if (policy < 0 || policy > 2) refuse("policy must be a T.GemmWarpPolicy, not ", policy);
    gemm(a, b, c, {transpose_a, transpose_b, clear, static_cast<ir::WarpPolicy>(policy)});
  });
  expose(m, "reduce", language::reduce);
  expose(m, "scan", scan);
  expose(m, "any_of", language::any_of);
  expose(m, "all_of", language::all_of);
  expose(m, "reducer_init", [](ir::Buffer reducer, MaybeValue initial) { reducer_init(reducer, initial); });
  expose(m, "reducer_update", reducer_update);
  expose(m, "finalize_reducer", finalize_reducer);
}

void bind_threads(nb::module_& m) {
  nb::enum_<Warp>(m, "Warp")
      .value("Shuffle", Warp::Shuffle)
      .value("ShuffleXor", Warp::ShuffleXor)
      .value("ShuffleUp", Warp::ShuffleUp)
      .value("ShuffleDown", Warp::ShuffleDown)
      .value("Ballot", Warp::Ballot)
      .value("Any", Warp::Any)
      .value("All", Warp::All)
      .value("MatchAny", Warp::MatchAny)
      .value("ActiveMask", Warp::ActiveMask);
  nb::enum_<ir::Mbarrier::Kind>(m, "Mbarrier")
      .value("Arrive", ir::Mbarrier::Kind::Arrive)
      .value("Expect", ir::Mbarrier::Kind::Expect)
      .value("ArriveExpecting", ir::Mbarrier::Kind::ArriveExpecting)
      .value("ArriveAfterCopies", ir::Mbarrier::Kind::ArriveAfterCopies)
      .value("Wait", ir::Mbarrier::Kind::Wait);

  expose(m, "atomic_update",
         [](std::string_view combiner, Slice target, nb::handle source, std::string_view order, bool return_old) {
           const AtomicOptions options{combiner_named(combiner), memory_order_named(order), return_old};
           const auto value = as_value(source);
           return value ? atomic_update(target, *value, options)
                        : atomic_update(target, read(source, As<Slice>()), options);
         });
  expose(m, "atomic_add_run", [](Slice target, nb::handle source, int count, bool return_old) {
    const auto value = as_value(source);
    return atomic_add_run(target, value ? *value : value_at(read(source, As<Slice>()).corner), count, return_old);
  });
  expose(m, "atomic_load",
         [](Slice source, std::string_view order) { return atomic_load(source, memory_order_named(order)); });
  expose(m, "atomic_store", [](Slice target, Value value, std::string_view order) {
    atomic_store(target, value, memory_order_named(order));
  });
  expose(m, "shuffle", shuffle);
  expose(m, "vote", vote);
  expose(m, "warp_reduce",
         [](std::string_view combiner, Value value) { return warp_reduce(combiner_named(combiner), value); });
  expose(m, "all_reduce", [](Value value, Values indices, nb::handle fold) {
    return all_reduce(value, indices, [&](const Value& a, const Value& b) { return value_of(fold(a, b)); });
  });
  expose(m, "sync_threads", [](MaybeValue id, MaybeValue threads) { sync_threads(id, threads); });
  expose(m, "named_barrier", named_barrier);
  expose(m, "sync_threads_count", sync_threads_count);
  expose(m, "sync_warp", sync_warp);
  expose(m, "sync_grid", sync_grid);
  expose(m, "dp4a", dp4a);
  expose(m, "mbarrier",
         [](ir::Mbarrier::Kind kind, Slice barrier, MaybeValue value) { mbarrier(kind, barrier, value); });
  expose(m, "copy_signalling", copy_signalling);
  expose(m, "copy_run", copy_run);
  expose(m, "start_copy",
         [](Slice source, Slice target, nb::handle layout) { copy(source, target, loop_hints(layout, false, true)); });
  expose(m, "commit_copies", commit_copies);
  expose(m, "await_copies", await_copies);
  expose(m, "ignore_hint", ignore_hint);
  expose(m, "set_register_limit", set_register_limit);
  expose(m, "fence_async_proxy", fence_async_proxy);
}

}  // namespace

void bind_language(nb::module_& module) {
  nb::class_<ir::Function>(module, "Function", "A program in the tile IR.")
      .def("__str__", [](const ir::Function& self) { return ir::to_text(self); })
      .def_ro("name", &ir::Function::name)
      .def_prop_ro("parameter_names",
                   [](const ir::Function& self) {
                     std::vector<std::string> names;
                     for (const ir::Parameter& parameter : self.parameters) names.push_back(parameter.name);
                     return to_python(names);
                   })
      .def_prop_ro("outputs", [](const ir::Function& self) { return to_python(self.outputs); });

  nb::module_ m = module.def_submodule("language", "The builder, which holds the rules of the language.");
  bind_language_types(m);
  bind_tracing(m);
  bind_control(m);
  bind_scalars(m);
  bind_memory(m);
  bind_tile_operations(m);
  bind_threads(m);
}

}  // namespace tilewright::bindings
