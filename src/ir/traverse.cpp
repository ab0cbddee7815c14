#include "ir/traverse.h"

#include <algorithm>

namespace tilewright::ir {
namespace {

// Offers each operand of a statement to whichever of the callbacks is set.
struct Operands {
  const FunctionRef<void(Expr&)>* on_expr = nullptr;
  const FunctionRef<void(Element&)>* on_element = nullptr;
  const FunctionRef<void(Block&)>* on_block = nullptr;

  void operator()(Expr& expr) const {
    if (on_expr && expr.defined()) (*on_expr)(expr);
  }
  void operator()(Exprs& exprs) const {
    for (Expr& expr : exprs) (*this)(expr);
  }
  void operator()(Element& element) const {
    (*this)(element.indices);
    if (on_element) (*on_element)(element);
  }
  void operator()(std::optional<Element>& element) const {
    if (element) (*this)(*element);
  }
  void operator()(Region& region) const {
    (*this)(region.corner);
    if (const size_t rank = region.corner.indices.size(); rank > region.extents.size()) {
      region.extents.insert(region.extents.begin(), rank - region.extents.size(), 1);
    }
  }
  void operator()(Block& block) const {
    if (on_block) (*on_block)(block);
  }
  void operator()(std::vector<Buffer>&) const {}

  void of(Statement& statement) const {
    std::visit([&](auto& what) { std::apply([&](auto&... operand) { ((*this)(operand), ...); }, what.operands()); },
               statement);
  }
  // For callbacks that change nothing.
  void of(const Stmt& statement) const { of(const_cast<Statement&>(statement->what)); }
};

bool identical(const Expr& a, const Expr& b) { return a.get() == b.get(); }
bool identical(const Block& a, const Block& b) { return a == b; }
bool identical(const Element& a, const Element& b) { return a.buffer == b.buffer && same(a.indices, b.indices); }

// Copies the statement only if one of its parts changes.
template <class Part>
Stmt map_parts(const Stmt& statement, const FunctionRef<void(Part&)>* Operands::* callback,
               FunctionRef<Part(const Part&)> change) {
  const auto for_each = [&](auto& target, FunctionRef<void(Part&)> visit) {
    Operands operands;
    operands.*callback = &visit;
    operands.of(target);
  };
  std::vector<Part> parts;
  bool changed = false;
  for_each(statement, [&](const Part& part) {
    parts.push_back(change(part));
    changed |= !identical(parts.back(), part);
  });
  if (!changed) return statement;

  auto copy = std::make_shared<StmtNode>(*statement);
  auto next = parts.begin();
  for_each(copy->what, [&](Part& part) { part = std::move(*next++); });
  return copy;
}

// Expressions are graphs, and a large one is likely to reach a node by many paths.
constexpr int64_t large_expr = 256;

bool contains(const Expr& expr, FunctionRef<bool(const Expr&)> test, std::unordered_set<const ExprNode*>& seen) {
  if (expr->size > large_expr && !seen.insert(expr.get()).second) return false;
  if (test(expr)) return true;
  for (const Expr& operand : expr->operands) {
    if (contains(operand, test, seen)) return true;
  }
  return false;
}

Expr rewrite(const Expr& expr, FunctionRef<Expr(const Expr&)> change, std::unordered_map<const ExprNode*, Expr>& done) {
  const bool remember = expr->size > large_expr;
  if (remember && done.contains(expr.get())) return done[expr.get()];
  Expr result = change(map_operands(expr, [&](const Expr& operand) { return rewrite(operand, change, done); }));
  if (remember) done[expr.get()] = result;
  return result;
}

}  // namespace

void for_each_expr(const Stmt& statement, FunctionRef<void(const Expr&)> visit) {
  const FunctionRef<void(Expr&)> callback = visit;
  Operands{.on_expr = &callback}.of(statement);
}

void for_each_element(const Stmt& statement, FunctionRef<void(const Element&)> visit) {
  const FunctionRef<void(Element&)> callback = visit;
  Operands{.on_element = &callback}.of(statement);
}

void for_each_block(const Stmt& statement, FunctionRef<void(const Block&)> visit) {
  const FunctionRef<void(Block&)> callback = visit;
  Operands{.on_block = &callback}.of(statement);
}

Stmt map_exprs(const Stmt& statement, FunctionRef<Expr(const Expr&)> change) {
  return map_parts(statement, &Operands::on_expr, change);
}

Stmt map_elements(const Stmt& statement, FunctionRef<Element(const Element&)> change) {
  return map_parts(statement, &Operands::on_element, change);
}

Stmt map_blocks(const Stmt& statement, FunctionRef<Block(const Block&)> change) {
  return map_parts(statement, &Operands::on_block, change);
}

Expr map_operands(const Expr& expr, FunctionRef<Expr(const Expr&)> change) {
  Exprs operands;
  for (size_t i = 0; i < expr->operands.size(); ++i) {
    Expr operand = change(expr[i]);
    if (identical(operand, expr[i])) continue;
    if (operands.empty()) operands = expr->operands;
    operands[i] = std::move(operand);
  }
  return operands.empty() ? expr : with_operands(expr, std::move(operands));
}

bool contains(const Expr& expr, FunctionRef<bool(const Expr&)> test) {
  std::unordered_set<const ExprNode*> seen;
  return contains(expr, test, seen);
}

bool contains(const Block& block, FunctionRef<bool(const Stmt&)> test) {
  return std::any_of(block.begin(), block.end(), [&](const Stmt& statement) {
    bool found = test(statement);
    for_each_block(statement, [&](const Block& inner) { found = found || contains(inner, test); });
    return found;
  });
}

bool uses(const Expr& expr, const Var& var) {
  return expr->newest >= var->newest && contains(expr, [&](const Expr& part) { return identical(part, var); });
}

void walk(const Expr& expr, FunctionRef<void(const Expr&)> visit) {
  contains(expr, [&](const Expr& part) { return visit(part), false; });
}

void walk(const Block& block, FunctionRef<void(const Stmt&)> visit) {
  contains(block, [&](const Stmt& statement) { return visit(statement), false; });
}

void walk_exprs(const Block& block, FunctionRef<void(const Expr&)> visit) {
  walk(block, [&](const Stmt& statement) { for_each_expr(statement, [&](const Expr& expr) { walk(expr, visit); }); });
}

void add_variables(const Expr& expr, ExprSet& vars) {
  walk(expr, [&](const Expr& part) {
    if (part.is(Op::Variable)) vars.insert(part);
  });
}

ExprSet declared_in(const Block& block) {
  ExprSet vars;
  walk(block, [&](const Stmt& statement) {
    if (const Var var = variable_of(statement); var.defined()) vars.insert(var);
    if (const auto* loop = statement->as<Parallel>()) vars.insert(loop->vars.begin(), loop->vars.end());
  });
  return vars;
}

bool uses_any(const Expr& expr, const ExprSet& vars) {
  return contains(expr, [&](const Expr& part) { return part.is(Op::Variable) && vars.contains(part); });
}

Expr rewrite(const Expr& expr, FunctionRef<Expr(const Expr&)> change) {
  std::unordered_map<const ExprNode*, Expr> done;
  return rewrite(expr, change, done);
}

Block rewrite(const Block& block, FunctionRef<Block(const Stmt&)> change) {
  Block result;
  for (const Stmt& statement : block) {
    append(result, change(map_blocks(statement, [&](const Block& inner) { return rewrite(inner, change); })));
  }
  return result;
}

Block rewrite_exprs(const Block& block, FunctionRef<Expr(const Expr&)> change) {
  return rewrite(block, [&](const Stmt& statement) {
    return Block{map_exprs(statement, [&](const Expr& expr) { return rewrite(expr, change); })};
  });
}

Expr rewrite_elements(const Expr& expr, FunctionRef<Element(const Element&)> change) {
  return rewrite(expr, [&](const Expr& part) {
    if (!part->buffer) return part;
    const Element element = change(part->element());
    if (identical(element, part->element())) return part;
    return part.is(Op::Load) ? load(element) : address_of(element);
  });
}

Block rewrite_elements(const Block& block, FunctionRef<Element(const Element&)> change) {
  const Block loads_changed = rewrite(block, [&](const Stmt& statement) {
    return Block{map_exprs(statement, [&](const Expr& expr) { return rewrite_elements(expr, change); })};
  });
  return rewrite(loads_changed, [&](const Stmt& statement) { return Block{map_elements(statement, change)}; });
}

Expr substitute(const Expr& expr, const ExprMap<Expr>& replacements) {
  if (replacements.empty()) return expr;
  std::unordered_map<const ExprNode*, Expr> done;
  // Parents first, so that a compound key is found before its parts change.
  const auto replace = [&](const auto& self, const Expr& part) -> Expr {
    if (const auto found = replacements.find(part); found != replacements.end()) return found->second;
    const auto descend = [&] { return map_operands(part, [&](const Expr& operand) { return self(self, operand); }); };
    if (part->size <= large_expr) return descend();
    if (!done.contains(part.get())) done.emplace(part.get(), descend());
    return done[part.get()];
  };
  return replace(replace, expr);
}

Exprs substitute(const Exprs& exprs, const ExprMap<Expr>& replacements) {
  Exprs result;
  result.reserve(exprs.size());
  for (const Expr& expr : exprs) result.push_back(substitute(expr, replacements));
  return result;
}

Block substitute(const Block& block, const ExprMap<Expr>& replacements) {
  return rewrite(block, [&](const Stmt& statement) {
    return Block{map_exprs(statement, [&](const Expr& expr) { return substitute(expr, replacements); })};
  });
}

}  // namespace tilewright::ir
