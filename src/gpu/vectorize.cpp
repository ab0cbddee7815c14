// Arithmetic stays scalar. Only the accesses widen, through small arrays of registers:
//
//   for v < 8: B[i + v] = A[i + v] * 2   =>   a[0:8] = A[i:i + 8]; for v < 8: b[v] = a[v] * 2; B[i:i + 8] = b[0:8]
#include <algorithm>

#include "analysis/guards.h"
#include "analysis/simplify.h"
#include "gpu/lanes.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

Element shifted(Element element, const Expr& by) {
  element.indices.back() = element.indices.back() + by;
  return element;
}

bool is_zero(const Expr& value) { return value.is(Op::Constant) && value->value.to_bits() == 0; }

struct Guard {
  Expr all_inside;
  bool all_or_none;
};

Guard guard_of(const Element& start, int64_t width, const Facts& facts) {
  if (!is_global(start)) return {boolean(true), true};
  const Expr first = analysis::in_bounds(start, facts);
  if (facts.divides(width, start.indices.back()) && facts.divides(width, start.buffer->shape.back()))
    return {first, true};
  const Expr both = first && analysis::in_bounds(shifted(start, width - 1), facts);
  return {both, is_constant(both, 1)};
}

// Where a body first stores to each element, or else first reads it, so that a fault in a run is reported there.
class FirstUses {
 public:
  FirstUses(const Block& body, bool stores, const Location& otherwise) {
    walk(body, [&](const Stmt& statement) {
      analysis::for_each_access(statement, [&](const analysis::Access& access) {
        if (access.single && access.writes() == stores && order_.emplace(load(access.element), lines_.size()).second)
          lines_.push_back(statement->where ? statement->where : otherwise);
      });
    });
    lines_.push_back(otherwise);
  }

  const Location& of(const LaneRun& run) const {
    size_t first = lines_.size() - 1;
    for (const LaneRun::Member& member : run.members) {
      if (const auto found = order_.find(load(member.element)); found != order_.end())
        first = std::min(first, found->second);
    }
    return lines_[first];
  }

 private:
  ExprMap<size_t> order_;
  std::vector<Location> lines_;
};

class Vectorizer {
 public:
  Vectorizer(const For& loop, const Location& where, bool asynchronous, Lowering& lowering)
      : lane_(loop.var), count_(known(loop.end)), where_(where), asynchronous_(asynchronous), lowering_(lowering) {}

  // Takes out of the loop the names and the branch that its lanes share, and widens what is left.
  Block run(Block body, Facts facts) const {
    Block result;
    for (auto next = body.begin(); next != body.end() && (*next)->is<Let>();) {
      if (Lanes(lane_, count_, body).share((*next)->as<Let>()->value)) {
        facts.pass(result.emplace_back(*next));
        next = body.erase(next);
      } else {
        ++next;
      }
    }
    const Lanes lanes(lane_, count_, body);
    const auto* branch = body.size() == 1 ? body[0]->as<If>() : nullptr;
    const Expr all = branch ? lanes.in_all(branch->condition, facts, false) : Expr();
    if (!all.defined()) {
      append(result, widen(body, lanes.runs(facts, lowering_), facts));
      return result;
    }
    const auto under = [&](const Expr& condition, const Block& arm) {
      Facts inner = facts;
      inner.assume(condition);
      return arm.empty() ? arm : run(arm, inner);
    };
    const bool all_or_none = lanes.in_all(branch->condition, facts, true).defined();
    const Block taken = under(all, branch->then_body);
    result.push_back(stmt(If{all, taken, all_or_none ? under(!all, branch->else_body) : scalar(body)}, where_));
    return result;
  }

 private:
  Block scalar(const Block& body) const { return {stmt(For{lane_, 0, count_, body, LoopKind::Unrolled}, where_)}; }

  Block widen(const Block& body, const std::vector<LaneRun>& runs, const Facts& facts) const {
    if (Block copies = copy_asynchronously(body, runs, facts); !copies.empty()) return copies;
    Block result;
    Block stores;
    ExprMap<Element> held;
    const FirstUses first_reads(body, false, where_);
    const FirstUses first_stores(body, true, where_);
    for (const LaneRun& run : runs) {
      const Buffer& memory = run.start.buffer;
      const Buffer registers =
          allocate(result, memory->name + "_run", Memory::Local, memory->type, {run.length()}, where_);
      for (const auto& [element, place] : run.members) held[load(element)] = {registers, {place}};
      if (!is_constant(run.needed, 0))
        append(result, when(run.needed, load_run(run, registers, facts, first_reads.of(run)), where_));
      if (run.is_stored()) append(stores, store_run(run, registers, facts, first_stores.of(run)));
    }
    const Block in_registers = rewrite_elements(body, [&](const Element& element) {
      const auto found = held.find(load(element));
      return found == held.end() ? element : found->second;
    });
    append(result, scalar(rewrite(in_registers, [&](const Stmt& statement) {
             const auto* sum = statement->as<Atomic>();
             const bool deferred = sum && sum->target.buffer->memory() == Memory::Local;
             return Block{deferred ? stmt(Store{sum->target, sum->value}, statement->where) : statement};
           })));
    append(result, stores);
    return result;
  }

  // Calls `access` with the place of each wide access in the run, its guard, and its size in bytes.
  Block each_access(const LaneRun& run, int64_t width, const Facts& facts,
                    FunctionRef<Stmt(const Expr&, const Guard&, int)> access) const {
    const int bytes = static_cast<int>(width) * bits(run.start.buffer->type) / 8;
    lowering_.remark(Remark::Kind::Choice, where_, concat(run.start.buffer->name, ": ", bytes, "-byte accesses"));
    return unrolled("part", run.length() / width, where_, [&](const Expr& part) {
      Facts inner = facts;
      if (part.is(Op::Variable)) inner.bound(part, 0, run.length() / width);
      return Block{access(part * width, guard_of(shifted(run.start, part * width), width, inner), bytes)};
    });
  }

  Block load_run(const LaneRun& run, const Buffer& registers, const Facts& facts, const Location& where) const {
    return each_access(run, run.width, facts, [&](const Expr& at, const Guard& guard, int bytes) {
      const Block at_the_edge = unrolled("i", run.width, where, [&](const Expr& i) {
        const Expr value = guard.all_or_none ? analysis::safe_value(run.start.buffer, *lowering_.source)
                                             : load(shifted(run.start, at + i));
        return Block{stmt(Store{{registers, {at + i}}, value}, where)};
      });
      return stmt(
          If{guard.all_inside, {stmt(Move{{registers, {at}}, shifted(run.start, at), bytes}, where)}, at_the_edge},
          where);
    });
  }

  Block store_run(const LaneRun& run, const Buffer& registers, const Facts& facts, const Location& where) const {
    return each_access(run, run.width, facts, [&](const Expr& at, const Guard& guard, int bytes) {
      const Block at_the_edge = unrolled("i", run.width, where, [&](const Expr& i) {
        const Element target = shifted(run.start, at + i);
        const Expr value = load({registers, {at + i}});
        return Block{run.summed ? stmt(Atomic{Atomic::Kind::Update, Combiner::Sum, target, value}, where)
                                : stmt(Store{target, value}, where)};
      });
      const Stmt wide = stmt(Move{shifted(run.start, at), {registers, {at}}, bytes, run.summed}, where);
      return stmt(If{guard.all_inside, {wide}, guard.all_or_none ? Block{} : at_the_edge}, where);
    });
  }

  // A plain copy from global to shared memory, with zeros where it is masked, needs no registers.
  Block copy_asynchronously(const Block& body, const std::vector<LaneRun>& runs, const Facts& facts) const {
    const auto* store = body.size() == 1 ? body[0]->as<Store>() : nullptr;
    const auto is_plain = [&](const LaneRun& run) {
      return run.members.size() == 1 && same(run.members[0].place, lane_);
    };
    if (!asynchronous_ || !store || runs.size() != 2 || !std::all_of(runs.begin(), runs.end(), is_plain)) return {};
    const LaneRun& from = runs[0];
    const LaneRun& to = runs[1];
    const bool masked = store->value.is(Op::Select);
    if (!same(masked ? store->value[1] : store->value, load(from.members[0].element))) return {};
    if (!is_global(from.start) || !is_shared(to.start) || !to.is_stored()) return {};
    if (masked && (is_constant(from.needed, 1) || !is_zero(store->value[2]))) return {};
    if (!is_zero(analysis::safe_value(from.start.buffer, *lowering_.source))) return {};
    const int64_t width = std::min(from.width, to.width);
    if (width * bits(to.start.buffer->type) < 32 || !guard_of(from.start, width, facts).all_or_none) return {};
    return each_access(from, width, facts, [&](const Expr& at, const Guard& guard, int bytes) {
      return stmt(AsyncCopy{shifted(to.start, at), shifted(from.start, at), bytes, from.needed && guard.all_inside},
                  body[0]->where);
    });
  }

  Var lane_;
  int64_t count_;
  const Location& where_;
  bool asynchronous_;
  Lowering& lowering_;
};

bool has_lanes(const For& loop) {
  constexpr int64_t most_lanes = 128;
  return loop.kind == LoopKind::Vectorized && loop.var->type == DType::Int32 && is_constant(loop.begin, 0) &&
         as_integer(loop.end) > 1 && known(loop.end) <= most_lanes && !analysis::jumps_out(loop.body);
}

// Elements of four bytes or more can go one at a time.
Block copy_singly(const Block& block, const Facts& facts, const Lowering& lowering) {
  return analysis::rewrite_with_facts(block, facts, [&](const Stmt& statement, const Facts& here) -> Block {
    const auto* store = statement->as<Store>();
    if (!store || !is_shared(store->target) || bits(store->value->type) < 32) return {statement};
    const bool masked = store->value.is(Op::Select) && is_zero(store->value[2]);
    const Expr& read = masked ? store->value[1] : store->value;
    if (!read.is(Op::Load) || !is_global(read->element()) || (masked && offset_of(read->element())->reads) ||
        !is_zero(analysis::safe_value(read->buffer, *lowering.source)))
      return {statement};
    const Expr valid = (masked ? store->value[0] : boolean(true)) && analysis::in_bounds(read->element(), here);
    return {stmt(AsyncCopy{store->target, read->element(), bits(read->type) / 8, valid}, statement->where)};
  });
}

std::string_view why_narrow(const Buffer& tensor, const Lowering& lowering) {
  if (bits(tensor->type) < 8) return "four-bit elements move singly, unless they are viewed as bytes";
  if (!is_constant(tensor->strides.back(), 1)) return "its last stride is not known to be 1";
  if (!lowering.is_aligned(tensor->storage)) return "its address is not known to be aligned";
  const bool has_odd_rows = tensor->rank() > 1 && !lowering.facts.divides(2, tensor->strides.end()[-2]);
  return has_odd_rows ? "its rows may start at odd elements" : "a thread's elements are not known to form aligned runs";
}

// Remarks on each tensor of which a thread moves several elements, and none together.
void explain_narrow(const Stmt& original, const Block& widened, Lowering& lowering) {
  analysis::StorageSet settled;
  walk(widened, [&](const Stmt& statement) {
    if (statement->is<Move, AsyncCopy>())
      for_each_element(statement, [&](const Element& element) { settled.insert(element.storage()); });
  });
  for (const analysis::Access& access : accesses_in({original})) {
    const Element& element = access.element;
    if (!is_global(element) || !access.single || access.use == analysis::Use::Atomic || element.indices.empty())
      continue;
    if (settled.contains(element.storage()) || !uses_any(element.indices.back(), {lowering.slot, lowering.lane}))
      continue;
    settled.insert(element.storage());
    lowering.remark(Remark::Kind::Missed, original->where,
                    concat(element.buffer->name, ": one element at a time, as ", why_narrow(element.buffer, lowering)));
  }
}

Block widen_loops(const Block& block, Facts facts, bool asynchronous, Lowering& lowering) {
  Block result;
  for (const Stmt& original : block) {
    const bool inside = original->is<Distributed>() ? original->as<Distributed>()->asynchronous : asynchronous;
    const Stmt statement = map_blocks(original, [&](const Block& inner) {
      return widen_loops(inner, facts.inside(original, inner), inside, lowering);
    });
    if (const auto* loop = statement->as<For>(); loop && has_lanes(*loop)) {
      append(result, Vectorizer(*loop, statement->where, asynchronous, lowering).run(loop->body, facts));
    } else if (inside && statement->is<Distributed>()) {
      append(result, copy_singly({statement}, facts, lowering));
      if (!contains({result.back()}, [](const Stmt& s) { return s->is<AsyncCopy>(); })) {
        lowering.remark(Remark::Kind::Missed, statement->where,
                        "copied at once: cp.async needs aligned runs of 4 bytes or more, with no conversion");
      }
    } else {
      if (statement->is<Distributed>()) explain_narrow(original, {statement}, lowering);
      result.push_back(statement);
    }
    facts.pass(statement);
  }
  return result;
}

}  // namespace

Block vectorize(const Block& body, Lowering& lowering) { return widen_loops(body, lowering.facts, false, lowering); }

}  // namespace tilewright::gpu
