// NVIDIA's run-time compiler, which needs no GPU. Each compile has a process of its own (nvrtc_runner/main.cpp).
#pragma once

#include <string>
#include <vector>

#include "gpu/chip.h"
#include "ir/function.h"
#include "runtime/cache.h"

namespace tilewright::cuda {

struct NvrtcInfo {
  std::string path;
  int major;
  int minor;
};

// Finds NVRTC on first use: from TILEWRIGHT_NVRTC, NVIDIA's wheels, CUDA_HOME, the loader's path or /usr/local/cuda,
// and no newer than the driver. Throws TargetError, saying how to get it.
const NvrtcInfo& nvrtc();

// Names the folders where Python packages, and so NVIDIA's wheels, may be.
void set_package_folders(std::vector<std::string> folders);

// A cubin and the log of ptxas, through the cache. Throws CompileError with the log if the source is rejected.
runtime::Artifact compile(const std::string& source, gpu::Chip chip, const ir::Options& options);

}  // namespace tilewright::cuda
