// Builds one kernel of thread IR by hand, and runs it.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "runtime/host.h"
#include "sim/backend.h"
#include "support/numbers.h"

namespace tilewright::sim::testing {

using ir::Expr;

struct Array {
  ir::Buffer buffer;

  ir::Element at(const Expr& index) const { return {buffer, {index}}; }
  Expr operator[](const Expr& index) const { return ir::load(at(index)); }
};

// Sets an environment variable for a scope.
struct Setting {
  Setting(const char* name, const char* value) : name(name) { setenv(name, value, 1); }
  ~Setting() { unsetenv(name); }
  const char* name;
};

class Harness {
 public:
  explicit Harness(int threads, int blocks = 1) {
    kernel.name = "test";
    kernel.grid = {blocks, 1, 1};
    kernel.block = {bx, ir::variable("by"), ir::variable("bz")};
    kernel.threads = threads;
    kernel.thread = tx;
  }

  template <class Item>
  Array tensor(const std::string& name, DType type, std::vector<Item>& data, ir::Exprs shape = {}) {
    if (shape.empty()) shape = {data.size()};
    const ir::Buffer buffer = ir::make_buffer(name, ir::Memory::Global, type, shape);
    function.parameters.push_back({name, buffer});
    kernel.tensors.push_back(buffer->storage);
    frame_.tensors.push_back(data.data());
    frame_.scalars.emplace_back();
    return {buffer};
  }

  Array shared(const std::string& name, DType type, int64_t elements, int64_t offset = -1) {
    const ir::Buffer buffer = ir::make_buffer(name, ir::Memory::Shared, type, {elements});
    const ir::Var position = ir::variable("position");
    if (offset < 0) offset = round_up(kernel.shared_bytes, 1024);
    kernel.shared.push_back({buffer->storage, offset, ir::bytes_of(buffer->storage), position, position});
    kernel.shared_bytes = std::max(kernel.shared_bytes, offset + kernel.shared.back().bytes);
    return {buffer};
  }

  Array local(const std::string& name, DType type, int64_t elements) {
    const ir::Buffer buffer = ir::make_buffer(name, ir::Memory::Local, type, {elements});
    add(ir::Allocate{buffer});
    return {buffer};
  }

  // Each statement is on a line of its own in "test.py", and returns its place as a report spells it.
  template <class Kind>
  std::string add(Kind what) {
    open_.back().push_back(
        ir::stmt(std::move(what), std::make_shared<SourceLine>(SourceLine{"test.py", ++line_, "f"})));
    return "test.py:" + std::to_string(line_) + ": ";
  }

  std::string set(const ir::Element& target, const Expr& value) {
    return add(ir::Store{target, ir::cast(value, target.buffer->type)});
  }
  std::string sync() { return add(ir::Barrier{}); }

  Expr let(const Expr& value) {
    const ir::Var var = ir::variable("v", value->type);
    add(ir::Let{var, value});
    return var;
  }

  template <class Body>
  ir::Block block(const Body& body) {
    open_.emplace_back();
    body();
    ir::Block made = std::move(open_.back());
    open_.pop_back();
    return made;
  }

  template <class Body>
  std::string when(const Expr& condition, const Body& body) {
    return add(ir::If{condition, block(body)});
  }

  template <class Body>
  void count(const Expr& end, const Body& body) {
    const ir::Var i = ir::variable("i");
    add(ir::For{i, 0, end, block([&] { body(i); })});
  }

  void run() {
    kernel.body = open_.front();
    output().clear();
    runtime::set_host({[](std::string_view text) { output() += text; }, interrupt});
    executable = build({function, chip, ir::variable("processors"), {kernel}});
    executable->run(frame_);
  }

  // The report, or "" for none.
  std::string fault() {
    try {
      run();
    } catch (const KernelFault& fault) {
      return fault.what();
    }
    return "";
  }

  static std::string& output() {
    static std::string text;
    return text;
  }

  ir::Var tx = ir::variable("tx");
  ir::Var bx = ir::variable("bx");
  gpu::Chip chip;
  ir::Function function;
  gpu::Kernel kernel{};
  void (*interrupt)() = [] {};
  std::unique_ptr<runtime::Executable> executable;

 private:
  runtime::Frame frame_;
  std::vector<ir::Block> open_{1};
  int line_ = 0;
};

inline ::testing::AssertionResult says(const std::string& report, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (report.find(part) == std::string::npos) {
      return ::testing::AssertionFailure() << "'" << part << "' is not in:\n" << report;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tilewright::sim::testing
