#include "language/parallel.h"

#include <algorithm>
#include <limits>

#include "analysis/effects.h"
#include "ir/traverse.h"
#include "language/crossed_iterations.h"
#include "support/text.h"

namespace tilewright::language {
namespace {

// The loop that is all of `outer`'s body, but for Lets that may as well be computed inside it.
const ir::Parallel* directly_nested(const ir::Parallel& outer) {
  const auto* inner = outer.body.empty() ? nullptr : outer.body.back()->as<ir::Parallel>();
  if (!inner || inner->placement) return nullptr;
  const ir::Block before(outer.body.begin(), outer.body.end() - 1);
  std::vector<ir::Var> varying = outer.vars;
  for (const ir::Stmt& statement : before) {
    if (!statement->is<ir::Let>()) return nullptr;
    varying.push_back(ir::result_of(statement));
  }
  for (const ir::Expr& extent : inner->extents) {
    if (std::any_of(varying.begin(), varying.end(), [&](const ir::Var& var) { return ir::uses(extent, var); }))
      return nullptr;
  }
  return analysis::effects_of(before).conflicts_with(analysis::effects_of(inner->body)) ? nullptr : inner;
}

// Merges a directly nested loop into this one. One thread runs all the iterations of any other.
ir::Parallel flatten(ir::Parallel loop) {
  while (const ir::Parallel* nested = directly_nested(loop)) {
    const ir::Parallel inner = *nested;
    loop.vars.insert(loop.vars.end(), inner.vars.begin(), inner.vars.end());
    loop.extents.insert(loop.extents.end(), inner.extents.begin(), inner.extents.end());
    loop.body.pop_back();
    ir::append(loop.body, inner.body);
  }
  loop.body = ir::rewrite(loop.body, [](const ir::Stmt& statement) {
    const auto* inner = statement->as<ir::Parallel>();
    if (!inner) return ir::Block{statement};
    ir::Block nest = inner->body;
    for (size_t axis = inner->vars.size(); axis-- > 0;) {
      nest = {ir::stmt(ir::For{inner->vars[axis], 0, inner->extents[axis], nest}, statement->where)};
    }
    return nest;
  });
  return loop;
}

bool stops_block(const ir::Stmt& statement) {
  const auto* barrier = statement->as<ir::Barrier>();
  return barrier && barrier->kind != ir::Barrier::Kind::Warp;
}

// The parts of a loop after a barrier compute its pure Lets again. What else it declared is lost there.
class Cutter {
 public:
  Cutter(const ir::Parallel& loop, const Location& where) : part_(loop), where_(where) {
    part_.body.clear();
    for (const ir::Stmt& statement : loop.body) stops_block(statement) ? cut(statement) : add(statement);
    result.push_back(ir::stmt(part_, where_));
  }

  ir::Block result;

 private:
  void add(const ir::Stmt& statement) {
    ir::walk({statement}, [&](const ir::Stmt& inner) {
      if (stops_block(inner)) {
        fail(inner->where,
             "a barrier in T.Parallel cannot be under a branch or another loop\n"
             "help: end the T.Parallel loop before it, and start another after it");
      }
      ir::for_each_element(inner, [&](const ir::Element& element) { check_kept(element.storage(), inner); });
      ir::for_each_expr(inner, [&](const ir::Expr& expr) {
        ir::walk(expr, [&](const ir::Expr& part) {
          if (part->buffer) check_kept(part->buffer->storage, inner);
          if (part.is(ir::Op::Variable) && lost_values_.contains(part)) refuse_lost(part->name, inner);
        });
      });
    });
    part_.body.push_back(statement);
  }

  void cut(const ir::Stmt& barrier) {
    result.push_back(ir::stmt(part_, where_));
    result.push_back(barrier);
    std::erase_if(part_.body, [&](const ir::Stmt& statement) {
      const auto* let = statement->as<ir::Let>();
      const auto is_lost = [&](const ir::Expr& part) { return lost_values_.contains(part); };
      if (let && !let->value->reads && !ir::contains(let->value, is_lost)) return false;
      if (const auto* allocation = statement->as<ir::Allocate>()) lost_storages_.insert(allocation->buffer->storage);
      if (const ir::Var var = ir::result_of(statement); var.defined()) lost_values_.insert(var);
      return true;
    });
  }

  void check_kept(const ir::Storage& storage, const ir::Stmt& user) const {
    if (lost_storages_.contains(storage)) refuse_lost(storage->name, user);
  }

  [[noreturn]] static void refuse_lost(std::string_view name, const ir::Stmt& user) {
    fail(user->where, concat(name, " cannot be kept across a barrier in T.Parallel\nhelp: keep it in a fragment"));
  }

  ir::Parallel part_;
  Location where_;
  ir::ExprSet lost_values_;
  analysis::StorageSet lost_storages_;
};

}  // namespace

ir::Block once(ir::Block body, const Location& where) {
  if (!analysis::jumps_out(body)) return body;
  return {ir::stmt(ir::For{ir::variable("once"), 0, 1, std::move(body)}, where)};
}

ir::Block normalize(ir::Parallel loop, const Location& where) {
  loop = flatten(std::move(loop));
  double iterations = 1;
  for (const ir::Expr& extent : loop.extents) iterations *= static_cast<double>(ir::as_integer(extent).value_or(1));
  if (iterations > std::numeric_limits<int32_t>::max()) {
    fail(where, "a parallel loop must have fewer than 2^31 iterations\nhelp: spread the work over more blocks");
  }
  if (loop.placement && loop.placement->indices.size() != loop.vars.size()) {
    fail(where, concat("the loop has ", loop.vars.size(), " variables, but its layout has ",
                       loop.placement->indices.size(), " axes"));
  }
  const bool is_cut = ir::contains(loop.body, stops_block);
  ir::Block parts = is_cut ? Cutter(loop, where).result : ir::Block{ir::stmt(std::move(loop), where)};
  for (const ir::Stmt& part : parts) {
    if (part->is<ir::Parallel>()) warn_of_crossed_iterations(*part->as<ir::Parallel>());
  }
  return parts;
}

}  // namespace tilewright::language
