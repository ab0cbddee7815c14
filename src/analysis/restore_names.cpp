#include "analysis/restore_names.h"

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

bool is_costly(const Expr& part) {
  constexpr int64_t largest_cheap_choice = 10;
  return is_index_type(part->type) &&
         (may_divide_by_zero(part) || (part.is(Op::Select) && part->size > largest_cheap_choice));
}

// Sums dissolve into the indices that use them, so what gets a name is each costly term that the Let always computes.
void name_terms(const Expr& part, const Stmt& let, ExprMap<Expr>& names, Block& out) {
  if (names.contains(part)) return;
  const bool is_lazy = part.is(Op::Select) || part.is(Op::And) || part.is(Op::Or);
  for (size_t i = 0; i < (is_lazy ? 1 : part->operands.size()); ++i) name_terms(part[i], let, names, out);
  if (!is_costly(part)) return;
  const Var name = variable(let->as<Let>()->var->name, part->type);
  out.push_back(stmt(Let{name, substitute(part, names)}, let->where));
  names[part] = name;
}

Block restore(const Block& block, ExprMap<Expr> names) {
  Block result;
  for (const Stmt& statement : block) {
    if (const auto* let = statement->as<Let>(); let && is_worth_a_name(let->value))
      name_terms(let->value, statement, names, result);
    const Stmt named = map_exprs(statement, [&](const Expr& expr) { return substitute(expr, names); });
    result.push_back(map_blocks(named, [&](const Block& inner) { return restore(inner, names); }));
  }
  return result;
}

}  // namespace

bool is_worth_a_name(const Expr& value) {
  constexpr int64_t largest = 256;
  const auto is_foreign = [](const Expr& part) { return part.is(Op::Foreign); };
  return is_index_type(value->type) && !value->reads && value->size <= largest && contains(value, is_costly) &&
         !contains(value, is_foreign);
}

Block restore_names(const Block& block) { return restore(block, {}); }

}  // namespace tilewright::analysis
