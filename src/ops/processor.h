// What an operator's program is written for.
#pragma once

#include <cstdint>

namespace tilewright::ops {

// An NPU runs a GPU's programs, but has no ordered atomics.
enum class Processor : uint8_t { Cpu, Gpu, Npu };

}  // namespace tilewright::ops
