#pragma once

#include <string>
#include <vector>

#include "cuda/api.h"
#include "gpu/chip.h"
#include "support/function_ref.h"

namespace tilewright::cuda {

struct Device {
  int index;
  std::string name;
  gpu::Chip chip;
  int processors;
  int64_t memory_bytes;
  int64_t l2_bytes;
};

// Empty if there is no driver.
const std::vector<Device>& devices();
// Throws TargetError, saying what to do, if there is no such GPU.
const Device& device(int index);
// The GPU whose context is current on this thread, as after torch.cuda.set_device, or else the first.
int current_device();

// Makes a GPU's primary context, which PyTorch and the CUDA runtime also use, current for a scope.
class UsingDevice {
 public:
  explicit UsingDevice(int index);
  UsingDevice(const UsingDevice&) = delete;
  UsingDevice& operator=(const UsingDevice&) = delete;
  ~UsingDevice();

 private:
  bool pushed_ = false;
};

// Lets this thread load, unload and allocate without spoiling a graph that is being captured.
class OutsideCapture {
 public:
  OutsideCapture() { api().cuThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { api().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  int mode_ = capture_mode_relaxed;
};

bool is_capturing(Handle stream);
void synchronize(int device);

// For destructors: calls `release` on the device, unless that has failed or the driver has shut down.
void release_on(int device, FunctionRef<void()> release) noexcept;

}  // namespace tilewright::cuda
