// Generic walks and rewrites. Rewrites share whatever they leave unchanged.
#pragma once

#include "ir/stmt.h"
#include "support/function_ref.h"

namespace tilewright::ir {

// Visits each node, parents first.
void walk(const Expr& expr, FunctionRef<void(const Expr&)> visit);
void walk(const Block& block, FunctionRef<void(const Stmt&)> visit);
bool contains(const Expr& expr, FunctionRef<bool(const Expr&)> test);
bool contains(const Block& block, FunctionRef<bool(const Stmt&)> test);
bool uses(const Expr& expr, const Var& var);
bool uses_any(const Expr& expr, const ExprSet& vars);
void add_variables(const Expr& expr, ExprSet& vars);
// The variables that the block declares, at any depth.
ExprSet declared_in(const Block& block);

// One level of a statement: its own expressions (indices included), the elements and region corners that it names
// itself (not those of Loads), and its nested blocks.
void for_each_expr(const Stmt& statement, FunctionRef<void(const Expr&)> visit);
void for_each_element(const Stmt& statement, FunctionRef<void(const Element&)> visit);
void for_each_block(const Stmt& statement, FunctionRef<void(const Block&)> visit);
Stmt map_exprs(const Stmt& statement, FunctionRef<Expr(const Expr&)> change);
Stmt map_elements(const Stmt& statement, FunctionRef<Element(const Element&)> change);
Stmt map_blocks(const Stmt& statement, FunctionRef<Block(const Block&)> change);
Expr map_operands(const Expr& expr, FunctionRef<Expr(const Expr&)> change);

// Every node of every expression, at any depth.
void walk_exprs(const Block& block, FunctionRef<void(const Expr&)> visit);

// Rewrites each node, children first. A statement may become any number of statements.
Expr rewrite(const Expr& expr, FunctionRef<Expr(const Expr&)> change);
Block rewrite(const Block& block, FunctionRef<Block(const Stmt&)> change);
Block rewrite_exprs(const Block& block, FunctionRef<Expr(const Expr&)> change);

// Rewrites each element at any depth, those of Loads and Addresses too. A Region's extents gain leading ones as its
// corner gains axes.
Expr rewrite_elements(const Expr& expr, FunctionRef<Element(const Element&)> change);
Block rewrite_elements(const Block& block, FunctionRef<Element(const Element&)> change);

// Replaces variables, or any other subexpressions.
Expr substitute(const Expr& expr, const ExprMap<Expr>& replacements);
Exprs substitute(const Exprs& exprs, const ExprMap<Expr>& replacements);
Block substitute(const Block& block, const ExprMap<Expr>& replacements);

}  // namespace tilewright::ir
