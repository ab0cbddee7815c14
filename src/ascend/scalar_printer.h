#pragma once

#include "analysis/effects.h"
#include "ascend/kernel.h"
#include "codegen/printer.h"

namespace tilewright::ascend {

// Prints the expressions and statements that are much as in C, for a core's own program and for its threads.
class ScalarPrinter : public codegen::Printer {
 protected:
  std::string type_name(DType type) const override;
  codegen::Code element(const ir::Element& element) override;
  codegen::Code expression(const ir::Expr& expr) override;
  void statement(const ir::Stmt& statement) override;

  Space home_of(const ir::Storage& storage) const;
  // Such as `__ubuf__ float*`.
  std::string pointer_type(const ir::Storage& storage, DType type) const;
  codegen::Code pointer(const ir::Element& element, DType type);
  [[noreturn]] void refuse(std::string_view what) const;

  Location where;                                // of the statement being printed
  std::unordered_map<ir::Storage, Space> homes;  // where it is not what its memory suggests
  analysis::StorageSet watched;                  // local arrays that may be read before they are written
  analysis::StorageSet uncached;                 // tensors whose scalar accesses must go past the core's cache

 private:
  codegen::Code constant(const ir::Scalar& value);
  codegen::Code conversion(const ir::Expr& expr);
  codegen::Code arithmetic(const ir::Expr& expr);
  codegen::Code foreign_call(const std::string& name, const ir::Exprs& arguments);
  codegen::Code read(const ir::Element& element);
  void write(const ir::Store& store);
  void exchange(const ir::WarpOp& op);
  void atomic(const ir::Atomic& atomic);
  void print(const ir::Print& print);
};

}  // namespace tilewright::ascend
