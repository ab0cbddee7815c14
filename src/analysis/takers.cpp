#include "analysis/takers.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "analysis/facts.h"
#include "analysis/thread_values.h"

namespace tilewright::analysis {

using namespace ir;

Takers::Takers(Var thread, int count, const Uniformity& uniformity)
    : thread_(std::move(thread)), uniformity_(uniformity), threads_(count) {
  std::iota(threads_.begin(), threads_.end(), 0);
}

void Takers::keep(Threads scope) {
  std::erase_if(threads_, [&](int thread) { return !scope.contains({thread, 1}); });
}

void Takers::part() {
  if (kind_ == Kind::All) kind_ = Kind::Some;
}

void Takers::part(const Expr& condition, bool holds) {
  if (kind_ == Kind::Chosen) return;
  kind_ = Kind::Some;
  meet(condition, holds);
  if (come_alone()) kind_ = Kind::Chosen;
}

void Takers::meet(const Expr& condition, bool holds) {
  if (condition.is(Op::Not)) return meet(condition[0], !holds);
  const bool is_logic = condition->type == DType::Bool;
  const bool both = condition.is(Op::And) || (is_logic && condition.is(Op::BitAnd));
  const bool either = condition.is(Op::Or) || (is_logic && condition.is(Op::BitOr));
  if (holds ? both : either) {
    for (const Expr& operand : condition->operands) meet(operand, holds);
    return;
  }

  bool undecided = false;
  std::erase_if(threads_, [&](int thread) {
    const std::optional<bool> outcome = outcome_in(condition, thread_, thread);
    undecided |= !outcome.has_value();
    return outcome == !holds;
  });
  if (!undecided) return;
  if (condition.is(holds ? Op::Eq : Op::Ne)) meet_equality(condition[0], condition[1]);
  // Data that picks between chosen threads is taken to pick one.
  const auto chooses = [&](const Expr& alternative) {
    Takers takers = *this;
    takers.part(alternative, holds);
    return takers.kind_ == Kind::Chosen;
  };
  if ((both || either) && chooses(condition[0]) && chooses(condition[1])) kind_ = Kind::Chosen;
}

void Takers::meet_equality(const Expr& a, const Expr& b) {
  // What the threads must agree on, since the other terms are the same for all.
  Linear difference = is_index_type(a->type) ? Linear::of(a - b) : Linear{{{a, 1}, {b, -1}}};
  std::erase_if(difference.terms, [&](const Linear::Term& term) { return !uniformity_.varies(term.atom); });
  const Expr key = difference.to_expr(is_integer(a->type) ? DType::Int64 : DType::Float64);
  const auto is_known = [&](int thread) { return evaluate(key, {{thread_, {DType::Int32, thread}}}).has_value(); };
  if (std::all_of(threads_.begin(), threads_.end(), is_known)) {
    keys_.push_back(key);
  } else {
    kind_ = Kind::Chosen;
  }
}

bool Takers::come_alone() const {
  std::set<std::vector<uint64_t>> seen;
  return std::all_of(threads_.begin(), threads_.end(), [&](int thread) {
    std::vector<uint64_t> values;
    for (const Expr& key : keys_) values.push_back(evaluate(key, {{thread_, {DType::Int32, thread}}})->to_bits());
    return seen.insert(values).second;
  });
}

}  // namespace tilewright::analysis
