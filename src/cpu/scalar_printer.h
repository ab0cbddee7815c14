#pragma once

#include "codegen/printer.h"

namespace tilewright::cpu {

// Prints a block's code outside vector loops. Most of the prelude's helpers take vectors too.
class ScalarPrinter : public codegen::Printer {
 protected:
  std::string type_name(DType type) const override;
  codegen::Code element(const ir::Element& element) override;
  codegen::Code expression(const ir::Expr& expr) override;
  void statement(const ir::Stmt& statement) override;
  std::string loop_hint(const ir::For& loop) const override;

  // The type of an array's elements.
  std::string stored_name(DType type) const { return type_name(type == DType::Bool ? DType::UInt8 : type); }

  // Whether the operation is one of the prelude's functions on vectors of floats, or else one of the C library's.
  static bool is_vector_math(const ir::Expr& expr);
  static bool is_library_math(const ir::Expr& expr);
  std::string math_function(const ir::Expr& expr) const;

  bool fast_math = false;
  std::string host;  // the name of the `tw_host*`

 private:
  codegen::Code constant(const ir::Scalar& value) const;
  codegen::Code conversion(const ir::Expr& expr);
  codegen::Code fused(const ir::Expr& sum);
  void allocate(const ir::Allocate& allocation);
  void atomic(const ir::Atomic& atomic);
  void print(const ir::Print& print);
  void check(const ir::Assert& assertion, const Location& where);
  void endless_loop(const ir::Loop& loop);
};

}  // namespace tilewright::cpu
