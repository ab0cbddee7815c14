#pragma once

#include <cstdint>
#include <string>

namespace tilewright::gpu {

struct Chip {
  int architecture = 90;  // 80 for sm_80

  bool is_hopper() const { return architecture == 90; }
  std::string name() const { return "sm_" + std::to_string(architecture) + (is_hopper() ? "a" : ""); }
  bool has_float8() const { return architecture >= 89; }

  // The most that one block may have. The processor has 1 KB more, which it reserves for each resident block.
  int64_t shared_bytes() const {
    switch (architecture) {
      case 80:
      case 87: return int64_t{163} * 1024;
      case 90:
      case 100:
      case 103:
      case 110: return int64_t{227} * 1024;
      default: return int64_t{99} * 1024;
    }
  }
};

}  // namespace tilewright::gpu
