#include "driver/compiled_function.h"

#include <chrono>

#include "cuda/device.h"
#include "cuda/staging.h"
#include "language/ascend/program.h"
#include "support/text.h"

namespace tilewright::driver {

using Kind = Target::Kind;

namespace {

// The Ascend dialect has no form for a GPU, so with `auto` it starts on the CPU.
Target likely_target(const ir::Function& function, Target target) {
  if (target.kind == Kind::Auto && ascend::is_dialect(function)) target.kind = Kind::Cpu;
  return target;
}

}  // namespace

CompiledFunction::CompiledFunction(std::shared_ptr<const ir::Function> function, Target target)
    : plan_(std::move(function)), target_(target) {
  try {
    built(likely_variant(likely_target(*plan_.function, target_)));
  } catch (const TargetError&) {
    // With `auto` the guess may be wrong, so a missing compiler is an error only once a call needs it.
    if (target_.kind != Kind::Auto) throw;
  }
}

int CompiledFunction::natural_device() const {
  const Kind kind = likely_target(function(), target_).kind;
  const bool wants_gpu = kind == Kind::Auto || kind == Kind::Cuda;
  return wants_gpu && !cuda::devices().empty() ? cuda::current_device() : host_memory;
}

void CompiledFunction::bind(std::span<const Argument> arguments, int default_device, runtime::Allocate allocate,
                            runtime::Call& call) const {
  runtime::bind(plan_, arguments, default_device, allocate, call);
  if (call.frame.device != host_memory && target_.kind != Kind::Auto && target_.kind != kind_for(call.frame.device)) {
    throw ArgumentValueError(concat(function().name, " was compiled for `", target_.name(),
                                    "`, but its tensors are on ", runtime::device_name(call.frame.device),
                                    "; move them to the host"));
  }
}

void CompiledFunction::run(const runtime::Call& call) const {
  const bool on_host = call.frame.device == host_memory;
  Variant variant{.kind = target_.kind,
                  .aligned = call.assumptions.aligned,
                  .small = call.assumptions.small,
                  .overlapping = call.overlapping};
  if (variant.kind == Kind::Auto) variant.kind = kind_for(call.frame.device);
  const bool staged = on_host && variant.kind == Kind::Cuda;
  const int device = staged ? cuda::current_device() : call.frame.device;
  if (variant.kind == Kind::Cuda) variant.architecture = cuda::device(device).chip.architecture;

  const Built& chosen = built(variant);
  latest_.store(&chosen, std::memory_order_release);
  if (staged) {
    cuda::run_staged(*chosen.executable, function(), call, device);
  } else {
    chosen.executable->run(call.frame);
  }
}

const CompiledFunction::Built& CompiledFunction::latest() const {
  const Built* ran = latest_;
  return ran ? *ran : built(likely_variant(likely_target(function(), target_)));
}

const CompiledFunction::Built* CompiledFunction::find(const Variant& variant) const {
  const Built* entry = newest_;
  while (entry && entry->variant != variant) entry = entry->older.get();
  return entry;
}

const CompiledFunction::Built& CompiledFunction::built(const Variant& variant) const {
  if (const Built* entry = find(variant)) return *entry;
  std::unique_lock lock(building_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(100))) runtime::check_interrupt();
  if (const Built* entry = find(variant)) return *entry;
  auto executable = build(function(), target_, variant);
  owned_ = std::make_unique<const Built>(Built{variant, std::move(executable), std::move(owned_)});
  newest_ = owned_.get();
  return *owned_;
}

}  // namespace tilewright::driver
