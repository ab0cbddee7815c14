#include "analysis/facts.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "support/numbers.h"

namespace tilewright::analysis {

using namespace ir;

// Either the range and a divisor of `subject`, or, with no subject, a sum that is not negative.
struct Facts::Fact {
  Expr subject;
  Range range;
  int64_t divisor = 1;
  Linear sum;
  std::shared_ptr<const Fact> older;
};

namespace {

constexpr int64_t unbounded = Range::unbounded;

bool is_bounded(int64_t value) { return value != unbounded && value != -unbounded; }

int64_t times(int64_t a, int64_t b) {
  int64_t result = 0;
  const bool lost = __builtin_mul_overflow(a, b, &result) || result < -unbounded;
  return !lost ? result : (a < 0) == (b < 0) ? unbounded : -unbounded;
}

// `loose` is the extreme that says nothing about this end of a range.
int64_t plus(int64_t a, int64_t b, int64_t loose) {
  int64_t result = 0;
  const bool lost = !is_bounded(a) || !is_bounded(b) || __builtin_add_overflow(a, b, &result) || result < -unbounded;
  return lost ? loose : result;
}

Range operator*(Range a, Range b) {
  const auto [min, max] =
      std::minmax({times(a.min, b.min), times(a.min, b.max), times(a.max, b.min), times(a.max, b.max)});
  return {min, max};
}

Range type_range(DType type) {
  if (type == DType::Bool) return {0, 1};
  if (bits(type) == 64 || is_float(type)) return {is_unsigned(type) ? 0 : -unbounded, unbounded};
  const int64_t count = int64_t{1} << bits(type);
  return is_signed(type) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

Range quotient_range(Range a, Range b) {
  if (b.min <= 0) return a.min >= 0 && b.min == 0 ? Range{0, a.max} : Range{};
  return {is_bounded(a.min) ? floor_div(a.min, a.min < 0 ? b.min : b.max) : a.min,
          is_bounded(a.max) ? floor_div(a.max, a.max < 0 ? b.max : b.min) : a.max};
}

int64_t all_ones_up_to(int64_t value) { return value == 0 ? 0 : unbounded >> (63 - std::bit_width<uint64_t>(value)); }

Linear difference(const Expr& a, const Expr& b, int64_t offset = 0) {
  Linear sum = Linear::of(a);
  sum.add(Linear::of(b), -1);
  sum.add({.constant = offset});
  return sum;
}

int64_t factor_of(const Linear& sum, const Expr& atom) {
  for (const Linear::Term& term : sum.terms) {
    if (same(term.atom, atom)) return term.factor;
  }
  return 0;
}

}  // namespace

Facts::Facts(const Function& function, const Kernel& kernel, Assumptions assumptions) : thread_(kernel.thread) {
  for (const Var& size : function.sizes) learn({size, {0, unbounded}});
  for (const Precondition& precondition : function.preconditions) assume(precondition.condition);
  if (assumptions.aligned) {
    for (const Expr& condition : alignment_conditions(function)) assume(condition);
  }
  for (int axis = 0; axis < 3; ++axis) bound(kernel.block[axis], 0, kernel.grid[axis]);
  bound(kernel.thread, 0, kernel.thread_count());
}

void Facts::learn(Fact fact) {
  fact.older = std::move(newest_);
  newest_ = std::make_shared<const Fact>(std::move(fact));
}

void Facts::bound(const Var& var, const Expr& begin, const Expr& end) {
  learn({var, {range(begin).min, plus(range(end).max, -1, unbounded)}});
  if (!begin.is(Op::Constant)) assume(begin <= var);
  if (!end.is(Op::Constant)) {
    assume(var < end);
    assume(begin < end);
  }
}

void Facts::define(const Var& var, const Expr& value) {
  if (!is_integer(var->type)) return;
  const Range values = range(value);
  const Range widest = type_range(var->type);
  const int64_t multiple = divisor(value);
  if (multiple != 1 || values.min > widest.min || values.max < widest.max) learn({var, values, multiple});
}

void Facts::assume_not_negative(const Linear& sum) {
  if (sum.terms.size() > 1) learn({.sum = sum});
  // Each term is at least minus the most that the others can add.
  for (const Linear::Term& term : sum.terms) {
    Linear others = sum;
    others.add({{term}}, -1);
    const int64_t most = range(others).max;
    if (!is_bounded(most)) continue;
    const int64_t limit = floor_div(most, std::abs(term.factor));
    const Range known = atom_range(term.atom);
    if (term.factor > 0 && -limit > known.min) learn({term.atom, {-limit, unbounded}});
    if (term.factor < 0 && limit < known.max) learn({term.atom, {-unbounded, limit}});
  }
}

void Facts::assume(const Expr& condition) {
  const bool negated = condition.is(Op::Not);
  const Expr& test = negated ? condition[0] : condition;
  if (test.is(negated ? Op::Or : Op::And)) {
    for (const Expr& part : test->operands) assume(negated ? !part : part);
    return;
  }
  if (test->reads || test->operands.size() != 2 || !is_index_type(test[0]->type)) return;

  const Expr a = simplify(test[0]);
  const Expr b = simplify(test[1]);
  if (test.is(Op::Lt) || test.is(Op::Le)) {
    const int64_t gap = test.is(Op::Lt) != negated ? -1 : 0;
    assume_not_negative(negated ? difference(a, b, gap) : difference(b, a, gap));
  } else if (test.is(negated ? Op::Ne : Op::Eq)) {
    if (a.is(Op::FloorMod) && is_constant(b, 0) && as_integer(a[1]) > 0) learn({a[0], {}, known(a[1])});
    assume_not_negative(difference(a, b));
    assume_not_negative(difference(b, a));
  }
}

void Facts::pass(const Stmt& statement) {
  if (const auto* let = statement->as<Let>()) define(let->var, let->value);
  if (const auto* promise = statement->as<Assume>()) assume(promise->condition);
}

Facts Facts::inside(const Stmt& statement, const Block& block) const {
  Facts inner = *this;
  if (const auto* branch = statement->as<If>()) {
    inner.assume(&block == &branch->then_body ? branch->condition : !branch->condition);
  } else if (const auto* loop = statement->as<For>()) {
    inner.bound(loop->var, loop->begin, loop->end);
  } else if (const auto* parallel = statement->as<Parallel>()) {
    for (size_t i = 0; i < parallel->vars.size(); ++i) inner.bound(parallel->vars[i], 0, parallel->extents[i]);
  } else if (const auto* scope = statement->as<ThreadScope>(); scope && thread_.defined()) {
    inner.bound(thread_, scope->first, scope->first + scope->count);
  }
  return inner;
}

Range Facts::atom_range(const Expr& atom) const {
  const Range widest = type_range(atom->type);
  const auto from_operands = [&]() -> Range {
    if (atom->operands.empty() || atom->buffer || atom->size > 200 || atom->type == DType::UInt64) return widest;
    if (!is_integer(atom->operands.back()->type) || atom->operands.back()->type == DType::UInt64) return widest;
    const Range a = range(atom[atom.is(Op::Select) ? 1 : 0]);
    const Range b = atom->operands.size() == 1 ? a : range(atom->operands.back());
    const bool natural = a.min >= 0 && b.min >= 0;
    switch (atom->op) {
      case Op::InBounds:
      case Op::Cast: return a;
      case Op::Select: return {std::min(a.min, b.min), std::max(a.max, b.max)};
      case Op::Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
      case Op::Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
      case Op::Mul:
        // A product of run-time sizes is index arithmetic, which does not overflow.
        if (natural && is_index_type(atom->type) && b.max >= type_range(DType::Int32).max) return {0, widest.max};
        return a * b;
      case Op::TruncDiv: return a.min >= 0 ? quotient_range(a, b) : widest;
      case Op::FloorDiv: return quotient_range(a, b);
      case Op::TruncMod:
      case Op::FloorMod:
        if (b.min < 0 || (atom.is(Op::TruncMod) && a.min < 0)) return widest;
        return {0, std::min(a.min >= 0 ? a.max : unbounded, std::max<int64_t>(b.max - 1, 0))};
      case Op::Shr: return natural && b.min < 63 ? Range{0, a.max >> b.min} : widest;
      case Op::BitAnd:
        if (a.min < 0 && b.min < 0) return widest;
        return {0, std::min(a.min >= 0 ? a.max : unbounded, b.min >= 0 ? b.max : unbounded)};
      case Op::BitOr:
      case Op::BitXor: return natural ? Range{0, all_ones_up_to(std::max(a.max, b.max))} : widest;
      case Op::Popcount:
      case Op::Clz: return {0, bits(atom->type)};
      default: return widest;
    }
  };
  Range result = from_operands();
  if (result.min < widest.min || result.max > widest.max) result = widest;  // it may wrap
  for (const Fact* fact = newest_.get(); fact; fact = fact->older.get()) {
    if (same(fact->subject, atom))
      result = {std::max(result.min, fact->range.min), std::min(result.max, fact->range.max)};
  }
  return result;
}

Range Facts::range(const Linear& sum) const {
  Range total{std::max(sum.constant, -unbounded), std::max(sum.constant, -unbounded)};
  for (const Linear::Term& term : sum.terms) {
    const Range part = atom_range(term.atom) * Range{term.factor, term.factor};
    total = {plus(total.min, part.min, -unbounded), plus(total.max, part.max, unbounded)};
  }
  return total;
}

Range Facts::range(const Expr& expr) const {
  if (is_float(expr->type)) return {};
  const Range values = range(Linear::of(expr));
  const Range widest = type_range(expr->type);
  return {std::clamp(values.min, widest.min, widest.max), std::clamp(values.max, widest.min, widest.max)};
}

int64_t Facts::divisor(const Expr& expr) const {
  constexpr int64_t largest = int64_t{1} << 30;
  const auto capped = [](int64_t value) {
    return value > -largest && value < largest ? value : std::gcd(value % largest, largest);
  };
  if (const std::optional<int64_t> value = as_integer(expr)) return std::abs(capped(*value));
  if (!is_index_type(expr->type) || expr->size > 1000) return 1;

  int64_t result = 1;
  switch (expr->op) {
    case Op::Add:
    case Op::Sub:
    case Op::Min:
    case Op::Max:
    case Op::BitOr:
    case Op::BitXor:
    case Op::FloorMod:
    case Op::TruncMod:
      result = std::gcd(divisor(expr[0]), divisor(expr[1]));
      if (expr.is(Op::BitOr) || expr.is(Op::BitXor)) result &= -result;
      break;
    case Op::Select: result = std::gcd(divisor(expr[1]), divisor(expr[2])); break;
    case Op::Mul: result = capped(divisor(expr[0]) * divisor(expr[1])); break;
    case Op::Neg: result = divisor(expr[0]); break;
    case Op::Cast:
      if (is_index_type(expr[0]->type)) result = divisor(expr[0]);
      if (bits(expr[0]->type) > bits(expr->type)) result &= -result;
      break;
    case Op::FloorDiv:
      if (as_integer(expr[1]) > 0 && divides(known(expr[1]), expr[0])) result = divisor(expr[0]) / known(expr[1]);
      break;
    default: break;
  }
  for (const Fact* fact = newest_.get(); fact; fact = fact->older.get()) {
    if (fact->divisor != 1 && same(fact->subject, expr)) result = capped(std::lcm(result, fact->divisor));
  }
  return result;
}

// Where ranges do not decide, cancels a term against an inequality that holds it, and tries again.
bool Facts::proves_not_negative(const Linear& sum, int depth) const {
  const Range values = range(sum);
  if (values.min >= 0) return true;
  if (depth == 0 || values.max < 0) return false;

  for (auto term = sum.terms.rbegin(); term != sum.terms.rend(); ++term) {
    const Expr& atom = term->atom;
    const auto follows_from = [&](const Linear& inequality) {
      const int64_t factor = factor_of(inequality, atom);
      constexpr int64_t limit = int64_t{1} << 24;
      if (factor == 0 || (factor < 0) != (term->factor < 0)) return false;
      if (std::abs(factor) > limit || std::abs(term->factor) > limit) return false;
      // sum * scale > -scale is enough, as the sum is whole.
      const int64_t common = std::gcd(factor, term->factor);
      const int64_t scale = std::abs(factor) / common;
      Linear rest{.constant = scale - 1};
      rest.add(sum, scale);
      rest.add(inequality, -std::abs(term->factor) / common);
      return proves_not_negative(rest, depth - 1);
    };
    for (const Fact* fact = newest_.get(); fact; fact = fact->older.get()) {
      if (!fact->subject.defined() && follows_from(fact->sum)) return true;
    }
    if (!is_index_type(atom->type)) continue;
    if (atom.is(Op::FloorDiv) && as_integer(atom[1]) > 0 && sum.terms.size() > 1) {
      // The remainder lies in [least, most].
      const Linear dividend = Linear::of(atom[0]);
      const int64_t step = std::gcd(known(atom[1]), divisor(Linear{dividend.terms}.to_expr(atom->type)));
      const int64_t least = floor_mod(dividend.constant, step);
      const int64_t most = known(atom[1]) - step + least;
      const Expr multiple = atom * atom[1];
      if (follows_from(term->factor < 0 ? difference(atom[0], multiple, -least) : difference(multiple, atom[0], most)))
        return true;
    } else if (atom.is(Op::FloorMod) && !atom[1].is(Op::Constant) && range(atom[1]).min >= 0) {
      if (follows_from(difference(atom[1], atom, -1))) return true;
    } else if (atom.is(Op::Min) || atom.is(Op::Max)) {
      // The atom equals one operand, and lies to one side of both.
      const auto holds_for = [&](const Expr& operand) {
        return follows_from(term->factor < 0 ? difference(operand, atom) : difference(atom, operand));
      };
      const bool either = atom.is(Op::Min) == (term->factor < 0);
      if (either ? holds_for(atom[0]) || holds_for(atom[1]) : holds_for(atom[0]) && holds_for(atom[1])) return true;
    }
  }
  return false;
}

bool Facts::proves(const Expr& condition) const { return is_constant(simplify(condition), 1); }

}  // namespace tilewright::analysis
