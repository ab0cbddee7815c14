#include "bindings.h"

NB_MODULE(_core, module) {
  using namespace tilewright::bindings;
  module.doc() = "The tilewright compiler and runtime.";
  bind_errors(module);
}
