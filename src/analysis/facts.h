// What is known about integers at one point of a program: ranges, divisibility and order.
//
// Index arithmetic in int32 and int64 is taken not to overflow. Narrower and unsigned types wrap, and floats are left
// alone.
#pragma once

#include <limits>

#include "ir/function.h"

namespace tilewright::analysis {

inline bool is_index_type(DType type) { return type == DType::Int32 || type == DType::Int64; }

// Inclusive bounds. The extremes of int64 stand for "unbounded".
struct Range {
  static constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();
  int64_t min = -unbounded;
  int64_t max = unbounded;
};

// A constant plus a sum of multiples of terms, in a canonical order.
struct Linear {
  struct Term {
    ir::Expr atom;
    int64_t factor;
  };
  std::vector<Term> terms;
  int64_t constant = 0;

  static Linear of(const ir::Expr& expr);
  ir::Expr to_expr(DType type) const;
  void add(const Linear& other, int64_t factor = 1);
};

// `expr` as rest + stride * var, where the rest does not use `var`.
struct Affine {
  ir::Expr rest;
  int64_t stride;
};
std::optional<Affine> affine_in(const ir::Expr& expr, const ir::Var& var);

// A value that is cheap to copy: copy it on the way into a scope.
class Facts {
 public:
  Facts() = default;
  // What holds on entry to a kernel: the ranges of sizes and of block and thread indices, and the preconditions.
  Facts(const ir::Function& function, const ir::Kernel& kernel, ir::Assumptions assumptions);

  void bound(const ir::Var& var, const ir::Expr& begin, const ir::Expr& end);  // begin <= var < end
  void define(const ir::Var& var, const ir::Expr& value);                      // var has the value's range and divisor
  void assume(const ir::Expr& condition);  // parts that read memory are ignored, as memory changes

  // Learns what a statement (Let, Assume) establishes for those after it.
  void pass(const ir::Stmt& statement);
  // What holds in one of a statement's nested blocks, which must be that very object.
  Facts inside(const ir::Stmt& statement, const ir::Block& block) const;

  Range range(const ir::Expr& expr) const;
  int64_t divisor(const ir::Expr& expr) const;  // a number that divides it; 0 if it is zero
  bool divides(int64_t n, const ir::Expr& expr) const { return divisor(expr) % n == 0; }
  bool proves(const ir::Expr& condition) const;

  // An equal expression, with integer arithmetic in canonical form and decided conditions folded.
  ir::Expr simplify(const ir::Expr& expr) const;
  ir::Exprs simplify(const ir::Exprs& exprs) const;

 private:
  friend class Simplifier;
  struct Fact;
  Range range(const Linear& sum) const;
  Range atom_range(const ir::Expr& atom) const;
  bool proves_not_negative(const Linear& sum, int depth) const;
  void assume_not_negative(const Linear& sum);
  void learn(Fact fact);

  std::shared_ptr<const Fact> newest_;
  ir::Var thread_;
};

}  // namespace tilewright::analysis
