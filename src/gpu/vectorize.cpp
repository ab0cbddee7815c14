// Arithmetic stays scalar. Only the accesses widen, through small arrays of registers:
//
//   for v < 8: B[i + v] = A[i + v] * 2   =>   a[0:8] = A[i:i + 8]; for v < 8: b[v] = a[v] * 2; B[i:i + 8] = b[0:8]
#include <algorithm>
#include <numeric>

#include "analysis/guards.h"
#include "analysis/simplify.h"
#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;
using analysis::Linear;

namespace {

constexpr int64_t most_lanes = 128;

// The neighbouring elements that the lanes of a loop touch through one or more accesses.
struct Run {
  Element start;
  std::vector<bool> stored;                       // for each element
  std::vector<std::pair<Element, Expr>> members;  // each access, and its place in the run
  Expr needed = boolean(false);                   // when it must be loaded
  bool summed = false;

  int64_t length() const { return std::ssize(stored); }
};

class Vectorizer {
 public:
  Vectorizer(const For& loop, const Location& where, bool asynchronous, Lowering& lowering)
      : lane_(loop.var), lanes_(known(loop.end)), where_(where), asynchronous_(asynchronous), lowering_(lowering) {}

  // `facts` do not know the lane.
  Block run(Block body, Facts facts) {
    Block result;
    // What all lanes share comes out of the loop.
    const analysis::StorageSet written = analysis::effects_of(body).writes;
    for (size_t i = 0; i < body.size() && body[i]->is<Let>();) {
      varying_ = declared_in(body);
      if (!is_shared_by_lanes(body[i]->as<Let>()->value, written)) {
        ++i;
        continue;
      }
      facts.pass(result.emplace_back(body[i]));
      body.erase(body.begin() + static_cast<ptrdiff_t>(i));
    }
    varying_ = declared_in(body);

    const auto* branch = body.size() == 1 ? body[0]->as<If>() : nullptr;
    if (!branch) return append(result, widen(body, written, facts)), result;
    const auto under = [&](const Expr& condition, const Block& arm) {
      Facts inner = facts;
      inner.assume(condition);
      return arm.empty() ? arm : run(arm, inner);
    };
    if (const Expr same_for_all = for_all_lanes(branch->condition, written, facts, true); same_for_all.defined()) {
      result.push_back(stmt(
          If{same_for_all, under(same_for_all, branch->then_body), under(!same_for_all, branch->else_body)}, where_));
    } else if (const Expr all = for_all_lanes(branch->condition, written, facts, false); all.defined()) {
      result.push_back(stmt(If{all, under(all, branch->then_body), scalar(body)}, where_));
    } else {
      append(result, widen(body, written, facts));
    }
    return result;
  }

 private:
  Block scalar(const Block& body) const { return {stmt(For{lane_, 0, lanes_, body, LoopKind::Unrolled}, where_)}; }

  // Whether the value can be computed before the loop, for any given lane.
  bool is_known_before(const Expr& expr, const analysis::StorageSet& written) const {
    return !uses_any(expr, varying_) &&
           !contains(expr, [&](const Expr& part) { return part->buffer && written.contains(part->buffer->storage); });
  }
  bool is_shared_by_lanes(const Expr& expr, const analysis::StorageSet& written) const {
    return !uses(expr, lane_) && is_known_before(expr, written);
  }

  // The condition that it holds in every lane. If `exact`, only where it is otherwise false in every lane.
  Expr for_all_lanes(const Expr& condition, const analysis::StorageSet& written, const Facts& facts, bool exact) const {
    if (is_shared_by_lanes(condition, written)) return condition;
    if (condition.is(Op::And)) {
      const Expr left = for_all_lanes(condition[0], written, facts, exact);
      const Expr right = for_all_lanes(condition[1], written, facts, exact);
      return left.defined() && right.defined() ? left && right : Expr();
    }
    if ((!condition.is(Op::Lt) && !condition.is(Op::Le)) || !analysis::is_index_type(condition[0]->type) ||
        !is_known_before(condition, written))
      return {};
    const auto margin = analysis::affine_in(condition[1] - condition[0] - (condition.is(Op::Lt) ? 1 : 0), lane_);
    if (!margin) return {};
    const int64_t worst = margin->stride < 0 ? lanes_ - 1 : 0;
    const bool whole = std::abs(margin->stride) == 1 && facts.divides(lanes_, facts.simplify(margin->rest - worst));
    return exact && !whole ? Expr() : substitute(condition, {{lane_, worst}});
  }

  // Adds the access to the run that it lies in. Returns null if its lanes are not neighbours.
  Run* join(const Element& element, const analysis::StorageSet& written, const Facts& facts, bool stores) {
    if (element.indices.empty() || !is_constant(element.buffer->strides.back(), 1) || bits(element.buffer->type) < 8)
      return nullptr;
    Linear shared = Linear::of(element.indices.back());
    Linear own;
    for (const Linear::Term& term : shared.terms) {
      if (uses(term.atom, lane_)) own.terms.push_back(term);
    }
    shared.add(own, -1);
    std::vector<int64_t> places;
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      const std::optional<Scalar> place = evaluate(own.to_expr(DType::Int32), {{lane_, {DType::Int32, lane}}});
      if (!place || place->integer < 0 || place->integer > 4 * lanes_) return nullptr;
      places.push_back(place->integer);
    }
    // With a stride, the accesses at each offset below it make one run.
    const int64_t stride = std::max<int64_t>(places[1] - places[0], 1);
    const int64_t offset = (shared.constant % stride + stride) % stride;
    shared.constant -= offset;

    Element start = element;
    start.indices.back() = facts.simplify(shared.to_expr(element.indices.back()->type));
    if (own.terms.empty() || !is_shared_by_lanes(offset_of(start), written)) return nullptr;
    const size_t length = *std::max_element(places.begin(), places.end()) + stride;
    auto run = std::find_if(runs_.begin(), runs_.end(), [&](const Run& other) {
      return other.start.buffer == start.buffer && same(other.start.indices, start.indices) &&
             other.stored.size() == length;
    });
    if (run == runs_.end()) run = runs_.insert(run, {start, std::vector<bool>(length)});
    run->members.emplace_back(element, own.to_expr(DType::Int32) + offset);
    for (const int64_t place : places) run->stored[place + offset] = run->stored[place + offset] || stores;
    return &*run;
  }

  struct Survey {
    const analysis::StorageSet& written;
    const Facts& facts;
    analysis::StorageSet irregular;  // storages with an access outside any run
  };

  // `needed` is absent under a condition that differs by lane.
  void find_loads(const Expr& expr, const Expr& needed, const Expr& outer, Survey& survey) {
    if (expr->buffer && expr->buffer->memory() != Memory::Local) {
      const bool speculative = !needed.defined();
      const bool allowed = expr.is(Op::Load) && (!speculative || lowering_.read_only.contains(expr->buffer->storage));
      if (Run* run = allowed ? join(expr->element(), survey.written, survey.facts, false) : nullptr) {
        const bool just_stored = std::all_of(run->stored.begin(), run->stored.end(), std::identity());
        if (!just_stored) run->needed = same(run->needed, outer) ? outer : run->needed || outer;
      } else {
        survey.irregular.insert(expr->buffer->storage);
      }
    }
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      if (!expr[i]->reads && !expr[i].is(Op::Address)) continue;
      if (i == 0 || !(expr.is(Op::Select) || expr.is(Op::And) || expr.is(Op::Or))) {
        find_loads(expr[i], needed, outer, survey);
        continue;
      }
      const Expr condition = needed.defined() ? for_all_lanes(expr[0], survey.written, survey.facts, true) : Expr();
      const Expr narrower =
          condition.defined() ? outer && (i == 1 && !expr.is(Op::Or) ? condition : !condition) : outer;
      find_loads(expr[i], condition.defined() ? narrower : Expr(), narrower, survey);
    }
  }

  void find_runs(const Block& body, bool certain, Survey& survey) {
    for (const Stmt& statement : body) {
      for_each_expr(statement, [&](const Expr& expr) {
        find_loads(expr, certain ? boolean(true) : Expr(), boolean(true), survey);
      });
      const auto* sum = statement->as<Atomic>();
      const bool sums = sum && is_plain_sum(*sum) && is_global(sum->target) && lowering_.chip.is_hopper() &&
                        sum->value->type >= DType::BFloat16 && sum->value->type <= DType::Float32;
      for_each_element(statement, [&](const Element& target) {
        if (target.buffer->memory() == Memory::Local) return;
        Run* run =
            certain && (sums || statement->is<Store>()) ? join(target, survey.written, survey.facts, true) : nullptr;
        if (run) run->summed |= sums;
        if (!run) survey.irregular.insert(target.storage());
      });
      for_each_block(statement, [&](const Block& inner) { find_runs(inner, false, survey); });
    }
  }

  // The elements in each access.
  int64_t width_of(const Run& run, const Facts& facts) const {
    if (!lowering_.is_aligned(run.start.storage())) return 1;
    return alignment_of(run.start, std::gcd<int64_t>(run.length(), 128 / bits(run.start.buffer->type)), facts);
  }

  bool is_usable(const Run& run, const Survey& survey) const {
    const Storage& storage = run.start.storage();
    if (width_of(run, survey.facts) == 1) return false;
    if (!survey.written.contains(storage)) return true;
    const auto alike =
        std::count_if(runs_.begin(), runs_.end(), [&](const Run& other) { return other.start.storage() == storage; });
    return alike == 1 && !survey.irregular.contains(storage) &&
           (!run.summed || (run.members.size() == 1 && run.length() == lanes_)) &&
           std::all_of(run.stored.begin(), run.stored.end(), std::identity());
  }

  static Element shifted(Element element, const Expr& by) {
    element.indices.back() = element.indices.back() + by;
    return element;
  }

  // The guard of `width` elements, and whether it is all or nothing.
  std::pair<Expr, bool> guard_of(const Element& start, int64_t width, const Facts& facts) const {
    if (!is_global(start)) return {boolean(true), true};
    const Expr first = analysis::in_bounds(start, facts);
    if (facts.divides(width, start.indices.back()) && facts.divides(width, start.buffer->shape.back()))
      return {first, true};
    const Expr last = analysis::in_bounds(shifted(start, width - 1), facts);
    return {first && last, is_constant(first && last, 1)};
  }

  // Calls `piece` with the start of each access, and the facts there.
  Block each_piece(const Run& run, int64_t width, const Facts& facts,
                   FunctionRef<Block(const Expr&, const Facts&)> piece) const {
    lowering_.remark(Remark::Kind::Choice, where_,
                     concat(run.start.buffer->name, ": ", width * bits(run.start.buffer->type) / 8, "-byte accesses"));
    return unrolled("part", run.length() / width, where_, [&](const Expr& part) {
      Facts inner = facts;
      if (part.is(Op::Variable)) inner.bound(part, 0, run.length() / width);
      return piece(part * width, inner);
    });
  }

  Block transfer(const Run& run, const Buffer& registers, bool load_it, const Facts& facts) const {
    const int64_t width = width_of(run, facts);
    const int bytes = static_cast<int>(width) * bits(registers->type) / 8;
    return each_piece(run, width, facts, [&](const Expr& at, const Facts& here) {
      const Element memory = shifted(run.start, at);
      const Element held{registers, {at}};
      const auto [guard, exact] = guard_of(memory, width, here);
      const Block singly = unrolled("i", width, where_, [&, exact = exact](const Expr& i) -> Block {
        if (load_it)
          return {stmt(Store{shifted(held, i),
                             exact ? analysis::safe_value(memory.buffer, *lowering_.source) : load(shifted(memory, i))},
                       where_)};
        if (exact) return {};
        const Expr value = load(shifted(held, i));
        return {run.summed ? stmt(Atomic{Atomic::Kind::Update, Combiner::Sum, shifted(memory, i), value}, where_)
                           : stmt(Store{shifted(memory, i), value}, where_)};
      });
      return Block{stmt(If{guard,
                           {stmt(load_it ? Move{held, memory, bytes} : Move{memory, held, bytes, run.summed}, where_)},
                           singly},
                        where_)};
    });
  }

  // A plain copy from global to shared memory, with zeros where it is masked, needs no registers.
  Block copy_asynchronously(const Block& body, const Facts& facts) const {
    const auto* store = body.size() == 1 ? body[0]->as<Store>() : nullptr;
    if (!asynchronous_ || !store || runs_.size() != 2) return {};
    const Run& from = runs_[0];
    const Run& to = runs_[1];
    const Expr& value = store->value.is(Op::Select) ? store->value[1] : store->value;
    const bool mask_is_kept = !store->value.is(Op::Select) || !is_constant(from.needed, 1);
    const int64_t width = std::min(width_of(from, facts), width_of(to, facts));
    const int bytes = static_cast<int>(width) * bits(value->type) / 8;
    const auto is_plain = [&](const Run& run) { return run.members.size() == 1 && same(run.members[0].second, lane_); };
    if (!mask_is_kept || !is_plain(from) || !is_plain(to) || bytes < 4 || !value.is(Op::Load) ||
        value->buffer != from.start.buffer)
      return {};
    if (!guard_of(from.start, width, facts).second ||
        analysis::safe_value(value->buffer, *lowering_.source)->value.to_bits() != 0)
      return {};
    return each_piece(from, width, facts, [&](const Expr& at, const Facts& here) {
      const Element source = shifted(from.start, at);
      return Block{stmt(
          AsyncCopy{shifted(to.start, at), source, bytes, from.needed && guard_of(source, width, here).first}, where_)};
    });
  }

  Block widen(const Block& body, const analysis::StorageSet& written, const Facts& facts) {
    if (analysis::jumps_out(body)) return scalar(body);
    runs_.clear();
    Survey survey{written, facts};
    find_runs(body, true, survey);
    std::vector<Run> usable;
    std::copy_if(runs_.begin(), runs_.end(), std::back_inserter(usable),
                 [&](const Run& run) { return is_usable(run, survey); });
    runs_ = usable;
    if (Block copies = copy_asynchronously(body, facts); !copies.empty()) return copies;

    Block before;
    Block after;
    ExprMap<Element> held;
    for (const Run& run : runs_) {
      const Buffer& memory = run.start.buffer;
      const Buffer registers =
          allocate(before, memory->name + "_run", Memory::Local, memory->type, {run.length()}, where_);
      for (const auto& [element, place] : run.members) held[load(element)] = {registers, {place}};
      append(before, when(run.needed, transfer(run, registers, true, facts), where_));
      if (written.contains(memory->storage)) append(after, transfer(run, registers, false, facts));
    }
    const Block in_registers = rewrite_elements(body, [&](const Element& element) {
      const auto found = held.find(load(element));
      return found == held.end() ? element : found->second;
    });
    append(before, scalar(rewrite(in_registers, [&](const Stmt& statement) {
             const auto* sum = statement->as<Atomic>();
             const bool deferred = sum && sum->target.buffer->memory() == Memory::Local;
             return Block{deferred ? stmt(Store{sum->target, sum->value}, statement->where) : statement};
           })));
    append(before, after);
    return before;
  }

  Var lane_;
  int64_t lanes_;
  const Location& where_;
  bool asynchronous_;
  Lowering& lowering_;
  ExprSet varying_;
  std::vector<Run> runs_;
};

Block widen_loops(const Block& block, Facts facts, bool asynchronous, Lowering& lowering) {
  Block result;
  for (const Stmt& original : block) {
    const bool inside = original->is<Distributed>() ? original->as<Distributed>()->asynchronous : asynchronous;
    const Stmt statement = map_blocks(original, [&](const Block& inner) {
      return widen_loops(inner, facts.inside(original, inner), inside, lowering);
    });
    const auto* loop = statement->as<For>();
    const bool regular = loop && loop->kind == LoopKind::Vectorized && is_constant(loop->begin, 0) &&
                         loop->var->type == DType::Int32 && as_integer(loop->end) > 1 &&
                         known(loop->end) <= most_lanes && !analysis::jumps_out(loop->body);
    append(result, regular ? Vectorizer(*loop, statement->where, asynchronous, lowering).run(loop->body, facts)
                           : Block{statement});
    facts.pass(statement);
  }
  return result;
}

}  // namespace

Block vectorize(const Block& body, Lowering& lowering) { return widen_loops(body, lowering.facts, false, lowering); }

}  // namespace tilewright::gpu
