#include "cuda/device.h"

#include "cuda/per_device.h"
#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright::cuda {
namespace {

int handle_of(int index) {
  int handle = 0;
  check(api().cuDeviceGet(&handle, index), "find a GPU");
  return handle;
}

Device describe(int index) {
  const int handle = handle_of(index);
  const auto attribute = [&](DeviceAttribute which) {
    int value = 0;
    check(api().cuDeviceGetAttribute(&value, which, handle), "query a GPU");
    return value;
  };
  std::array<char, 256> name{};
  size_t memory = 0;
  check(api().cuDeviceGetName(name.data(), name.size() - 1, handle), "query a GPU");
  check(api().cuDeviceTotalMem(&memory, handle), "query a GPU");
  return {.index = index,
          .name = name.data(),
          .chip = {attribute(capability_major) * 10 + attribute(capability_minor)},
          .processors = attribute(processor_count),
          .memory_bytes = static_cast<int64_t>(memory),
          .l2_bytes = attribute(l2_bytes)};
}

std::vector<Device> find_devices() {
  std::vector<Device> found;
  try {
    int count = 0;
    check(api().cuDeviceGetCount(&count), "count the GPUs");
    for (int index = 0; index < count; ++index) found.push_back(describe(index));
  } catch (const TargetError&) {
    found.clear();  // `device` tells whoever needs one why there is none
  }
  return found;
}

}  // namespace

const std::vector<Device>& devices() {
  static const auto* found = new std::vector<Device>(find_devices());  // outlives every destructor
  return *found;
}

const Device& device(int index) {
  if (index >= 0 && index < devices().size()) return devices()[index];
  api();
  throw TargetError(concat("there is no GPU ", index, "; this machine has ", devices().size()));
}

int current_device() {
  int handle = 0;
  if (devices().size() <= 1 || api().cuCtxGetDevice(&handle) != 0) return 0;
  for (const Device& candidate : devices()) {
    if (handle_of(candidate.index) == handle) return candidate.index;
  }
  return 0;
}

UsingDevice::UsingDevice(int index) {
  static PerDevice contexts;
  const Handle wanted = contexts.get(index, [&] {
    Handle context = nullptr;
    check(api().cuDevicePrimaryCtxRetain(&context, handle_of(index)), "open", device(index).name);
    return context;
  });
  Handle current = nullptr;
  check(api().cuCtxGetCurrent(&current), "find the CUDA context");
  if (current == wanted) return;
  check(api().cuCtxPushCurrent(wanted), "switch to", device(index).name);
  pushed_ = true;
}

UsingDevice::~UsingDevice() {
  Handle popped = nullptr;
  if (pushed_) api().cuCtxPopCurrent(&popped);
}

bool is_capturing(Handle stream) {
  int status = 0;
  // The default stream cannot be captured.
  return stream != nullptr && api().cuStreamIsCapturing(stream, &status) == 0 && status != 0;
}

void synchronize(int device) {
  const UsingDevice scope(device);
  check(api().cuCtxSynchronize(), "finish the GPU's work");
}

void release_on(int device, FunctionRef<void()> release) noexcept {
  try {
    const UsingDevice scope(device);
    const OutsideCapture outside;
    release();
  } catch (const TargetError&) {
    return;  // the context is gone, and all that it held
  }
}

}  // namespace tilewright::cuda
