#include "language/crossed_iterations.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/effects.h"
#include "ir/traverse.h"
#include "language/builder.h"

namespace tilewright::language {
namespace {

using ir::Op;

constexpr int64_t most_steps = 1 << 16;  // parts of expressions, over all iterations

// The buffers that the loop stores to at one index and loads from at another.
std::set<ir::Buffer> crossed_buffers(const ir::Block& body) {
  std::map<ir::Buffer, ir::Exprs> first_use;
  std::set<ir::Buffer> stored;
  std::set<ir::Buffer> crossed;
  ir::walk(body, [&](const ir::Stmt& statement) {
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      const auto& [buffer, indices] = access.element;
      if (access.writes() && buffer->memory() != ir::Memory::Local) stored.insert(buffer);
      if (!same(first_use.emplace(buffer, indices).first->second, indices)) crossed.insert(buffer);
    });
  });
  std::erase_if(crossed, [&](const ir::Buffer& buffer) { return !stored.contains(buffer); });
  return crossed;
}

class Trace {
 public:
  explicit Trace(std::set<ir::Buffer> watched) : watched_(std::move(watched)) {}

  void run(const ir::Parallel& loop, int64_t iteration) {
    values_.clear();
    iteration_ = iteration;
    for (size_t axis = loop.vars.size(); axis-- > 0; iteration /= known(loop.extents[axis])) {
      values_[loop.vars[axis]] = {DType::Int32, iteration % known(loop.extents[axis])};
    }
    run(loop.body);
  }

  void warn() const {
    for (const auto& [place, reader] : reads_) {
      const auto writers = writers_.find(place);
      // Iterations that each update the element may well agree.
      if (writers == writers_.end() || writers->second.contains(reader.iteration)) continue;
      builder().warnings.push_back(
          {reader.where, concat("one iteration of this parallel loop reads ", place.first->name, '[',
                                join(place.second), "] and another writes it, in no fixed order\n",
                                "help: write to a second buffer, or read in one loop and write in the next")});
      return;
    }
  }

 private:
  using Place = std::pair<ir::Buffer, std::vector<int64_t>>;
  struct Reader {
    int64_t iteration;
    Location where;
  };

  std::optional<Place> place_of(const ir::Element& element) const {
    if (!watched_.contains(element.buffer)) return std::nullopt;
    Place place{element.buffer, {}};
    for (const ir::Expr& index : element.indices) {
      const std::optional<ir::Scalar> value = evaluate(index, values_);
      if (!value) return std::nullopt;
      place.second.push_back(value->integer);
    }
    return place;
  }

  void read(const ir::Expr& expr, const Location& where) {
    if (!expr->reads || expr->size > most_steps) return;
    if (expr.is(Op::Select) || expr.is(Op::And) || expr.is(Op::Or)) {
      read(expr[0], where);
      const std::optional<ir::Scalar> condition = evaluate(expr[0], values_);
      if (condition && (condition->integer != 0) != expr.is(Op::Or)) read(expr[1], where);
      if (condition && condition->integer == 0 && expr.is(Op::Select)) read(expr[2], where);
      return;
    }
    for (const ir::Expr& operand : expr->operands) read(operand, where);
    if (!expr.is(Op::Load)) return;
    if (const auto place = place_of(expr->element())) reads_.emplace_back(*place, Reader{iteration_, where});
  }

  bool may_be_old(const ir::Expr& value, const Place& place) const {
    if (!value.is(Op::Select)) return value.is(Op::Load) && place_of(value->element()) == place;
    if (const auto holds = evaluate(value[0], values_)) return may_be_old(value[holds->integer != 0 ? 1 : 2], place);
    return may_be_old(value[1], place) || may_be_old(value[2], place);
  }

  void run(const ir::Block& block) {
    for (const ir::Stmt& statement : block) {
      ir::for_each_expr(statement, [&](const ir::Expr& expr) { read(expr, statement->where); });
      if (const auto* let = statement->as<ir::Let>()) {
        if (const auto value = evaluate(let->value, values_)) values_[let->var] = *value;
      } else if (const auto* branch = statement->as<ir::If>()) {
        if (const auto holds = evaluate(branch->condition, values_))
          run(holds->integer != 0 ? branch->then_body : branch->else_body);
      } else if (const auto* store = statement->as<ir::Store>()) {
        const std::optional<Place> place = place_of(store->target);
        if (place && !may_be_old(store->value, *place)) writers_[*place].insert(iteration_);
      }
    }
  }

  std::set<ir::Buffer> watched_;
  int64_t iteration_ = 0;
  ir::ExprMap<ir::Scalar> values_;
  std::vector<std::pair<Place, Reader>> reads_;
  std::map<Place, std::set<int64_t>> writers_;
};

}  // namespace

void warn_of_crossed_iterations(const ir::Parallel& loop) {
  std::set<ir::Buffer> watched = crossed_buffers(loop.body);
  const std::optional<int64_t> iterations = as_integer(product(loop.extents));
  if (watched.empty() || !iterations || analysis::jumps_out(loop.body)) return;
  int64_t steps = 0;
  ir::walk_exprs(loop.body, [&](const ir::Expr&) { ++steps; });
  Trace trace(std::move(watched));
  for (int64_t iteration = 0; iteration < std::min(*iterations, 2 + most_steps / steps); ++iteration) {
    trace.run(loop, iteration);
  }
  trace.warn();
}

}  // namespace tilewright::language
