#include "analysis/thread_values.h"

#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

std::optional<bool> outcome_in(const Expr& condition, const Var& thread, int index) {
  if (condition.is(Op::And)) {
    const std::optional<bool> first = outcome_in(condition[0], thread, index);
    if (first == false) return false;
    const std::optional<bool> second = outcome_in(condition[1], thread, index);
    return second == true ? first : second;
  }
  const std::optional<Scalar> value = evaluate(condition, {{thread, {DType::Int32, index}}});
  return value ? std::optional(value->integer != 0) : std::nullopt;
}

void ThreadValues::pass(const Stmt& statement) {
  // A chain of names can double in size at each link.
  constexpr int64_t largest = 1000;
  Expr value;
  if (const auto* let = statement->as<Let>(); let && uniformity_.varies(let->value)) value = written_out(let->value);
  if (const auto* shuffle = statement->as<WarpOp>()) value = broadcast_by(*shuffle);
  if (value.defined() && value->size < largest) definitions_[result_of(statement)] = value;
}

Expr ThreadValues::written_out(const Expr& expr) const { return substitute(expr, definitions_); }

// Programs find their warp's number as `shuffle(tx / 32, 0)`. Absent for a shuffle of any other sort.
Expr ThreadValues::broadcast_by(const WarpOp& shuffle) const {
  if (shuffle.kind != WarpOp::Kind::Shuffle || shuffle.mask.defined() || !as_integer(shuffle.lane)) return {};
  const Expr source = thread_ / shuffle.width * shuffle.width + shuffle.lane % shuffle.width;
  const Expr value = substitute(written_out(shuffle.value), {{thread_, source}});
  return !value->reads && evaluate(value, {{thread_, {DType::Int32, 0}}}) ? value : Expr();
}

}  // namespace tilewright::analysis
