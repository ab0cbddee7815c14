#include "gpu/lanes.h"

#include <algorithm>
#include <numeric>

#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;
using analysis::Linear;

bool LaneRun::is_stored() const { return std::find(stored.begin(), stored.end(), false) == stored.end(); }

Lanes::Lanes(Var lane, int64_t count, const Block& body)
    : lane_(std::move(lane)),
      count_(count),
      body_(body),
      declared_(declared_in(body)),
      written_(analysis::effects_of(body).writes) {}

bool Lanes::is_known_before(const Expr& expr) const {
  const auto changes = [&](const Expr& part) { return part->buffer && written_.contains(part->buffer->storage); };
  return !uses_any(expr, declared_) && !contains(expr, changes);
}

bool Lanes::share(const Expr& expr) const { return !uses(expr, lane_) && is_known_before(expr); }

Expr Lanes::in_all(const Expr& condition, const Facts& facts, bool exact) const {
  if (share(condition)) return condition;
  if (condition.is(Op::And)) {
    const Expr left = in_all(condition[0], facts, exact);
    const Expr right = in_all(condition[1], facts, exact);
    return left.defined() && right.defined() ? left && right : Expr();
  }
  const bool compares = (condition.is(Op::Lt) || condition.is(Op::Le)) && analysis::is_index_type(condition[0]->type);
  if (!compares || !is_known_before(condition)) return {};
  const auto margin = analysis::affine_in(condition[1] - condition[0] - (condition.is(Op::Lt) ? 1 : 0), lane_);
  if (!margin) return {};
  const int64_t worst = margin->stride < 0 ? count_ - 1 : 0;
  const bool all_or_none = std::abs(margin->stride) == 1 && facts.divides(count_, facts.simplify(margin->rest - worst));
  return exact && !all_or_none ? Expr() : substitute(condition, {{lane_, worst}});
}

class Lanes::RunFinder {
 public:
  RunFinder(const Lanes& lanes, const Facts& facts, const Lowering& lowering)
      : lanes_(lanes), facts_(facts), lowering_(lowering) {}

  std::vector<LaneRun> find() {
    scan(lanes_.body_, true);
    for (LaneRun& run : runs_) {
      const int64_t most = std::gcd<int64_t>(run.length(), 128 / bits(run.start.buffer->type));
      if (lowering_.is_aligned(run.start.storage())) run.width = alignment_of(run.start, most, facts_);
    }
    std::vector<LaneRun> usable;
    std::copy_if(runs_.begin(), runs_.end(), std::back_inserter(usable),
                 [&](const LaneRun& run) { return is_usable(run); });
    return usable;
  }

 private:
  // When a part of the body runs.
  struct When {
    Expr condition;  // that all lanes share
    bool in_every_lane;
  };

  // A storage that is written must be reached through one run alone, and all of it must be written.
  bool is_usable(const LaneRun& run) const {
    const Storage& storage = run.start.storage();
    if (run.width == 1 || may_overhang(run)) return false;
    // An irregular read may be of the very element that the run holds, and under any condition.
    if (!lanes_.written_.contains(storage)) return !irregular_.contains(storage) || is_constant(run.needed, 1);
    const auto alike = std::count_if(runs_.begin(), runs_.end(),
                                     [&](const LaneRun& other) { return other.start.storage() == storage; });
    const bool sums_once = run.members.size() == 1 && run.length() == lanes_.count_;
    return alike == 1 && !irregular_.contains(storage) && run.is_stored() && (!run.summed || sums_once);
  }

  // Whether the gaps of a strided run could lie outside a tile, which has no guard.
  bool may_overhang(const LaneRun& run) const {
    if (is_global(run.start) || run.length() <= lanes_.count_ * std::ssize(run.members)) return false;
    const Expr& first = run.start.indices.back();
    return !facts_.proves(0 <= first && first + run.length() <= run.start.buffer->shape.back());
  }

  void scan(const Block& body, bool in_every_lane) {
    for (const Stmt& statement : body) {
      for_each_expr(statement, [&](const Expr& expr) { scan(expr, {boolean(true), in_every_lane}); });
      const auto* atomic = statement->as<Atomic>();
      const bool sums = atomic && has_vector_form(*atomic);
      for_each_element(statement, [&](const Element& target) {
        if (target.buffer->memory() == Memory::Local) return;
        LaneRun* run = in_every_lane && (sums || statement->is<Store>()) ? join(target, true) : nullptr;
        if (!run) return irregular_.insert(target.storage());
        run->summed |= sums;
      });
      for_each_block(statement, [&](const Block& inner) { scan(inner, false); });
    }
  }

  bool has_vector_form(const Atomic& atomic) const {
    const DType type = atomic.target.buffer->type;
    return is_plain_sum(atomic) && is_global(atomic.target) && lowering_.chip.is_hopper() && type >= DType::BFloat16 &&
           type <= DType::Float32;
  }

  void scan(const Expr& expr, const When& when) {
    if (expr->buffer && expr->buffer->memory() != Memory::Local) note_load(expr, when);
    const bool is_lazy = expr.is(Op::Select) || expr.is(Op::And) || expr.is(Op::Or);
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      if (!expr[i]->reads && !expr[i].is(Op::Address)) continue;
      if (i == 0 || !is_lazy) {
        scan(expr[i], when);
      } else if (const Expr test = when.in_every_lane ? lanes_.in_all(expr[0], facts_, true) : Expr(); test.defined()) {
        scan(expr[i], {when.condition && (i == 1 && !expr.is(Op::Or) ? test : !test), true});
      } else {
        scan(expr[i], {when.condition, false});
      }
    }
  }

  void note_load(const Expr& expr, const When& when) {
    const Storage& storage = expr->buffer->storage;
    // Only what is guarded, and never written, is safe to load for a lane that does not ask.
    const bool safe = expr.is(Op::Load) && (when.in_every_lane || lowering_.read_only.contains(storage));
    LaneRun* run = safe ? join(expr->element(), false) : nullptr;
    // A store past the edge of a tensor is dropped, so reading it back must not see the registers.
    const bool reads_back = run && std::find(run->stored.begin(), run->stored.end(), true) != run->stored.end();
    if (!run || (reads_back && storage->memory == Memory::Global)) irregular_.insert(storage);
    if (run && !run->is_stored() && !same(run->needed, when.condition)) run->needed = run->needed || when.condition;
  }

  // Adds the access to the run that it lies in. Returns null if its lanes are not neighbours.
  LaneRun* join(const Element& element, bool stores) {
    const Buffer& buffer = element.buffer;
    if (element.indices.empty() || !is_constant(buffer->strides.back(), 1) || bits(buffer->type) < 8) return nullptr;
    Linear common = Linear::of(element.indices.back());
    Linear by_lane;
    for (const Linear::Term& term : common.terms) {
      if (uses(term.atom, lanes_.lane_)) by_lane.terms.push_back(term);
    }
    common.add(by_lane, -1);
    const Expr place = by_lane.to_expr(DType::Int32);
    const std::vector<int64_t> places = by_lane.terms.empty() ? std::vector<int64_t>() : values_of(place);
    if (places.empty()) return nullptr;

    const int64_t stride = std::max<int64_t>(places[1] - places[0], 1);
    const int64_t offset = floor_mod(common.constant, stride);
    common.constant -= offset;
    Element start = element;
    start.indices.back() = facts_.simplify(common.to_expr(element.indices.back()->type));
    if (!lanes_.share(offset_of(start))) return nullptr;

    const int64_t length = *std::max_element(places.begin(), places.end()) + stride;
    auto run = std::find_if(runs_.begin(), runs_.end(), [&](const LaneRun& other) {
      return other.start.buffer == buffer && same(other.start.indices, start.indices) && other.length() == length;
    });
    if (run == runs_.end()) run = runs_.insert(run, {start, std::vector<bool>(length)});
    run->members.push_back({element, place + offset});
    for (size_t lane = 0; stores && lane < places.size(); ++lane) run->stored[places[lane] + offset] = true;
    return &*run;
  }

  // In each lane; nothing unless all are small.
  std::vector<int64_t> values_of(const Expr& place) const {
    std::vector<int64_t> values;
    for (int64_t lane = 0; lane < lanes_.count_; ++lane) {
      const std::optional<Scalar> value = evaluate(place, {{lanes_.lane_, {DType::Int32, lane}}});
      if (!value || value->integer < 0 || value->integer > 4 * lanes_.count_) return {};
      values.push_back(value->integer);
    }
    return values;
  }

  const Lanes& lanes_;
  const Facts& facts_;
  const Lowering& lowering_;
  std::vector<LaneRun> runs_;
  analysis::StorageSet irregular_;  // storages with an access outside any run
};

std::vector<LaneRun> Lanes::runs(const Facts& facts, const Lowering& lowering) const {
  return RunFinder(*this, facts, lowering).find();
}

}  // namespace tilewright::gpu
