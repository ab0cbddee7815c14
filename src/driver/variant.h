#pragma once

#include "driver/target.h"
#include "gpu/kernel.h"
#include "runtime/call.h"

namespace tilewright::driver {

// All that decides the code for a call. The defaults are the likely ones.
struct Variant {
  Target::Kind kind;     // never Auto
  int architecture = 0;  // of the GPU that will run it, for Cuda
  bool aligned = true;
  bool small = true;
  runtime::ParameterMask overlapping = 0;

  bool operator==(const Variant&) const = default;
};

// What a call that has not been made yet will probably need: for `auto`, the current GPU if there is one.
Variant likely_variant(const Target& target);

std::unique_ptr<runtime::Executable> build(const ir::Function& function, const Target& target, const Variant& variant);

// The chip that a variant is lowered for: the target's, or else its GPU's, or Hopper.
gpu::Chip chip_of(const Target& target, const Variant& variant);

// The thread IR of a variant. Throws TargetError for a chip that is too old.
gpu::Program lower(const ir::Function& function, gpu::Chip chip, const Variant& variant);

}  // namespace tilewright::driver
