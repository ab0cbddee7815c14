#pragma once

#include <unordered_map>
#include <unordered_set>

#include "codegen/printer.h"
#include "cuda/printer.h"
#include "cuda/printer/imports.h"
#include "cuda/printer/wrappers.h"
#include "gpu/kernel.h"

namespace tilewright::cuda {

// What the kernels of one file share.
struct SourceFile {
  explicit SourceFile(const gpu::Program& program);

  const gpu::Program& program;
  Imports imports;
  Wrappers wrappers;
  std::unordered_map<const ir::StmtNode*, int> assertion_numbers;
  Descriptors descriptors = Descriptors::Free;
};

class KernelPrinter final : codegen::Printer {
 public:
  KernelPrinter(SourceFile& module, const gpu::Kernel& kernel);
  std::string print();

 private:
  using Code = codegen::Code;

  // How the kernel treats a storage, which decides how it is declared.
  struct Usage {
    DType element = DType::Bool;  // of the C array or pointer
    bool as_run = false;          // an instruction takes several elements at once
    bool viewed = false;          // as another type
    bool narrow = false;          // some access is to elements smaller than a word
    bool escapes = false;         // its address is taken
    bool constant = false;        // a tensor that nothing writes while the kernel runs
    bool packed = false;          // a local held in words, however narrow its elements are
    bool scalar = false;          // a local that is a plain variable
  };

  // kernel_printer.cpp: declarations, and ways to name memory.
  void survey();
  std::string signature();
  void declare_indices();
  void declare_shared();
  void print(const ir::Allocate& allocate);
  const Usage& usage(const ir::Storage& storage) const { return usages_.at(storage.get()); }
  bool is_packed(const ir::Element& element) const;
  Code array(const ir::Storage& storage, DType type);
  Code element(const ir::Element& element) override;
  Code pointer(const ir::Element& element);
  Code position(const ir::Element& element, int unit_bytes);
  Code words(const ir::Element& element);
  Code shared_address(const ir::Element& element);
  void statement(const ir::Stmt& statement) override;
  std::string loop_hint(const ir::For& loop) const override;
  void invoke(std::string_view function, const std::vector<Code>& arguments = {});
  int architecture() const { return module_.program.chip.architecture; }

  // expressions.cpp
  std::string type_name(DType type) const override;
  Code expression(const ir::Expr& expr) override;
  Code narrowed(const Code& value, DType type) const;
  Code widened(const ir::Expr& expr);
  Code constant(const ir::Scalar& value) const;
  Code cast(const ir::Expr& value, DType type);
  Code bitcast(const Code& value, DType from, DType type) const;
  Code foreign_call(const std::string& name, const ir::Exprs& arguments, std::optional<DType> result);
  void print(const ir::Call& foreign);
  Code integer_operation(const ir::Expr& expr);
  Code float_operation(const ir::Expr& expr);

  // threads.cpp: what threads do together, and what they report.
  void print(const ir::Atomic& atomic);
  Code atomic_update(ir::Combiner combiner, const ir::Element& target, const ir::Expr& value);
  void print(const ir::WarpOp& operation);
  Code lanes(const ir::Expr& mask);
  void print(const ir::Barrier& barrier);
  void print(const ir::Print& print);
  void assertion(const ir::Stmt& statement);

  // instructions.cpp
  void print(const ir::Move& move);
  void add_to_global(const ir::Move& move);
  void print(const ir::AsyncCopy& copy);
  void print(const ir::MoveMatrix& move);
  void print(const ir::Mma& mma);
  void print(const ir::Wgmma& wgmma);
  Code matrix(const ir::MatrixOperand& operand);
  void print(const ir::BulkCopy& copy);
  bool has(ir::Queue queue) const;
  void print(const ir::Commit& commit);
  void print(const ir::Await& await);
  void print(const ir::Fence& fence);
  void pin(const std::vector<ir::Buffer>& buffers);
  void print(const ir::Mbarrier& operation);
  void print(const ir::SetRegisters& registers);

  SourceFile& module_;
  const gpu::Kernel& kernel_;
  std::unordered_map<const ir::StorageNode*, Usage> usages_;
  std::unordered_set<const ir::ExprNode*> used_variables_;
  bool can_fail_ = false;  // the kernel holds an assertion
};

}  // namespace tilewright::cuda
