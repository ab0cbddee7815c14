#include "bindings.h"

NB_MODULE(_core, module) {
  using namespace tilewright::bindings;
  module.doc() = "The tilewright compiler and runtime.";
  nanobind::set_leak_warnings(false);  // programs keep kernels in globals, and the call path remembers types
  bind_errors(module);
  bind_language(module);
  bind_ascend(module);
  bind_gpu(module);
  bind_process(module);
  bind_kernel(module);
  bind_explain(module);
  bind_fingerprint(module);
  bind_ops(module);
}
