#include "analysis/simplify.h"

#include <algorithm>
#include <utility>

#include "analysis/effects.h"
#include "analysis/restore_names.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

// Larger values keep their names: a chain of them could otherwise double in size at each link.
constexpr int64_t largest_inlined = 48;

// Variables that the shape of a view refers to must stay declared.
ExprSet variables_in_shapes(const Block& block) {
  ExprSet vars;
  const auto note = [&](const Buffer& buffer) {
    if (!buffer || buffer->memory() != Memory::Global) return;
    for (const Exprs* exprs : {&buffer->shape, &buffer->strides}) {
      for (const Expr& expr : *exprs) add_variables(expr, vars);
    }
  };
  walk_exprs(block, [&](const Expr& expr) { note(expr->buffer); });
  walk(block, [&](const Stmt& statement) {
    if (const auto* allocation = statement->as<Allocate>()) note(allocation->buffer);
    for_each_element(statement, [&](const Element& element) { note(element.buffer); });
  });
  return vars;
}

class BlockSimplifier {
 public:
  explicit BlockSimplifier(const Block& whole) : pinned_(variables_in_shapes(whole)) {}

  Block run(const Block& block, Facts facts) {
    Block result;
    for (const Stmt& original : block) {
      const Stmt statement =
          map_exprs(original, [&](const Expr& expr) { return facts.simplify(substitute(expr, inlined_)); });
      if (const auto* let = statement->as<Let>()) {
        inlined_.erase(let->var);
        if (is_inlined(let->value)) {
          inlined_[let->var] = let->value;
          if (!pinned_.contains(let->var) && (in_lanes_ || !is_worth_a_name(let->value))) continue;
        }
      }
      append(result, nested(statement, facts));
      facts.pass(statement);
    }
    return result;
  }

 private:
  static bool is_inlined(const Expr& value) {
    if (value->operands.empty()) return !value->reads && !value.is(Op::Foreign);
    return !value->reads && value->size <= largest_inlined &&
           (is_index_type(value->type) || value->type == DType::Bool);
  }

  Block nested(const Stmt& statement, const Facts& facts) {
    if (const auto* branch = statement->as<If>(); branch && branch->condition.is(Op::Constant)) {
      return run(is_constant(branch->condition, 1) ? branch->then_body : branch->else_body, facts);
    }
    if (const auto* loop = statement->as<For>()) {
      if (facts.proves(loop->end <= loop->begin)) return {};
      if (facts.proves(eq(loop->end, loop->begin + 1)) && !jumps_out(loop->body)) {
        Block once = {stmt(Let{loop->var, loop->begin}, statement->where)};
        append(once, loop->body);
        return run(once, facts);
      }
      inlined_.erase(loop->var);
    }
    if (const auto* parallel = statement->as<Parallel>()) {
      for (const Var& var : parallel->vars) inlined_.erase(var);
    }
    bool has_blocks = false;
    bool empty = true;
    const bool has_lanes =
        statement->is<Parallel>() || (statement->is<For>() && statement->as<For>()->kind == LoopKind::Vectorized);
    const bool was_in_lanes = std::exchange(in_lanes_, in_lanes_ || has_lanes);
    const Stmt result = map_blocks(statement, [&](const Block& block) {
      Block inner = block.empty() ? block : run(block, facts.inside(statement, block));
      has_blocks = true;
      empty &= inner.empty();
      return inner;
    });
    in_lanes_ = was_in_lanes;
    return has_blocks && empty ? Block{} : Block{result};
  }

  ExprSet pinned_;
  ExprMap<Expr> inlined_;
  bool in_lanes_ = false;  // of a parallel or vectorized loop, which is recognised by the shape of its body
};

// Works backwards, so that `used` holds the variables of all that follows.
Block keep_live(const Block& block, ExprSet& used) {
  Block result;
  for (auto next = block.rbegin(); next != block.rend(); ++next) {
    const auto* let = (*next)->as<Let>();
    if ((*next)->is<Assume>() || (let && !used.contains(let->var))) continue;
    result.push_back(map_blocks(*next, [&](const Block& inner) { return keep_live(inner, used); }));
    for_each_expr(*next, [&](const Expr& expr) { add_variables(expr, used); });
  }
  std::reverse(result.begin(), result.end());
  return result;
}

}  // namespace

void walk_with_facts(const Block& block, Facts facts, FunctionRef<void(const Stmt&, const Facts&)> visit) {
  for (const Stmt& statement : block) {
    visit(statement, facts);
    for_each_block(statement, [&](const Block& inner) {
      if (!inner.empty()) walk_with_facts(inner, facts.inside(statement, inner), visit);
    });
    facts.pass(statement);
  }
}

Block rewrite_with_facts(const Block& block, Facts facts, FunctionRef<Block(const Stmt&, const Facts&)> change) {
  Block result;
  for (const Stmt& statement : block) {
    const Stmt inner_done = map_blocks(statement, [&](const Block& inner) {
      return inner.empty() ? inner : rewrite_with_facts(inner, facts.inside(statement, inner), change);
    });
    append(result, change(inner_done, facts));
    facts.pass(statement);
  }
  return result;
}

Block simplify(const Block& block, const Facts& facts) { return BlockSimplifier(block).run(block, facts); }

Block remove_dead_code(const Block& block) {
  ExprSet used = variables_in_shapes(block);
  return keep_live(block, used);
}

}  // namespace tilewright::analysis
