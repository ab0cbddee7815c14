#include "analysis/wrap_values.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

enum class Purpose : uint8_t { Index, Value };

bool is_sum_or_product(const Expr& expr) {
  return expr.is(Op::Add) || expr.is(Op::Sub) || expr.is(Op::Neg) || expr.is(Op::Mul);
}

// A hash's multiplier is odd, so that it loses no bits. A stride that large seldom is.
bool scrambles(const Expr& expr) {
  return expr.is(Op::Mul) && std::any_of(expr->operands.begin(), expr->operands.end(), [](const Expr& factor) {
           const int64_t number = as_integer(factor).value_or(0);
           return number % 2 != 0 && (number > 1024 || number < -1024);
         });
}

bool may_overflow(const Expr& expr, const Facts& facts) {
  const int64_t limit = expr->type == DType::Int32 ? std::numeric_limits<int32_t>::max() : Range::unbounded;
  const Range values = facts.range(expr);
  return values.min <= -limit || values.max >= limit;
}

Expr wrapping(const Expr& expr) {
  const DType type = expr->type == DType::Int32 ? DType::UInt32 : DType::UInt64;
  Exprs operands;
  for (const Expr& operand : expr->operands) {
    operands.push_back(operand.is(Op::Cast) && operand[0]->type == type ? operand[0] : cast(operand, type));
  }
  return cast(make(expr->op, operands), expr->type);
}

// Maps the expressions of any statement but a Let. Its indices come first.
Stmt map_with_purposes(const Stmt& statement, FunctionRef<Expr(const Expr&, Purpose)> change) {
  int64_t indices = 0;
  for_each_element(statement, [&](const Element& element) { indices += std::ssize(element.indices); });
  const bool has_values = statement->is<Store, Atomic, Accumulate, WarpOp, Print, Call>();
  return map_exprs(statement, [&](const Expr& expr) {
    return change(expr, has_values && --indices < 0 ? Purpose::Value : Purpose::Index);
  });
}

// The variables on which some index or loop's bound depends.
ExprSet indexing_names(const Block& body) {
  ExprSet names;
  const auto note = [&](const Expr& expr) { add_variables(expr, names); };
  walk_exprs(body, [&](const Expr& expr) {
    if (expr->buffer) note(expr);
  });
  std::vector<const Let*> lets;
  walk(body, [&](const Stmt& statement) {
    for_each_element(statement, [&](const Element& element) {
      std::for_each(element.indices.begin(), element.indices.end(), note);
    });
    if (statement->is<For, Parallel>()) for_each_expr(statement, note);
    if (const auto* let = statement->as<Let>()) lets.push_back(let);
  });
  for (auto let = lets.rbegin(); let != lets.rend(); ++let) {
    if (names.contains((*let)->var)) note((*let)->value);
  }
  return names;
}

class Wrapper {
 public:
  explicit Wrapper(const Block& body) {
    const ExprSet indexing = indexing_names(body);
    walk(body, [&](const Stmt& statement) {
      const auto* let = statement->as<Let>();
      if (let && is_scrambled(let->value)) scrambled_.insert(let->var);
      if (let && is_loaded(let->value)) loaded_.insert(let->var);
      if (let && is_data(let->value) && !indexing.contains(let->var)) data_.insert(let->var);
    });
    note_uses(body);
  }

  Block run(const Block& block, Facts facts) {
    Block result;
    for (const Stmt& original : block) {
      const Block statements = original->is<Let>() ? define(original, facts) : Block{rewritten(original, facts)};
      for (const Stmt& statement : statements) facts.pass(statement);
      append(result, statements);
    }
    return result;
  }

 private:
  bool is_scrambled(const Expr& expr) const { return contains(expr, scrambles) || uses_any(expr, scrambled_); }
  bool is_loaded(const Expr& expr) const { return expr->reads || uses_any(expr, loaded_); }

  // Made of loads and constants, and of no position or size.
  bool is_data(const Expr& expr) const {
    if (expr.is(Op::Variable)) return data_.contains(expr);
    const Exprs& parts = expr->operands;
    return expr->buffer || std::all_of(parts.begin(), parts.end(), [&](const Expr& part) { return is_data(part); });
  }

  Purpose purpose_in(const Expr& whole, const Expr& operand, Purpose purpose) const {
    if (whole->buffer) return Purpose::Index;
    if (whole.is(Op::Select)) return &operand == &whole[0] ? Purpose::Index : purpose;
    if (purpose == Purpose::Value || (whole->type == DType::Bool && is_data(whole))) return Purpose::Value;
    if (is_sum_or_product(whole) || whole.is(Op::Cast) || !is_index_type(operand->type)) return Purpose::Index;
    const bool is_remainder = whole.is(Op::FloorMod) || whole.is(Op::TruncMod);
    const bool picks_bucket = is_remainder && !is_power_of_two(as_integer(whole[1]).value_or(0)) && is_loaded(operand);
    return picks_bucket || is_scrambled(operand) ? Purpose::Value : Purpose::Index;
  }

  // Backwards, since a name's uses decide the purposes of its definition.
  void note_uses(const Block& block) {
    for (auto statement = block.rbegin(); statement != block.rend(); ++statement) {
      for_each_block(*statement, [&](const Block& inner) { note_uses(inner); });
      const auto* let = (*statement)->as<Let>();
      if (!let) map_with_purposes(*statement, [&](const Expr& expr, Purpose use) { return note_uses(expr, use); });
      if (let && indices_.contains(let->var)) note_uses(let->value, Purpose::Index);
      if (let && values_.contains(let->var)) note_uses(let->value, Purpose::Value);
    }
  }

  Expr note_uses(const Expr& expr, Purpose purpose) {
    if (expr.is(Op::Variable)) (purpose == Purpose::Index ? indices_ : values_).insert(expr);
    for (const Expr& operand : expr->operands) note_uses(operand, purpose_in(expr, operand, purpose));
    return expr;
  }

  // A name with both purposes gets a twin that wraps.
  Block define(const Stmt& statement, const Facts& facts) {
    const Let& let = *statement->as<Let>();
    const auto named = [&](const Var& var, const Expr& value) { return stmt(Let{var, value}, statement->where); };
    const Expr index = run(let.value, Purpose::Index, facts);
    const Expr value = values_.contains(let.var) ? run(let.value, Purpose::Value, facts) : index;
    twins_.erase(let.var);
    if (!indices_.contains(let.var) || same(index, value)) return {named(let.var, value)};
    return {named(let.var, index), named(twins_[let.var] = variable(let.var->name, let.var->type), value)};
  }

  Stmt rewritten(const Stmt& original, const Facts& facts) {
    const Stmt statement =
        map_with_purposes(original, [&](const Expr& expr, Purpose purpose) { return run(expr, purpose, facts); });
    return map_blocks(statement, [&](const Block& inner) {
      return inner.empty() ? inner : run(inner, facts.inside(statement, inner));
    });
  }

  Expr run(const Expr& expr, Purpose purpose, const Facts& facts) const {
    if (expr.is(Op::Variable)) return purpose == Purpose::Value && twins_.contains(expr) ? twins_.at(expr) : expr;
    const Expr result = map_operands(
        expr, [&](const Expr& operand) { return run(operand, purpose_in(expr, operand, purpose), facts); });
    const bool wraps = purpose == Purpose::Value && is_sum_or_product(result) && is_index_type(result->type);
    return wraps && may_overflow(result, facts) ? wrapping(result) : result;
  }

  // Names, by what they hold and then by how they are used.
  ExprSet scrambled_;
  ExprSet loaded_;
  ExprSet data_;
  ExprSet indices_;
  ExprSet values_;
  ExprMap<Var> twins_;
};

}  // namespace

Block wrap_values(const Block& body, const Facts& facts) { return Wrapper(body).run(body, facts); }

}  // namespace tilewright::analysis
