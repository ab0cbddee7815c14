#include "language/threads.h"

#include <algorithm>

#include "language/builder.h"
#include "language/control.h"
#include "language/reducers.h"
#include "support/numbers.h"

namespace tilewright::language {
namespace {

using WarpKind = ir::WarpOp::Kind;
using Fold = FunctionRef<Value(const Value&, const Value&)>;

constexpr int warp_size = 32;

ir::Expr lane_mask(const Value& mask) {
  if (!mask.defined()) return {};
  const ir::Expr lanes = ir::cast(as_index(mask, "a mask"), DType::UInt32);
  return ir::is_constant(lanes, 0xFFFFFFFF) ? ir::Expr() : lanes;
}

Value named(const Value& value, std::string name) {
  return {builder().provisional(builder().let(value.expr, std::move(name))), value.type};
}

// Folds over `count` lanes that are `stride` apart. Both are powers of two.
Value fold_lanes(Value value, int stride, int count, Fold fold) {
  value = named(value, "partial");
  for (int distance = stride * count / 2; distance >= stride; distance /= 2) {
    value = named(convert(fold(value, shuffle(WarpKind::ShuffleXor, value, distance)), value.type), "partial");
  }
  return value;
}

Value fold_threads(Value value, int stride, int count, Fold fold) {
  const ir::Kernel& kernel = builder().kernel();
  const ir::Expr thread = kernel.thread;
  const ir::Expr first = builder().simplify(thread - thread / stride % count * stride);
  if (is_power_of_two(stride) && stride < warp_size) {
    const int lanes = std::min(count & -count, warp_size / stride);
    value = fold_lanes(value, stride, lanes, fold);
    stride *= lanes;
    count /= lanes;
  }
  if (count == 1) return value;

  const ir::Buffer partials = allocate(ir::Memory::Shared, {kernel.thread_count()}, value.type, "partials");
  store(element(partials, {thread}), value);
  sync_threads();
  const Value total = alloc_var(value.type, element(partials, {first}));
  const ir::Expr k = begin_for(1, count).expr;
  store(total, fold(total, element(partials, {first + k * stride})));
  end();
  sync_threads();
  return named(total, "total");
}

}  // namespace

Value shuffle(WarpKind kind, const Value& value, const Value& lane, int width, const Value& mask) {
  Builder& b = builder();
  if (!is_power_of_two(width) || width > warp_size)
    refuse("a shuffle's width must be a power of two up to 32, not ", width);
  const ir::Var result = b.provisional(ir::variable("shuffled", value.expr->type));
  b.emit(
      ir::WarpOp{kind, result, value.expr, ir::cast(as_index(lane, "a lane"), DType::Int32), lane_mask(mask), width});
  return {result, value.type};
}

Value vote(WarpKind kind, const Value& value, const Value& mask) {
  Builder& b = builder();
  const ir::Var result = b.provisional(
      ir::variable("votes", kind == WarpKind::Any || kind == WarpKind::All ? DType::Bool : DType::UInt32));
  const ir::Expr cast_vote = kind == WarpKind::ActiveMask ? ir::Expr()
                             : kind == WarpKind::MatchAny ? value.expr
                                                          : truth(value);
  b.emit(ir::WarpOp{kind, result, cast_vote, {}, lane_mask(mask)});
  return result;
}

Value warp_reduce(ir::Combiner combiner, const Value& value) {
  check_combinable(combiner, value.type);
  return fold_lanes(value, 1, warp_size,
                    [&](const Value& a, const Value& b) { return Value(ir::combine(combiner, a.expr, b.expr)); });
}

Value all_reduce(const Value& value, const Values& indices, Fold fold) {
  const Builder& b = builder();
  Value total = value;
  for (const Value& index : indices) {
    const ir::Expr given = b.simplify(as_index(index, "a thread index"));
    if (ir::is_constant(given, 0)) continue;
    int axis = 0, stride = 1;
    for (; axis < 3 && !ir::same(given, b.simplify(thread_index(axis).expr)); ++axis) stride *= thread_extent(axis);
    if (axis == 3) refuse(index.expr, " is not a thread index\nhelp: pass a result of T.get_thread_binding");
    total = fold_threads(total, stride, thread_extent(axis), fold);
  }
  return total;
}

void sync_threads(const Value& id, const Value& threads) {
  threads.defined() ? named_barrier(id, threads, true) : builder().emit(ir::Barrier{});
}

void named_barrier(const Value& id, const Value& threads, bool waits) {
  Builder& b = builder();
  b.kernel();
  const ir::Expr number = id.defined() ? as_index(id, "barrier_id") : 0, count = as_index(threads, "arrive_count");
  if (b.proves(number < 0 || number > 15)) refuse("barrier_id must be from 0 to 15, not ", number);
  if (b.proves(count <= 0 || count > b.kernel().thread_count() || ir::ne(count % warp_size, 0))) {
    refuse("a barrier's count must be whole warps among the block's ", b.kernel().thread_count(), " threads, not ",
           count);
  }
  b.emit(ir::Barrier{ir::Barrier::Kind::Named, ir::cast(number, DType::Int32), ir::cast(count, DType::Int32), waits});
}

Value sync_threads_count(const Value& condition) {
  const auto add = [](const Value& a, const Value& b) { return compute(ir::Op::Add, {a, b}); };
  sync_threads();
  return fold_threads(convert(truth(condition), DType::Int32), 1, builder().kernel().thread_count(), add);
}

void sync_warp(const Value& mask) { builder().emit(ir::Barrier{ir::Barrier::Kind::Warp, {}, lane_mask(mask)}); }

void sync_grid() { builder().emit(ir::Barrier{ir::Barrier::Kind::Grid}); }

void dp4a(const Slice& a, const Slice& b, const Slice& sum) {
  for (const Slice* bytes : {&a, &b}) {
    const DType type = bytes->buffer()->type;
    if (type != DType::Int8 && type != DType::UInt8) refuse("T.dp4a multiplies bytes, but ", *bytes, " is ", type);
  }
  ir::Expr total = ir::load(sum.corner);
  for (int i = 0; i < 4; ++i) {
    total = total + ir::cast(ir::load(advanced(a.corner, i)), DType::Int32) *
                        ir::cast(ir::load(advanced(b.corner, i)), DType::Int32);
  }
  store(value_at(sum.corner), total);
}

}  // namespace tilewright::language
