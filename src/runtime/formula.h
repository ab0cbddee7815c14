#pragma once

#include <span>
#include <vector>

#include "ir/function.h"

namespace tilewright::runtime {

// Where each of a function's scalars and sizes lies in Frame::scalars.
using Slots = ir::ExprMap<int>;
Slots slots_of(const ir::Function& function);

// An expression of scalars and sizes, laid out so that a call computes it with no look-up and no allocation. Int32
// arithmetic is done in 64 bits, so a size that is too large is seen to be so.
class Formula {
 public:
  using Values = std::span<const ir::Scalar>;

  // Throws CompileError, at `where`, if the expression uses anything that a call cannot know.
  Formula(ir::Expr expr, const Slots& slots, const Location& where);

  // Throws ArgumentValueError on a division by zero.
  ir::Scalar scalar(Values values) const { return compute(nodes_.back(), values); }
  int64_t operator()(Values values) const { return integer(nodes_.back(), values); }

  const ir::Expr& expr() const { return expr_; }
  std::vector<int> slots() const;  // that it reads

 private:
  struct Node {
    ir::Op op;
    ir::Scalar value;  // of a constant; otherwise only its type
    int slot = 0;      // of a variable
    int arity = 0;
    std::array<int, 3> operands{};
    bool is_plain = false;  // signed arithmetic or logic that cannot fail
  };
  int add(const ir::Expr& expr, const Slots& slots, const Location& where);
  ir::Scalar compute(const Node& node, Values values) const;
  // The same for an integer, several times as fast where the nodes are plain.
  int64_t integer(const Node& node, Values values) const {
    if (node.op == ir::Op::Constant) return node.value.integer;
    return node.op == ir::Op::Variable ? values[node.slot].integer : operate(node, values);
  }
  int64_t operate(const Node& node, Values values) const;

  ir::Expr expr_;
  std::vector<Node> nodes_;  // operands first
};

std::vector<Formula> formulas(std::span<const ir::Expr> exprs, const Slots& slots, const Location& where);
std::vector<int64_t> compute_all(std::span<const Formula> formulas, Formula::Values values);

// A buffer's shape and strides.
struct Geometry {
  Geometry() = default;
  Geometry(const ir::Buffer& buffer, const Slots& slots);

  std::vector<Formula> shape;
  std::vector<Formula> strides;
};

// One for each parameter (empty for a scalar), and then one for each scratch buffer.
std::vector<Geometry> geometries_of(const ir::Function& function, const Slots& slots);

}  // namespace tilewright::runtime
