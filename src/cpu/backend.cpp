#include "cpu/backend.h"

#include <algorithm>

#include "cpu/bytes.h"
#include "cpu/compiler.h"
#include "cpu/launch.h"
#include "runtime/formula.h"

namespace tilewright::cpu {
namespace {

using Extents = std::vector<runtime::Formula>;

int64_t size_of(const runtime::Formula& extent, const runtime::Frame& frame) {
  return std::max<int64_t>(extent(frame.scalars), 0);
}

// All scratch starts as zeros here.
Bytes allocate_scratch(const ir::Buffer& scratch, const Extents& shape, const runtime::Frame& frame) {
  int64_t size = bits(scratch->type);
  for (const runtime::Formula& extent : shape) size *= size_of(extent, frame);
  return Bytes(size / 8 + 1);
}

unsigned long long bits_of(const ir::Scalar& value) { return is_float(value.type) ? value.to_bits() : value.integer; }

class NativeCode : public runtime::Executable {
 public:
  explicit NativeCode(Program program)
      : program_(std::move(program)), source_(print(program_)), library_(compile(source_)) {
    const ir::Function& function = program_.function;
    const runtime::Slots slots = runtime::slots_of(function);
    for (const Kernel& kernel : program_.kernels) {
      entries_.push_back(library_.symbol<tw_entry>(kernel.name.c_str()));
      grids_.push_back(runtime::formulas(kernel.grid, slots, kernel.where));
    }
    for (const ir::Buffer& buffer : function.scratch)
      scratch_shapes_.push_back(runtime::formulas(buffer->shape, slots, function.where));
  }

  std::string source() const override { return source_; }

  void run(const runtime::Frame& frame) const override {
    const ir::Function& function = program_.function;
    std::vector<unsigned long long> arguments;
    arguments.reserve(frame.scalars.size() + function.scratch.size());
    for (size_t slot = 0; slot < frame.scalars.size(); ++slot) {
      const bool is_tensor = slot < function.parameters.size() && function.parameters[slot].tensor;
      arguments.push_back(is_tensor ? reinterpret_cast<uintptr_t>(frame.tensors[slot]) : bits_of(frame.scalars[slot]));
    }
    std::vector<Bytes> scratch;
    for (size_t index = 0; index < function.scratch.size(); ++index) {
      scratch.push_back(allocate_scratch(function.scratch[index], scratch_shapes_[index], frame));
      arguments.push_back(reinterpret_cast<uintptr_t>(scratch.back().data()));
    }
    for (size_t index = 0; index < entries_.size(); ++index) {
      const Kernel& kernel = program_.kernels[index];
      std::array<int, 3> grid{};
      for (size_t axis = 0; axis < grid.size(); ++axis)
        grid[axis] = static_cast<int>(size_of(grids_[index][axis], frame));
      if (std::min({grid[0], grid[1], grid[2]}) > 0) launch(kernel, entries_[index], arguments.data(), grid);
    }
  }

 private:
  Program program_;
  std::string source_;
  SharedLibrary library_;
  std::vector<tw_entry*> entries_;
  std::vector<Extents> grids_;
  std::vector<Extents> scratch_shapes_;
};

}  // namespace

std::unique_ptr<runtime::Executable> build(const ir::Function& function, ir::Assumptions assumptions) {
  return std::make_unique<NativeCode>(lower(function, assumptions, native_lanes()));
}

}  // namespace tilewright::cpu
