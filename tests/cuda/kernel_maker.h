// Builds thread IR by hand, for tests of the CUDA printer.
#pragma once

#include <gtest/gtest.h>

#include "cuda/nvrtc.h"
#include "cuda/printer.h"
#include "ir/verify.h"
#include "support/function_ref.h"
#include "support/numbers.h"

namespace tilewright::cuda {

class KernelMaker {
 public:
  explicit KernelMaker(int architecture, int threads = 128) {
    program.chip.architecture = architecture;
    kernel.name = "test_kernel";
    kernel.threads = threads;
    kernel.thread = ir::variable("tx");
    kernel.block = {ir::variable("bx"), ir::variable("by"), ir::variable("bz")};
  }

  ir::Buffer tensor(const std::string& name, DType type) {
    const ir::Buffer buffer = ir::make_buffer(name, ir::Memory::Global, type, {1 << 20});
    kernel.tensors.push_back(buffer->storage);
    return buffer;
  }
  ir::Var scalar(const std::string& name, DType type = DType::Int32) {
    return kernel.scalars.emplace_back(ir::variable(name, type));
  }
  ir::Buffer shared(const std::string& name, DType type, int count) {
    const ir::Buffer buffer = ir::make_buffer(name, ir::Memory::Shared, type, {count});
    kernel.shared.push_back({buffer->storage, kernel.shared_bytes, ir::bytes_of(buffer->storage)});
    kernel.shared_bytes += round_up(kernel.shared.back().bytes, 1024);
    return buffer;
  }
  ir::Buffer local(const std::string& name, DType type, int count) {
    const ir::Buffer buffer = ir::make_buffer(name, ir::Memory::Local, type, {count});
    add(ir::Allocate{buffer});
    return buffer;
  }
  // The corner of a box in a new tensor, which the copy engine reaches through the next map.
  ir::Element mapped(const std::string& name, ir::Exprs corner) {
    const ir::Buffer buffer = ir::make_buffer(name, ir::Memory::Global, DType::Float16, ir::Exprs(corner.size(), 4096));
    kernel.maps.push_back({buffer});
    return {buffer, std::move(corner)};
  }

  template <class Kind>
  void add(Kind what) {
    kernel.body.push_back(ir::stmt(std::move(what), where));
  }
  ir::Block nested(FunctionRef<void()> fill) {
    ir::Block outer = std::exchange(kernel.body, {});
    fill();
    return std::exchange(kernel.body, std::move(outer));
  }
  void when(const ir::Expr& condition, FunctionRef<void()> fill) { add(ir::If{condition, nested(fill)}); }
  void loop(const ir::Expr& count, ir::LoopKind kind, FunctionRef<void(const ir::Var&)> fill) {
    const ir::Var index = ir::variable(kind == ir::LoopKind::Unrolled ? "i" : "k");
    add(ir::For{index, 0, count, nested([&] { fill(index); }), kind});
  }
  void unroll(int count, FunctionRef<void(const ir::Var&)> fill) { loop(count, ir::LoopKind::Unrolled, fill); }

  std::string source() {
    ir::Given given{kernel.scalars, kernel.tensors};
    given.vars.insert(given.vars.end(), {kernel.thread, kernel.block[0], kernel.block[1], kernel.block[2]});
    for (const gpu::SharedTile& tile : kernel.shared) given.storages.push_back(tile.storage);
    for (const gpu::TensorMap& map : kernel.maps) given.storages.push_back(map.buffer->storage);
    ir::verify(kernel.body, given, ir::Stage::Thread, "test");
    program.kernels = {kernel};
    return print(program);
  }
  // What ptxas says. Throws if the source is rejected.
  std::string compile() { return cuda::compile(source(), program.chip, program.function.options).log; }

  gpu::Program program;
  gpu::Kernel kernel;
  Location where;
};

inline ir::Element at(const ir::Buffer& buffer, const ir::Expr& index) { return {buffer, {index}}; }

inline bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// For tests that compile, on a chip of each kind.
class OnEachChip : public testing::TestWithParam<int> {
  void SetUp() override {
    try {
      nvrtc();
    } catch (const TargetError& missing) {
      GTEST_SKIP() << missing.what();
    }
  }
};

}  // namespace tilewright::cuda
