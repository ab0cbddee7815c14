#pragma once

#include "cuda/device.h"
#include "cuda/tensor_map.h"
#include "runtime/backend.h"

namespace tilewright::cuda {

// Makes formulas of a program's host expressions, for one GPU.
class HostFormulas {
 public:
  HostFormulas(const gpu::Program& program, const Device& device);
  std::vector<runtime::Formula> operator()(const ir::Exprs& exprs) const;

 private:
  runtime::Slots slots_;
  ir::ExprMap<ir::Expr> processors_;
  Location where_;
};

// The position of a storage among the function's parameters, followed by its scratch.
size_t position_of(const ir::Storage& storage, const ir::Function& function);

Start start_of(const gpu::Kernel& kernel);

// One kernel of a loaded module, with room for its arguments. For one thread at a time.
class Launch {
 public:
  Launch(const gpu::Program& program, const gpu::Kernel& kernel, Handle module, const HostFormulas& formulas);

  // Finds the grid, the scalar arguments and the maps' shapes, for the launches that follow.
  void prepare(runtime::Formula::Values scalars);

  // `addresses` is indexed by `position_of`. `follows` says that this call has launched a kernel already. Returns
  // false, and does nothing, if the grid is empty.
  bool operator()(const runtime::Frame& frame, std::span<const Address> addresses, bool follows);

 private:
  bool is_empty() const;
  [[noreturn]] void refuse_grid(std::string_view why) const;

  const gpu::Kernel* kernel_;
  Handle function_ = nullptr;
  std::vector<runtime::Formula> grid_;
  std::vector<size_t> tensors_;
  std::vector<runtime::Formula> scalars_;
  std::vector<TensorMap> maps_;
  std::vector<size_t> mapped_tensors_;

  std::array<int64_t, 3> blocks_{};
  std::vector<uint64_t> words_;   // each tensor and scalar argument; a narrower one is its word's first bytes
  std::vector<void*> arguments_;  // where each argument's value is
};

}  // namespace tilewright::cuda
