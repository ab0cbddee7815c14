#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gpu/chip.h"

namespace tilewright::driver {

struct Target {
  enum class Kind : uint8_t {
    Auto,  // follows each call's tensors
    Cpu,
    Cuda,
    Sim,
    Ascend,  // runs in a model on the host
  } kind = Kind::Auto;
  std::optional<gpu::Chip> chip;  // otherwise the GPU's own, or Hopper

  // Such as "sim -arch=sm_80".
  std::string name() const;
};

// What `auto` means for tensors on a device.
Target::Kind kind_for(int device);

// Throws ArgumentValueError, with the way out, for a target that we do not have.
Target parse_target(std::string_view text);

// The same, unless TILEWRIGHT_DEVICE overrides it.
Target resolve_target(std::string_view text);

}  // namespace tilewright::driver
