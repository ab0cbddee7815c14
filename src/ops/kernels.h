// Compiles each form of an operator's program once, when it is first needed.
#pragma once

#include <map>
#include <mutex>

#include "driver/target.h"
#include "tilewright/kernel.h"
#include "tilewright/ops.h"

namespace tilewright::ops {

template <class Given>
Argument to_argument(const Given& given) {
  return given;
}
inline Argument to_argument(const OptionalView& tensor) { return tensor ? Argument(*tensor) : Argument(); }

// Takes optional tensors too, and copies each argument only once.
template <class... Given>
void call(const Kernel& kernel, Stream stream, const Given&... given) {
  kernel.call(std::array<Argument, sizeof...(Given)>{to_argument(given)...}, stream);
}

// `Form` is all that a program is specialised on, and `make_program(form)` writes it. This sets its `target`.
template <class Form>
const Kernel& kernel_for(Form form, int device, std::string_view target_name) {
  using Kind = driver::Target::Kind;
  driver::Target target = driver::resolve_target(target_name);
  if (target.kind == Kind::Auto) target.kind = driver::kind_for(device);
  form.target = target.kind;

  static std::mutex mutex;
  // Never destroyed, since at exit the GPU's driver may be gone first.
  static auto& kernels = *new std::map<std::pair<Form, int>, Kernel>();
  const std::pair key{form, target.chip ? target.chip->architecture : 0};
  std::unique_lock lock(mutex);
  if (const auto found = kernels.find(key); found != kernels.end()) return found->second;
  lock.unlock();  // other forms may run meanwhile
  Kernel kernel = compile(make_program(form), target.name());
  lock.lock();
  return kernels.try_emplace(key, std::move(kernel)).first->second;
}

}  // namespace tilewright::ops
