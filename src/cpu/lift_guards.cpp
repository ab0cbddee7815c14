#include <algorithm>

#include "analysis/simplify.h"
#include "cpu/loops.h"
#include "cpu/passes.h"
#include "ir/traverse.h"

namespace tilewright::cpu {

using namespace ir;
using analysis::Facts;
using analysis::Linear;

namespace {

class GuardLifter {
 public:
  GuardLifter(const Stmt& loop, const Facts& facts) : loop_(loop), outside_(facts), inner_(declared_in({loop})) {}

  Block run() {
    const Block bare = analysis::rewrite_with_facts(
        {loop_}, outside_, [&](const Stmt& statement, const Facts& here) { return without_guards(statement, here); });
    if (conditions_.empty()) return {loop_};
    Expr all_hold = boolean(true);
    for (const Expr& condition : conditions_) all_hold = all_hold && condition;
    return {stmt(If{all_hold, bare, {loop_}}, loop_->where)};
  }

 private:
  // A term with a wider range than this is data, not a position in a tile.
  static constexpr int64_t widest_range = int64_t{1} << 24;

  Block without_guards(const Stmt& original, const Facts& facts) {
    Stmt statement = map_exprs(original, [&](const Expr& expr) {
      return rewrite(expr, [&](const Expr& part) {
        return part.is(Op::Select) && part[1]->reads ? select(lift(part[0], facts), part[1], part[2]) : part;
      });
    });
    const auto* branch = statement->as<If>();
    if (!branch || !branch->else_body.empty()) return {statement};
    return when(lift(branch->condition, facts), branch->then_body, statement->where);
  }

  // What is left of a condition, given those of its parts that can be checked before the loop.
  Expr lift(const Expr& condition, const Facts& facts) {
    if (condition.is(Op::And)) {
      const Expr left = lift(condition[0], facts);
      return left && lift(condition[1], facts);
    }
    const bool compares = (condition.is(Op::Lt) || condition.is(Op::Le)) && analysis::is_index_type(condition[0]->type);
    if (!compares || condition->reads || !uses_any(condition, inner_)) return condition;

    Linear room = Linear::of(condition[1]);
    room.add(Linear::of(condition[0]), -1);
    Linear least{.constant = room.constant - (condition.is(Op::Lt) ? 1 : 0)};
    for (const Linear::Term& term : room.terms) {
      if (!uses_any(term.atom, inner_)) {
        least.add({{term}});
        continue;
      }
      const analysis::Range values = facts.range(term.atom);
      if (values.min < -widest_range || values.max > widest_range) return condition;
      least.constant += term.factor * (term.factor > 0 ? values.min : values.max);
    }
    const Expr always = outside_.simplify(0 <= least.to_expr(DType::Int64));
    if (is_constant(always, 0)) return condition;
    const auto is_known = [&](const Expr& known) { return same(known, always); };
    if (std::none_of(conditions_.begin(), conditions_.end(), is_known)) conditions_.push_back(always);
    return boolean(true);
  }

  const Stmt& loop_;
  const Facts& outside_;
  ExprSet inner_;
  Exprs conditions_;
};

}  // namespace

Block lift_guards(const Block& body, const Context& context) {
  return analysis::rewrite_with_facts(body, context.facts, [](const Stmt& statement, const Facts& facts) {
    return statement->is<Parallel>() ? GuardLifter(statement, facts).run() : Block{statement};
  });
}

}  // namespace tilewright::cpu
