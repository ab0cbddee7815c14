#include "language/builder.h"
#include "language/control.h"
#include "language/copy.h"
#include "language/reducers.h"
#include "language/threads.h"

namespace tilewright::language {
namespace {

using AtomicKind = ir::Atomic::Kind;
using ir::MemoryOrder;

void check_target(const ir::Buffer& buffer) {
  if (buffer->memory() != ir::Memory::Global && buffer->memory() != ir::Memory::Shared) {
    refuse("atomics work on global and shared memory, but ", buffer->name, " is in registers\n",
           "help: update it with +=, or use T.alloc_reducer");
  }
  if (bits(buffer->type) < 8) refuse("atomics do not work on ", buffer->type);
}

Value update_element(const ir::Element& target, const Value& value, const AtomicOptions& options) {
  Builder& b = builder();
  const Type type = type_of(target.buffer);
  check_target(target.buffer);
  check_combinable(options.combiner, type);
  const ir::Var old = options.return_old ? b.provisional(ir::variable("old", type.element)) : ir::Var();
  b.emit(ir::Atomic{AtomicKind::Update, options.combiner, target, convert(value, type).expr, old, options.order});
  return options.return_old ? Value(old) : Value();
}

void check_no_result(const AtomicOptions& options) {
  if (options.return_old) refuse("return_prev works on single elements, not on tiles");
}

}  // namespace

MemoryOrder memory_order_named(std::string_view name) {
  if (name == "relaxed") return MemoryOrder::Relaxed;
  if (name == "acquire" || name == "consume") return MemoryOrder::Acquire;
  if (name == "release") return MemoryOrder::Release;
  if (name == "acq_rel") return MemoryOrder::AcqRel;
  if (name == "seq_cst") return MemoryOrder::SeqCst;
  refuse("there is no memory order named '", name, "'\nhelp: use relaxed, acquire, release, acq_rel or seq_cst");
}

Value atomic_update(const Slice& target, const Value& value, const AtomicOptions& options) {
  if (target.form == Slice::Form::Element) return update_element(target.corner, value, options);
  // Opposite a tile, an element is a corner.
  if (value.expr.is(ir::Op::Load) && !is_variable(value)) {
    return atomic_update(target, Slice(value), options);
  }
  check_no_result(options);
  for_each_element(target, value, [&](const ir::Element& to, const Value& part) { update_element(to, part, options); });
  return {};
}

Value atomic_update(const Slice& target, const Slice& source, const AtomicOptions& options) {
  check_no_result(options);
  for_each_pair(source, target, [&](const ir::Element& to, const Value& part) { update_element(to, part, options); });
  return {};
}

Vector atomic_add_run(const Slice& target, const Value& first, int count, bool return_old) {
  const ir::Element to = pinned(target.corner);
  const bool packed = first.type.lanes == count;
  const ir::Element from = packed ? to : pinned(Slice(first).corner);
  if (!packed && !return_old) {
    const ir::Expr i = begin_for(0, count, 1, ir::LoopKind::Vectorized).expr;
    update_element(advanced(to, i), value_at(advanced(from, i)), {});
    end();
    return {};
  }
  Values olds;
  for (int i = 0; i < count; ++i) {
    olds.push_back(update_element(advanced(to, i), packed ? lane(first, i) : value_at(advanced(from, i)),
                                  {.return_old = return_old}));
  }
  return return_old ? make_vector(olds, to.buffer->type) : Value();
}

Value atomic_load(const Slice& source, MemoryOrder order) {
  Builder& b = builder();
  check_target(source.buffer());
  if (order == MemoryOrder::Release || order == MemoryOrder::AcqRel) refuse("a load cannot release\nhelp: use acquire");
  const ir::Var result = b.provisional(ir::variable("loaded", source.buffer()->type));
  b.emit(ir::Atomic{AtomicKind::Load, ir::Combiner::Sum, source.corner, {}, result, order});
  return {result, type_of(source.buffer())};
}

void atomic_store(const Slice& target, const Value& value, MemoryOrder order) {
  check_target(target.buffer());
  if (order == MemoryOrder::Acquire || order == MemoryOrder::AcqRel)
    refuse("a store cannot acquire\nhelp: use release");
  builder().emit(ir::Atomic{
      AtomicKind::Store, ir::Combiner::Sum, target.corner, convert(value, type_of(target.buffer())).expr, {}, order});
}

}  // namespace tilewright::language
