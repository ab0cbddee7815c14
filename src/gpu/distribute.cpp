#include <algorithm>

#include "analysis/guards.h"
#include "analysis/simplify.h"
#include "gpu/passes.h"
#include "gpu/products.h"
#include "gpu/reductions.h"
#include "gpu/share.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// Whether the statement does something that must happen once, however many replicas run its iteration.
bool has_outside_effect(const Stmt& statement) {
  const auto* store = statement->as<Store>();
  return statement->is<Atomic, Accumulate, Print, Call>() ||
         (store && (is_shared(store->target) || is_global(store->target)));
}

// The locals from outside the loop that its iterations build on: they read them before they write them.
std::vector<Buffer> tallies_of(const Parallel& loop) {
  const analysis::StorageSet written = analysis::effects_of(loop.body).writes;
  analysis::StorageSet seen;
  std::vector<Buffer> tallies;
  walk(loop.body, [&](const Stmt& statement) {
    if (const Storage own = allocated_by(statement)) seen.insert(own);
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      const Storage& storage = access.element.storage();
      if (storage->memory != Memory::Local || seen.contains(storage)) return;
      if (access.reads() && written.contains(storage)) tallies.push_back(access.element.buffer);
      seen.insert(storage);
    });
  });
  return tallies;
}

class Distributor {
 public:
  explicit Distributor(Lowering& lowering) : lowering_(lowering) {}

  Block run(const Block& body) {
    Block result = analysis::rewrite_with_facts(body, lowering_.facts,
                                                [&](const Stmt& s, const Facts& here) { return lower(s, here); });
    result = rewrite_elements(
        result, [&](const Element& element) { return is_fragment(element) ? in_registers(element) : element; });
    // All at the top, as a product may still be writing them when its own block ends.
    result.insert(result.begin(), allocations_.begin(), allocations_.end());
    return analysis::simplify(result, lowering_.facts);
  }

 private:
  Buffer registers(const Storage& fragment) {
    Buffer& array = arrays_[fragment];
    if (array) return array;
    const auto& [layout, threads] = lowering_.fragments.at(fragment);
    constexpr int64_t most_bytes = int64_t{256} * 1024;
    if (layout.slots() * bits(fragment->type) / 8 > most_bytes) {
      fail(fragment->declared,
           concat(fragment->name, " needs ", layout.slots(), " elements in each thread; the limit is ",
                  most_bytes / 1024, " KB\nhelp: use smaller tiles, or more threads"));
    }
    array = allocate(allocations_, fragment->name, Memory::Local, fragment->type, {layout.slots()}, fragment->declared);
    if (layout.replicas() == threads.count) lowering_.replicas.insert(array->storage);
    const Var thread = variable("thread");
    const Var slot = variable("slot");
    if (layout.shape() == known(fragment->shape)) {
      lowering_.kernel.fragments.push_back(
          {fragment, threads.first, threads.count, layout.slots(), thread, slot, layout.element(thread, slot)});
    }
    return array;
  }

  Element in_registers(const Element& element) {
    const layout::Fragment& layout = lowering_.fragments.at(element.storage()).layout;
    Buffer array = registers(element.storage());
    if (array->type != element.buffer->type)
      array = make_view(element.buffer->name, array->storage, element.buffer->type, array->shape);
    return {array, {layout.slot_of(in_layout(element, layout))}};
  }

  Block lower(const Stmt& statement, const Facts& here) {
    const Location& where = statement->where;
    if (statement->is<Allocate>() && statement->as<Allocate>()->buffer->memory() == Memory::Fragment) return {};
    if (const auto* loop = statement->as<Parallel>()) return {lower_loop(*loop, where, here)};
    // Threads must be able to meet between tile operations, which the iterations of one vector access cannot.
    if (const auto* loop = statement->as<For>();
        loop && loop->kind == LoopKind::Vectorized &&
        contains(loop->body, [](const Stmt& s) { return s->is<Distributed>(); })) {
      return {stmt(For{loop->var, loop->begin, loop->end, loop->body}, where)};
    }
    if (const auto* gemm = statement->as<Gemm>()) {
      return {stmt(
          Distributed{lower_product(*gemm, where, lowering_, here, [&](const Storage& s) { return registers(s); })},
          where)};
    }
    if (const auto* reduce = statement->as<Reduce>()) {
      const Buffer source = registers(reduce->source.storage());
      return lower_reduce(*reduce, source, registers(reduce->target.storage()), where, lowering_);
    }
    if (const auto* finalize = statement->as<FinalizeReducer>()) {
      const Storage& parts = finalize->reducer.storage();
      const auto replicates = [](const layout::Digit& digit) { return digit.replicates(); };
      return combine_across_threads(registers(parts), finalize->combiner, lowering_.fragments.at(parts), replicates,
                                    where, lowering_);
    }
    return {statement};
  }

  Stmt lower_loop(const Parallel& loop, const Location& where, const Facts& here) const {
    const layout::Fragment& layout = lowering_.loops.at(loop.vars[0]);
    const Threads threads = lowering_.threads(here);
    const Share share(layout, threads, lowering_, here);
    if (Block matrices = store_matrices(loop, layout, threads, where, here); !matrices.empty())
      return stmt(Distributed{matrices}, where);

    bool replicas_work = contains(loop.body, [](const Stmt& s) { return s->is<WarpOp>(); });
    bool in_registers = false;
    walk(loop.body, [&](const Stmt& statement) {
      analysis::for_each_access(statement, [&](const analysis::Access& access) {
        in_registers |= is_fragment(access.element);
        replicas_work |= is_fragment(access.element) && access.writes() && !statement->is<Accumulate>();
      });
    });
    const Expr first = layout.is_first_replica(lowering_.rank_in(threads));
    Block body = rewrite(loop.body, [&](const Stmt& statement) -> Block {
      Stmt plain = statement;
      if (const auto* update = statement->as<Accumulate>()) {
        plain = stmt(Store{update->target, combine(update->combiner, load(update->target), update->value)},
                     statement->where);
      }
      return replicas_work && has_outside_effect(statement) ? analysis::only_if(first, plain) : Block{plain};
    });

    ExprMap<Expr> point;
    for (size_t i = 0; i < loop.vars.size(); ++i) point[loop.vars[i]] = share.point[i];
    body = when(layout.is_real(share.point), substitute(body, point), where);
    body = repeat(lowering_.lane, share.lanes, LoopKind::Vectorized, body, where);
    constexpr int64_t most_unrolled_runs = 16;
    const LoopKind kind =
        in_registers || share.runs <= most_unrolled_runs ? loop_over_slots(layout.slots()) : LoopKind::Serial;
    body = repeat(lowering_.slot, share.runs, kind, body, where);
    body = replicas_work ? counting_once(body, tallies_of(loop), first, where) : when(first, body, where);
    return stmt(Distributed{body, loop.asynchronous}, where);
  }

  // Replicas other than the first forget what they added to the tallies.
  static Block counting_once(const Block& body, const std::vector<Buffer>& tallies, const Expr& first,
                             const Location& where) {
    if (is_constant(first, 1)) return body;
    Block result;
    Block undo;
    for (const Buffer& tally : tallies) {
      const int64_t length = known(product(tally->storage->shape));
      const Buffer all = make_view(tally->name, tally->storage, tally->storage->type, {length});
      const Buffer before = allocate(result, tally->name + "_before", Memory::Local, all->type, {length}, where);
      const auto copy = [&](const Buffer& from, const Buffer& to) {
        return unrolled("i", length, where,
                        [&](const Expr& i) { return Block{stmt(Store{{to, {i}}, load({from, {i}})}, where)}; });
      };
      append(result, copy(all, before));
      append(undo, copy(before, all));
    }
    append(result, body);
    if (!undo.empty()) result.push_back(stmt(If{!first, undo}, where));
    return result;
  }

  // A loop that only stores an accumulator's worth of 16-bit values to shared memory does so 16 x 16 at a time.
  Block store_matrices(const Parallel& loop, const layout::Fragment& layout, Threads threads, const Location& where,
                       const Facts& here) const {
    const auto* store = loop.body.size() == 1 ? loop.body[0]->as<Store>() : nullptr;
    if (!store || !is_shared(store->target) || bits(store->target.buffer->type) != 16 || !lowering_.chip.is_hopper())
      return {};
    if (!is_accumulator_like(layout) || layout.replicas() > 1 || !is_constant(layout.is_real(loop.vars), 1)) return {};
    if (analysis::effects_of(loop.body).reads.contains(store->target.storage())) return {};
    const int column = layout.thread_digits()[0].axis;
    const int row = layout.thread_digits()[1].axis;
    const auto along_row = analysis::affine_in(offset_of(store->target), loop.vars[column]);
    if (!along_row || along_row->stride != 1 || along_row->rest->reads || !here.divides(8, along_row->rest)) return {};

    const auto at = [&](const Exprs& point) {
      ExprMap<Expr> values;
      for (size_t i = 0; i < point.size(); ++i) values[loop.vars[i]] = point[i];
      return values;
    };
    const Expr thread = lowering_.rank_in(threads);
    return unrolled("s", layout.slots() / 8, where, [&](const Expr& s) {
      Block body;
      const Buffer packed = allocate(body, "packed", Memory::Local, store->target.buffer->type, {8}, where);
      append(body, unrolled("v", 8, where, [&](const Expr& v) {
               return Block{
                   stmt(Store{{packed, {v}}, substitute(store->value, at(layout.element(thread, s * 8 + v)))}, where)};
             }));
      Exprs start = layout.element(thread / warp_size * warp_size, s * 8);
      start[row] = start[row] + thread % 16;
      start[column] = start[column] + thread / 16 % 2 * 8;
      const Element target{store->target.buffer, substitute(store->target.indices, at(start))};
      body.push_back(stmt(MoveMatrix{{packed, {0}}, target, 4, false, true}, where));
      lowering_.remark(Remark::Kind::Choice, where, "stmatrix");
      return body;
    });
  }

  Lowering& lowering_;
  StorageMap<Buffer> arrays_;
  Block allocations_;
};

}  // namespace

Block distribute(const Block& body, Lowering& lowering) { return Distributor(lowering).run(body); }

}  // namespace tilewright::gpu
