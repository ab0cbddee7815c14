#include "cuda/module.h"

#include <algorithm>

#include "cuda/backend.h"
#include "cuda/device_output.h"
#include "cuda/memory.h"
#include "ir/traverse.h"

namespace tilewright::cuda {

void Module::Unload::operator()(Handle module) const {
  release_on(device, [&] { api().cuModuleUnload(module); });
}

Module::Module(const gpu::Program& program, const std::string& cubin, const Device& device)
    : Module(program, cubin, device.index, HostFormulas(program, device)) {}

Module::Module(const gpu::Program& program, const std::string& cubin, int device, const HostFormulas& formulas)
    : program_(program), handle_(nullptr, {device}), scratch_(program.function.scratch, formulas) {
  const ir::Function& function = program.function;
  for (const gpu::Kernel& kernel : program.kernels) {
    ir::walk(kernel.body, [&](const ir::Stmt& statement) {
      reports_ |= statement->is<ir::Print, ir::Assert>();
      if (statement->is<ir::Assert>()) assertions_.push_back(statement);
    });
  }

  const OutsideCapture outside;
  if (reports_) enlarge_print_buffer();
  Handle module = nullptr;
  check(api().cuModuleLoadData(&module, cubin.data()), "load", function.name);
  handle_.reset(module);
  if (!assertions_.empty()) {
    check(api().cuModuleGetGlobal(&failed_assertion_, nullptr, module, "tw_failed_assert"), "load", function.name);
  }

  for (const gpu::Kernel& kernel : program.kernels) launches_.emplace_back(program, kernel, module, formulas);
  addresses_.resize(function.parameters.size() + function.scratch.size());
}

void Module::run(const runtime::Frame& frame) {
  const bool capturing = is_capturing(frame.stream);
  // A graph may be replayed after its kernel is dropped, so the code stays loaded for good.
  if (capturing) static_cast<void>(handle_.release());
  if (reports_ && !capturing) {
    forward_output_of([&] { launch_all(frame, capturing); });
  } else {
    launch_all(frame, capturing);
  }
}

void Module::launch_all(const runtime::Frame& frame, bool capturing) {
  repeats_.unless_repeated(frame.scalars, [&] {
    scratch_.prepare(frame.scalars);
    for (Launch& launch : launches_) launch.prepare(frame.scalars);
  });
  const auto rest = std::transform(frame.tensors.begin(), frame.tensors.end(), addresses_.begin(), address_of);
  const std::vector<Memory> pooled = scratch_.place(frame, capturing, {rest, addresses_.end()});
  bool launched = false;
  for (size_t index = 0; index < launches_.size(); ++index) {
    launched |= launches_[index](frame, addresses_, launched);
    if (!reports_ || capturing) continue;
    check(api().cuStreamSynchronize(frame.stream), "finish", program_.kernels[index].name);
    check_assertions(frame);
  }
}

void Module::check_assertions(const runtime::Frame& frame) const {
  if (assertions_.empty()) return;
  uint32_t number = 0;
  copy_to_host(frame.device, &number, failed_assertion_, sizeof number, frame.stream);
  if (number == 0) return;
  zero(frame.device, failed_assertion_, sizeof number, frame.stream);
  check(api().cuStreamSynchronize(frame.stream), "finish", program_.function.name);
  const ir::Stmt& failed = assertions_.at(number - 1);
  throw KernelFault(describe_failure(failed->where, *failed->as<ir::Assert>()));
}

}  // namespace tilewright::cuda
