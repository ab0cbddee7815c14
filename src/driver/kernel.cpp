#include "tilewright/kernel.h"

#include "cuda/device.h"
#include "driver/compiled_function.h"
#include "driver/export.h"
#include "ir/print.h"
#include "support/recycled.h"

namespace tilewright {

std::string Program::text() const { return to_text(*function_); }

Kernel compile(const Program& program, std::string_view target) {
  Kernel kernel;
  kernel.compiled_ = std::make_shared<driver::CompiledFunction>(program.function(), driver::resolve_target(target));
  return kernel;
}

std::vector<Tensor> Kernel::call(std::span<const Argument> arguments, Stream stream) const {
  bool has_tensor = false;
  for (const Argument& argument : arguments) has_tensor |= argument.kind == Argument::Kind::Tensor;

  std::vector<Tensor> outputs;
  const auto allocate = [&](const TensorView& wanted) {
    return outputs.emplace_back(wanted.type, wanted.shape, wanted.device, stream).data();
  };
  const Recycled<runtime::Call> call;
  compiled_->bind(arguments, has_tensor ? host_memory : compiled_->natural_device(), allocate, *call);
  call->frame.stream = stream.handle;
  compiled_->run(*call);
  return outputs;
}

std::string Kernel::source() const { return compiled_->latest().executable->source(); }

std::vector<std::string> Kernel::export_to(const std::string& folder, std::string_view name) const {
  return driver::export_to(*compiled_, folder, name);
}

int gpu_count() { return static_cast<int>(cuda::devices().size()); }

void synchronize(int device) {
  if (device != host_memory) cuda::synchronize(device);
}

}  // namespace tilewright
