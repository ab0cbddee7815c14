#include "gpu/lower.h"

namespace tilewright::gpu {

Program lower(const ir::Function& function, Chip, ir::Assumptions) {
  fail(function.where, "GPU targets are not supported yet");
}

}  // namespace tilewright::gpu
