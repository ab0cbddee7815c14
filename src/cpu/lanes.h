// What differs between the lanes of a vector loop.
#pragma once

#include "analysis/facts.h"
#include "cpu/loops.h"

namespace tilewright::cpu {

struct Lanes {
  ir::Var lane;
  ir::ExprSet vectors;  // `lane`, and the variables computed from it

  explicit Lanes(const ir::Var& lane) : lane(lane), vectors{lane} {}

  bool vary(const ir::Expr& expr) const { return uses_any(expr, vectors); }

  // The offset for the first lane, if the others' elements follow it in memory.
  std::optional<ir::Expr> start_of_run(const ir::Expr& offset, DType type) const {
    const auto affine = analysis::affine_in(offset, lane);
    if (!affine || affine->stride != 1 || vary(affine->rest) || bits(type) < 8) return std::nullopt;
    return affine->rest;
  }
};

}  // namespace tilewright::cpu
