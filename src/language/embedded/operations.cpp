#include "language/copy.h"
#include "language/debug.h"
#include "language/embedded/bridge.h"
#include "language/reducers.h"
#include "language/threads.h"
#include "language/tiles.h"

namespace tilewright::tile {

using detail::at;
using detail::Bridge;
using detail::take;
using ir::Combiner;
using Warp = ir::WarpOp::Kind;

namespace {

void reduce(std::string_view kind, const Region& source, const Region& target, const ReduceOptions& options) {
  language::reduce(kind, take(source), take(target), options.axis, options.clear);
}

ir::MemoryOrder order_of(MemoryOrder given) {
  switch (given) {
    case MemoryOrder::Relaxed: return ir::MemoryOrder::Relaxed;
    case MemoryOrder::Acquire: return ir::MemoryOrder::Acquire;
    case MemoryOrder::Release: return ir::MemoryOrder::Release;
    case MemoryOrder::AcqRel: return ir::MemoryOrder::AcqRel;
    default: return ir::MemoryOrder::SeqCst;
  }
}

Value atomic(Combiner combiner, const Element& target, const Operand& value, MemoryOrder given) {
  const language::Value update = take(value);
  const ir::MemoryOrder order = order_of(given);
  return Bridge::wrap<Value>(language::atomic_update(Bridge::value(target), update,
                                                     {.combiner = combiner, .order = order, .return_old = true}));
}

Value shuffle(Warp kind, const Operand& value, const Operand& lane, int width) {
  return Bridge::wrap<Value>(language::shuffle(kind, take(value), take(lane), width));
}

Value vote(Warp kind, const Operand& condition) { return Bridge::wrap<Value>(language::vote(kind, take(condition))); }

Value warp_reduce(Combiner combiner, const Operand& value) {
  return Bridge::wrap<Value>(language::warp_reduce(combiner, take(value)));
}

}  // namespace

void copy(const Region& source, const Region& target) { language::copy(take(source), take(target)); }
void fill(const Region& target, const Operand& value) { language::fill(take(target), take(value)); }

void gemm(const Region& a, const Region& b, const Region& c, const GemmOptions& options) {
  const language::GemmOptions chosen{options.transpose_a, options.transpose_b, take(options.clear_accum),
                                     static_cast<ir::WarpPolicy>(options.policy)};
  language::gemm(take(a), take(b), take(c), chosen);
}

void reduce_sum(const Region& source, const Region& target, const ReduceOptions& options) {
  reduce("sum", source, target, options);
}
void reduce_max(const Region& source, const Region& target, const ReduceOptions& options) {
  reduce("max", source, target, options);
}
void reduce_min(const Region& source, const Region& target, const ReduceOptions& options) {
  reduce("min", source, target, options);
}
void reduce_absmax(const Region& source, const Region& target, const ReduceOptions& options) {
  reduce("absmax", source, target, options);
}
void reduce_abssum(const Region& source, const Region& target, const ReduceOptions& options) {
  reduce("abssum", source, target, options);
}

void cummax(const Region& source, const Region& target, int axis, bool reverse) {
  language::scan("max", take(source), take(target), axis, reverse);
}
void cumsum(const Region& source, const Region& target, int axis, bool reverse) {
  language::scan("sum", take(source), take(target), axis, reverse);
}

void finalize_reducer(const Buffer& reducer, Here here) {
  at(here);
  language::finalize_reducer(Bridge::buffer(reducer));
}

Value atomic_add(const Element& target, const Operand& value, MemoryOrder order) {
  return atomic(Combiner::Sum, target, value, order);
}
Value atomic_max(const Element& target, const Operand& value, MemoryOrder order) {
  return atomic(Combiner::Max, target, value, order);
}
Value atomic_min(const Element& target, const Operand& value, MemoryOrder order) {
  return atomic(Combiner::Min, target, value, order);
}
Value atomic_load(const Element& source, MemoryOrder order, Here here) {
  at(here);
  return Bridge::wrap<Value>(language::atomic_load(Bridge::value(source), order_of(order)));
}
void atomic_store(const Element& target, const Operand& value, MemoryOrder order) {
  language::atomic_store(Bridge::value(target), take(value), order_of(order));
}
void atomic_add_tile(const Region& target, const Region& source) {
  language::atomic_update(take(target), take(source));
}

Value shfl_sync(const Operand& value, const Operand& lane, int width) {
  return shuffle(Warp::Shuffle, value, lane, width);
}
Value shfl_xor(const Operand& value, const Operand& distance, int width) {
  return shuffle(Warp::ShuffleXor, value, distance, width);
}
Value shfl_up(const Operand& value, const Operand& distance, int width) {
  return shuffle(Warp::ShuffleUp, value, distance, width);
}
Value shfl_down(const Operand& value, const Operand& distance, int width) {
  return shuffle(Warp::ShuffleDown, value, distance, width);
}

Value any_sync(const Operand& condition) { return vote(Warp::Any, condition); }
Value all_sync(const Operand& condition) { return vote(Warp::All, condition); }
Value ballot(const Operand& condition) { return vote(Warp::Ballot, condition); }
Value warp_reduce_sum(const Operand& value) { return warp_reduce(Combiner::Sum, value); }
Value warp_reduce_max(const Operand& value) { return warp_reduce(Combiner::Max, value); }
Value warp_reduce_min(const Operand& value) { return warp_reduce(Combiner::Min, value); }

void sync_threads(Here here) {
  at(here);
  language::sync_threads();
}

void sync_warp(Here here) {
  at(here);
  language::sync_warp();
}

void sync_grid(Here here) {
  at(here);
  language::sync_grid();
}

void print(const Operand& value, std::string_view message) { language::print_value(take(value), message); }
void print_tile(const Region& tile, std::string_view message) { language::print_slice(take(tile), message); }
void device_assert(const Operand& condition, std::string_view message) {
  language::device_assert(take(condition), std::string(message));
}
void assume(const Operand& condition) { language::assume(take(condition)); }

}  // namespace tilewright::tile
