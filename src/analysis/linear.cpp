#include <algorithm>

#include "analysis/facts.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

int64_t multiply_add(int64_t a, int64_t b, int64_t c) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b + c); }

// A factor this large is more likely a hash's, which wraps on purpose, than a stride.
bool is_modest(const Expr& factor) {
  const int64_t limit = int64_t{1} << (factor->type == DType::Int32 ? 24 : 40);
  return factor.is(Op::Constant) && known(factor) > -limit && known(factor) < limit;
}

void add_term(Linear& sum, const Expr& atom, int64_t factor) {
  auto& terms = sum.terms;
  const auto found = std::find_if(terms.begin(), terms.end(), [&](const auto& term) { return same(term.atom, atom); });
  if (found != terms.end()) {
    found->factor = multiply_add(factor, 1, found->factor);
    if (found->factor == 0) terms.erase(found);
  } else if (factor != 0) {
    const auto later = [&](const auto& term) { return compare(atom, term.atom) < 0; };
    terms.insert(std::find_if(terms.begin(), terms.end(), later), {atom, factor});
  }
}

void gather(Linear& sum, const Expr& expr, int64_t factor) {
  if (expr.is(Op::Constant) && (expr->type != DType::UInt64 || expr->value.integer >= 0)) {
    sum.constant = multiply_add(expr->value.integer, factor, sum.constant);
  } else if (!is_index_type(expr->type)) {
    add_term(sum, expr, factor);
  } else if (expr.is(Op::Add) || expr.is(Op::Sub)) {
    gather(sum, expr[0], factor);
    gather(sum, expr[1], multiply_add(factor, expr.is(Op::Add) ? 1 : -1, 0));
  } else if (expr.is(Op::Neg)) {
    gather(sum, expr[0], multiply_add(factor, -1, 0));
  } else if (expr.is(Op::Mul) && (is_modest(expr[0]) || is_modest(expr[1]))) {
    const int scale = is_modest(expr[1]) ? 1 : 0;
    gather(sum, expr[1 - scale], multiply_add(factor, known(expr[scale]), 0));
  } else if (expr.is(Op::Cast) && expr[0]->type == DType::Int32) {
    gather(sum, expr[0], factor);
  } else {
    add_term(sum, expr, factor);
  }
}

}  // namespace

Linear Linear::of(const Expr& expr) {
  Linear sum;
  gather(sum, expr, 1);
  return sum;
}

void Linear::add(const Linear& other, int64_t factor) {
  for (const Term& term : other.terms) add_term(*this, term.atom, multiply_add(term.factor, factor, 0));
  constant = multiply_add(other.constant, factor, constant);
}

Expr Linear::to_expr(DType type) const {
  Expr added = integer(0, type);
  for (const Term& term : terms) {
    if (term.factor > 0) added = added + cast(term.atom, type) * integer(term.factor, type);
  }
  const bool constant_leads = is_constant(added, 0);
  if (constant_leads) added = integer(constant, type);
  for (const Term& term : terms) {
    if (term.factor < 0) added = added - cast(term.atom, type) * integer(multiply_add(term.factor, -1, 0), type);
  }
  if (constant_leads) return added;
  return constant < 0 ? added - integer(multiply_add(constant, -1, 0), type) : added + integer(constant, type);
}

std::optional<Affine> affine_in(const Expr& expr, const Var& var) {
  if (!uses(expr, var)) return Affine{expr, 0};
  Linear rest = Linear::of(expr);
  int64_t stride = 0;
  for (const Linear::Term& term : rest.terms) {
    if (same(term.atom, var)) {
      stride = term.factor;
    } else if (uses(term.atom, var)) {
      return std::nullopt;
    }
  }
  add_term(rest, var, -stride);
  return Affine{rest.to_expr(expr->type), stride};
}

}  // namespace tilewright::analysis
