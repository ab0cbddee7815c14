// Prints a loop over lanes as operations on whole vectors. Whatever has no such form is printed lane by lane:
//
//   for lane: B[i + lane] = A[j + lane] * C[2 * lane]
//   =>   tw_store(&B[i], tw_load(&A[j]) * tw_each<float>([&](int lane) { return C[2 * lane]; }));
//
// So is a branch, at run time, when its lanes disagree. Only the vector that straddles an edge pays for a guard.
#pragma once

#include "cpu/lanes.h"
#include "cpu/scalar_printer.h"

namespace tilewright::cpu {

class VectorPrinter : public ScalarPrinter {
 protected:
  codegen::Code expression(const ir::Expr& expr) override;
  void statement(const ir::Stmt& statement) override;

 private:
  // A scalar: the value that all lanes share, or that of one lane inside a loop over them.
  codegen::Code scalar(const ir::Expr& expr);
  codegen::Code vector(const ir::Expr& expr);
  codegen::Code choose(const ir::Expr& expr);
  codegen::Code lane_by_lane(const ir::Expr& expr);
  codegen::Code address(const ir::Buffer& buffer, const ir::Expr& offset);
  std::string vector_name(DType type) const;

  void vector_statement(const ir::Stmt& statement);
  void define_vector(const ir::Var& var, const ir::Expr& value);
  void store(const ir::Store& store, const Location& where);
  void branch(const ir::If& branch, const Location& where);
  void lane_by_lane(const ir::Stmt& statement);

  std::optional<Lanes> lanes_;  // of the loop that is being printed
  bool as_vectors_ = false;     // whether `expression` gives vectors
};

}  // namespace tilewright::cpu
