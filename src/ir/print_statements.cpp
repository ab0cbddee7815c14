#include <initializer_list>

#include "ir/print.h"
#include "support/text.h"

namespace tilewright::ir {
namespace {

template <class Enum>
std::string_view pick(Enum value, std::initializer_list<std::string_view> names) {
  return names.begin()[static_cast<size_t>(value)];
}

std::string_view word(Memory memory) { return pick(memory, {"global", "shared", "fragment", "local"}); }
std::string_view word(Queue queue) { return pick(queue, {"async_copy", "wgmma", "bulk_store"}); }
std::string_view word(Combiner combiner) {
  return pick(combiner, {"sum", "max", "min", "bitand", "bitor", "bitxor", "max_or_nan", "min_or_nan"});
}

// Arguments that are empty are left out.
std::string call(std::string_view name, std::vector<std::string> arguments) {
  std::erase(arguments, "");
  return concat(name, '(', join(arguments), ')');
}
std::string flag(bool set, std::string_view name) { return set ? std::string(name) : ""; }
std::string if_given(const Expr& expr, std::string_view label = "") {
  return expr.defined() ? concat(label, expr) : "";
}
std::string if_given(const std::optional<Element>& element, std::string_view label) {
  return element ? concat(label, *element) : "";
}
std::string assigned(const Var& result, const std::string& value) {
  return result.defined() ? concat(result, " = ", value) : value;
}
std::string quoted(std::string_view text) { return concat('"', text, '"'); }

std::string names_of(const std::vector<Buffer>& buffers) {
  std::vector<std::string> names;
  for (const Buffer& buffer : buffers) names.push_back(buffer->name);
  return join(names);
}

std::string declaration(const Buffer& buffer) {
  const bool row_major = same(buffer->strides, row_major_strides(buffer->shape));
  return concat(buffer->name, ": ", word(buffer->memory()), ' ', buffer->type, '[', join(buffer->shape), ']',
                row_major ? "" : concat(" strides (", join(buffer->strides), ')'),
                buffer->storage->zeroed ? " zeroed" : "");
}

std::string operand(const MatrixOperand& matrix) {
  if (matrix.start.buffer->memory() == Memory::Local) return to_text(matrix.start);
  return call("matrix",
              {to_text(matrix.start), concat("leading=", matrix.leading_bytes), concat("stride=", matrix.stride_bytes),
               concat("swizzle=", matrix.swizzle_bytes), flag(matrix.transposed, "transposed")});
}

class BlockWriter {
 public:
  void write(const Block& block) {
    for (const Stmt& statement : block) std::visit(*this, statement->what);
  }
  void line(std::string_view words) { text.append(2 * depth_, ' ').append(words) += '\n'; }
  void nest(std::string_view header, const Block& body) {
    line(concat(header, ':'));
    ++depth_;
    body.empty() ? line("pass") : write(body);
    --depth_;
  }

  void operator()(const Let& let) { line(assigned(let.var, to_text(let.value))); }
  void operator()(const Allocate& allocate) { line(declaration(allocate.buffer) + if_given(allocate.address, " at ")); }
  void operator()(const Store& store) { line(concat(store.target, " = ", store.value)); }
  void operator()(const If& branch) {
    nest(concat("if ", branch.condition), branch.then_body);
    if (!branch.else_body.empty()) nest("else", branch.else_body);
  }
  void operator()(const For& loop) {
    const std::string range =
        call(pick(loop.kind, {"range", "unroll", "vectorized", "pipelined", "rolled"}),
             {flag(!is_constant(loop.begin, 0), to_text(loop.begin)), to_text(loop.end),
              flag(loop.stages != 0, concat("stages=", loop.stages)), flag(loop.asynchronous, "asynchronous")});
    nest(concat("for ", loop.var, " in ", range), loop.body);
  }
  void operator()(const Loop& loop) { nest("while True", loop.body); }
  void operator()(const Jump& jump) { line(pick(jump.kind, {"break", "continue", "return"})); }
  void operator()(const ThreadScope& scope) {
    nest(concat("threads [", scope.first, ", ", scope.first + scope.count, ')'), scope.body);
  }
  void operator()(const Parallel& loop) {
    const std::string range =
        call("parallel", {join(loop.extents), loop.placement ? concat("thread=", loop.placement->thread) : "",
                          if_given(loop.completes_on, "completes_on="), flag(loop.asynchronous, "asynchronous")});
    nest(concat("for ", loop.vars.empty() ? "_" : join(loop.vars), " in ", range), loop.body);
  }
  void operator()(const Gemm& gemm) {
    line(call("gemm", {to_text(gemm.a), to_text(gemm.b), to_text(gemm.c), flag(gemm.transpose_a, "transpose_a"),
                       flag(gemm.transpose_b, "transpose_b"),
                       flag(gemm.clear.defined() && !is_constant(gemm.clear, 0), concat("clear=", gemm.clear)),
                       std::string(pick(gemm.policy, {"", "full_row", "full_col"}))}));
  }
  void operator()(const Reduce& reduce) {
    line(call(concat("reduce_", word(reduce.combiner)),
              {to_text(reduce.source), to_text(reduce.target), concat("axis=", reduce.axis),
               flag(reduce.absolute, "absolute"), flag(!reduce.clear, "clear=False")}));
  }
  void operator()(const Scan& scan) {
    line(call(concat("scan_", word(scan.combiner)),
              {to_text(scan.region), concat("axis=", scan.axis), flag(scan.reverse, "reverse")}));
  }
  void operator()(const Accumulate& update) {
    line(call(concat("accumulate_", word(update.combiner)), {to_text(update.target), to_text(update.value)}));
  }
  void operator()(const FinalizeReducer& finalize) {
    line(call(concat("finalize_", word(finalize.combiner)), {to_text(finalize.reducer)}));
  }
  void operator()(const Atomic& atomic) {
    const std::string_view what =
        atomic.kind == Atomic::Kind::Update ? word(atomic.combiner) : pick(atomic.kind, {"", "load", "store"});
    const std::string order(pick(atomic.order, {"", "acquire", "release", "acq_rel", "seq_cst"}));
    line(assigned(atomic.result,
                  call(concat("atomic_", what), {to_text(atomic.target), if_given(atomic.value), order})));
  }
  void operator()(const WarpOp& warp) {
    const std::string_view name = pick(warp.kind, {"shuffle", "shuffle_xor", "shuffle_up", "shuffle_down", "ballot",
                                                   "any", "all", "match_any", "active_mask"});
    line(assigned(warp.result, call(name, {if_given(warp.value), if_given(warp.lane), if_given(warp.mask, "mask="),
                                           flag(warp.width != 32, concat("width=", warp.width))})));
  }
  void operator()(const Barrier& barrier) {
    line(call(pick(barrier.kind, {"barrier", "named_barrier", "warp_barrier", "grid_barrier"}),
              {if_given(barrier.id), if_given(barrier.threads), flag(!barrier.waits, "arrive")}));
  }
  void operator()(const Print& print) {
    std::string format;
    for (size_t part = 0; part < print.text.size(); ++part) {
      format += print.text[part];
      if (part < print.values.size()) format += concat('{', print.values[part], '}');
    }
    line(call("print", {'f' + quoted(format)}));
  }
  void operator()(const Assert& check) { line(concat("assert ", check.condition, ", ", quoted(check.message))); }
  void operator()(const Assume& fact) { line(call("assume", {to_text(fact.condition)})); }
  void operator()(const Call& foreign) {
    line(assigned(foreign.result, call(foreign.name, {join(foreign.arguments)})));
  }
  void operator()(const Move& move) {
    line(call("move", {to_text(move.to), to_text(move.from), concat("bytes=", move.bytes), flag(move.add, "add")}));
  }
  void operator()(const AsyncCopy& copy) {
    line(call("async_copy",
              {to_text(copy.to), to_text(copy.from), concat("bytes=", copy.bytes), if_given(copy.valid, "valid=")}));
  }
  void operator()(const MoveMatrix& move) {
    line(call(move.store ? "stmatrix" : "ldmatrix", {to_text(move.registers), to_text(move.row),
                                                     concat("count=", move.count), flag(move.transpose, "transpose")}));
  }
  void operator()(const Mma& mma) { line(call("mma", {to_text(mma.a), to_text(mma.b), to_text(mma.c)})); }
  void operator()(const Wgmma& wgmma) {
    line(call("wgmma", {operand(wgmma.a), operand(wgmma.b), to_text(wgmma.c), concat("n=", wgmma.n),
                        if_given(wgmma.accumulate, "accumulate=")}));
  }
  void operator()(const BulkCopy& copy) {
    line(call(copy.barrier ? "bulk_load" : "bulk_store",
              {to_text(copy.global), to_text(copy.shared), concat("map=", copy.map), if_given(copy.barrier, "barrier="),
               flag(copy.add, "add")}));
  }
  void operator()(const Commit& commit) { line(concat("commit_", word(commit.queue), "()")); }
  void operator()(const Await& await) {
    line(call(concat("await_", word(await.queue)), {concat("pending=", await.pending), names_of(await.settles)}));
  }
  void operator()(const Fence& fence) {
    line(call(pick(fence.kind, {"fence_wgmma", "fence_async_proxy", "fence_barrier_init"}),
              {names_of(fence.registers)}));
  }
  void operator()(const Mbarrier& operation) {
    const std::string_view name =
        pick(operation.kind, {"init", "arrive", "expect", "arrive_expecting", "arrive_after_copies", "wait"});
    line(call(concat("mbarrier_", name), {to_text(operation.barrier), if_given(operation.value)}));
  }
  void operator()(const SetRegisters& registers) {
    line(call(registers.increase ? "increase_registers" : "decrease_registers", {concat(registers.count)}));
  }
  void operator()(const Distributed& work) {
    nest(work.asynchronous ? "distributed, asynchronous" : "distributed", work.body);
  }
  void operator()(const ReleaseStage& release) {
    line(call("release_stage", {to_text(release.barrier), names_of(release.tiles)}));
  }

  std::string text;

 private:
  size_t depth_ = 0;
};

}  // namespace

std::string to_text(const Block& block) {
  BlockWriter writer;
  writer.write(block);
  return writer.text;
}

std::string to_text(const Function& function) {
  std::vector<std::string> parameters;
  for (const Parameter& parameter : function.parameters) {
    if (parameter.tensor) parameters.push_back(declaration(parameter.tensor));
    if (parameter.scalar.defined()) parameters.push_back(concat(parameter.name, ": ", parameter.scalar->type));
  }
  BlockWriter writer;
  writer.line(concat("function ", call(function.name, parameters)));
  for (const Buffer& buffer : function.scratch) writer.line(declaration(buffer));
  for (const Precondition& precondition : function.preconditions)
    writer.line(concat("require ", precondition.condition));
  for (const Kernel& kernel : function.kernels) {
    writer.nest(concat("kernel ", join(kernel.block), " in grid(", join(kernel.grid), "), ", kernel.thread,
                       " in threads(", join(kernel.threads), ')'),
                kernel.body);
  }
  return writer.text;
}

}  // namespace tilewright::ir
