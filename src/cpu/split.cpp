#include "cpu/split.h"

#include <algorithm>

#include "analysis/guards.h"
#include "analysis/simplify.h"
#include "cpu/lanes.h"
#include "cpu/passes.h"
#include "ir/traverse.h"

namespace tilewright::cpu {

using namespace ir;
using analysis::Facts;

namespace {

bool is_straight(const Block& body) {
  return std::all_of(body.begin(), body.end(), [](const Stmt& s) { return s->is<Let, Store>(); });
}

// The gain in a body that is split over `lane`. A scattered load costs less than a scattered store.
int gain_of(const Block& body, const Var& lane, const Facts& facts) {
  Lanes lanes(lane);
  int gain = 0;
  const auto access = [&](const Element& element, int if_scattered) {
    const Expr offset = facts.simplify(offset_of(element, DType::Int64));
    if (lanes.vary(offset)) gain += lanes.start_of_run(offset, element.buffer->type) ? 2 : if_scattered;
  };
  walk(body, [&](const Stmt& statement) {
    if (const auto* let = statement->as<Let>(); let && lanes.vary(let->value)) lanes.vectors.insert(let->var);
    for_each_element(statement, [&](const Element& target) { access(target, -2); });
    for_each_expr(statement, [&](const Expr& expr) {
      ExprSet varying;  // found from the leaves up, so that a long expression is read once
      const auto varies = [&](const Expr& part) { return varying.contains(part); };
      rewrite(expr, [&](const Expr& part) {
        const bool computed = std::any_of(part->operands.begin(), part->operands.end(), varies);
        if (computed || lanes.vectors.contains(part)) varying.insert(part);
        if (part.is(Op::Load)) {
          access(part->element(), -1);
        } else if (computed && is_float(part->type)) {
          gain += is_elementary(part) ? 16 : 1;
        }
        return part;
      });
    });
  });
  return gain;
}

}  // namespace

Stmt as_store(const Accumulate& update, const Location& where) {
  const Expr result = combine(update.combiner, update.value, load(update.target));
  return stmt(Store{update.target, cast(result, update.target.buffer->type)}, where);
}

Split::Split(const For& loop, const Facts& facts, int lanes, const Location& where)
    : loop_(loop), lanes_(lanes), where_(where), inner_(declared_in(loop.body)) {
  inner_.insert(loop.var);
  const DType type = loop.var->type;
  const Expr count = facts.simplify(maximum(loop.end - loop.begin, integer(0, type)));
  const auto is_gathered = [&](const Stmt& s) { return s->is<Accumulate>() && is_common(s->as<Accumulate>()->target); };
  // Several vectors of sums hide the latency of an addition, and lose less to rounding.
  const bool is_long = as_integer(count) >= 32 * lanes && known(count) % (4 * lanes) == 0;
  ways_ = is_long && contains(loop.body, is_gathered) ? 4 : 1;
  group_ = variable(loop.var->name, type);
  groups_ = facts.simplify(count / (ways_ * lanes));

  Facts inside = facts;
  inside.bound(group_, 0, groups_);
  inside.bound(way_, 0, ways_);
  inside.bound(lane_, 0, lanes);
  const Expr slot = way_ * lanes + lane_;
  Replicas replicas(loop.body, lanes);
  const Block body = rewrite(loop.body, [&](const Stmt& statement) -> Block {
    if (const auto* allocation = statement->as<Allocate>();
        allocation && allocation->buffer->memory() == Memory::Local) {
      locals_.push_back(stmt(Allocate{replicas.add(allocation->buffer->storage)}, statement->where));
      return {};
    }
    if (const auto* update = statement->as<Accumulate>()) {
      return {as_store(is_gathered(statement) ? into_partials(*update, slot) : *update, statement->where)};
    }
    const auto* nested = statement->as<For>();
    if (!nested) return {statement};
    const bool is_unrolled = nested->kind != LoopKind::Serial && is_straight(nested->body);
    const LoopKind kind = is_unrolled ? LoopKind::Unrolled : LoopKind::Serial;
    return {stmt(For{nested->var, nested->begin, nested->end, nested->body, kind}, statement->where)};
  });
  const Expr position = loop.begin + group_ * (ways_ * lanes) + slot;
  body_ = analysis::simplify(replicas.select(substitute(body, {{loop.var, position}}), lane_), inside);
  gain_ = gain_of(body_, lane_, inside);
}

Block Split::vector_loop() const {
  Block result;
  for (const auto& [update, sums] : partials_) {
    result.push_back(stmt(Allocate{sums}, where_));
    const Store start{{sums, {way_ * lanes_ + lane_}},
                      cast(identity_of(update.combiner, update.target.buffer->type), sums->type)};
    result.push_back(each_way({each_lane({stmt(start, where_)})}));
  }
  Block one_vector = locals_;
  one_vector.push_back(each_lane(body_));
  result.push_back(stmt(For{group_, integer(0, group_->type), groups_, {each_way(one_vector)}, kind()}, where_));
  for (const Partials& partials : partials_) append(result, fold(partials));
  return result;
}

bool Split::is_common(const Element& target) const {
  const auto allocates = [&](const Stmt& s) {
    return s->is<Allocate>() && s->as<Allocate>()->buffer->storage == target.storage();
  };
  return !contains(loop_.body, allocates) &&
         std::all_of(target.indices.begin(), target.indices.end(), [&](const Expr& i) { return is_fixed(i, inner_); });
}

Accumulate Split::into_partials(const Accumulate& update, const Expr& slot) {
  const DType type = is_float(update.value->type) ? computed_as(update.value->type) : update.value->type;
  partials_.push_back({update, make_buffer("partial", Memory::Local, type, {ways_ * lanes_}, where_)});
  return {update.combiner, {partials_.back().sums, {slot}}, cast(update.value, type)};
}

Block Split::fold(const Partials& partials) const {
  const Combiner combiner = partials.update.combiner;
  const auto sum = [&](const Expr& slot) { return Element{partials.sums, {slot}}; };
  Block result;
  for (int way = 1; way < ways_; ++way) {
    result.push_back(each_lane({as_store({combiner, sum(lane_), load(sum(way * lanes_ + lane_))}, where_)}));
  }
  Exprs tree;
  for (int lane = 0; lane < lanes_; ++lane) tree.push_back(load(sum(lane)));
  for (size_t next = 0; next + 1 < tree.size(); next += 2) {
    tree.push_back(variable("folded", partials.sums->type));
    result.push_back(stmt(Let{tree.back(), combine(combiner, tree[next], tree[next + 1])}, where_));
  }
  // The conditions that stood around the update may be what kept it in bounds.
  const Element& target = partials.update.target;
  append(result, when(analysis::in_bounds(target, {}), {as_store({combiner, target, tree.back()}, where_)}, where_));
  return result;
}

// Only a small body is worth unrolling.
LoopKind Split::kind() const {
  int cost = 0;
  walk_exprs(body_,
             [&](const Expr& expr) { cost += is_elementary(expr) || expr.is(Op::Select) ? 100 : expr.is(Op::Load); });
  return is_straight(body_) && ways_ == 1 && cost <= 4 ? LoopKind::Unrolled : LoopKind::Serial;
}

Stmt Split::each_lane(const Block& body) const {
  return stmt(For{lane_, 0, lanes_, body, LoopKind::Vectorized}, where_);
}
Stmt Split::each_way(const Block& body) const { return stmt(For{way_, 0, ways_, body, LoopKind::Unrolled}, where_); }

}  // namespace tilewright::cpu
