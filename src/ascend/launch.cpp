#include "ascend/launch.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>

#include "ascend/toolkit.h"
#include "runtime/npu.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright::ascend {
namespace {

constexpr int64_t most_blocks = 65535;

// aclrtLaunchKernelAttr and aclrtLaunchKernelCfg.
struct LaunchAttribute {
  int32_t id = 2;  // the bytes of UB that the kernel uses
  std::array<uint32_t, 4> value;
};
struct LaunchConfig {
  LaunchAttribute* attributes;
  size_t count;
};

// A call must give each argument the type that ACL declares.
class Acl {
 public:
  template <class... Arguments>
  auto* function(const char* name) const {
    return library_.symbol<int(Arguments...)>(name);
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int code = function<Arguments...>(name)(arguments...);
    if (code == 0) return;
    const char* reason = library_.symbol<const char*()>("aclGetRecentErrMsg")();
    throw TargetError(concat(name, " failed with ACL error ", code, reason ? concat(": ", reason) : ""));
  }

 private:
  SharedLibrary library_ = open_acl();
};

// Makes an NPU current, and holds scratch on it, for one call.
class DeviceSession {
 public:
  DeviceSession(const Acl& acl, int device, void* stream) : acl_(acl), device_(device), stream_(stream) {
    if (acl.function<int32_t*>("aclrtGetDevice")(&previous_) != 0) previous_ = -1;  // this thread has none yet
    if (previous_ != device) acl.call("aclrtSetDevice", device);
  }
  DeviceSession(const DeviceSession&) = delete;
  DeviceSession& operator=(const DeviceSession&) = delete;

  // ACL frees memory at once, whatever is still queued.
  ~DeviceSession() {
    if (!scratch_.empty()) synchronize_(stream_);
    for (void* memory : scratch_) free_(memory);
    if (previous_ != device_ && previous_ >= 0) set_device_(previous_);
  }

  void* allocate(size_t bytes) {
    void* memory = nullptr;
    acl_.call("aclrtMalloc", &memory, std::max<size_t>(bytes, 1), 0);
    return scratch_.emplace_back(memory);
  }

 private:
  const Acl& acl_;
  int32_t device_;
  int32_t previous_ = -1;
  void* stream_;
  std::vector<void*> scratch_;
  // Found now, since looking one up may throw.
  int (*synchronize_)(void*) = acl_.function<void*>("aclrtSynchronizeStream");
  int (*free_)(void*) = acl_.function<void*>("aclrtFree");
  int (*set_device_)(int32_t) = acl_.function<int32_t>("aclrtSetDevice");
};

// Each argument lies at a multiple of its size, or of 4 if that is more.
class PackedArguments {
 public:
  void add(uint64_t bits, int64_t bytes) {
    const int64_t offset = round_up(size_, std::max<int64_t>(bytes, 4));
    size_ = offset + bytes;
    words_.resize(ceil_div(size_, 8));
    std::memcpy(reinterpret_cast<char*>(words_.data()) + offset, &bits, bytes);
  }
  void add(const void* address) { add(reinterpret_cast<uintptr_t>(address), 8); }

  void* data() { return words_.data(); }
  size_t bytes() const { return words_.size() * 8; }

 private:
  std::vector<uint64_t> words_;
  int64_t size_ = 0;
};

class OnNpu : public runtime::Executable {
 public:
  OnNpu(const Program& program, const Formulas& formulas, const std::string& source)
      : program_(program),
        formulas_(formulas),
        source_(source),
        binary_(build_binary(source, program.function.options.compile_flags)) {}

  std::string source() const override { return source_; }

  void run(const runtime::Frame& frame) const override {
    const ir::Function& function = program_.function;
    const std::vector<int64_t> blocks = runtime::compute_all(formulas_.blocks, frame.scalars);
    for (size_t index = 0; index < blocks.size(); ++index) {
      if (blocks[index] <= most_blocks) continue;
      throw ArgumentValueError(concat(program_.kernels[index].name, " needs ", blocks[index],
                                      " blocks, and an NPU starts at most ", most_blocks,
                                      "\nhelp: let each block take several tiles, as with T.Persistent"));
    }

    DeviceSession session(acl_, runtime::npu_index(frame.device), frame.stream);
    PackedArguments arguments;
    for (size_t slot = 0; slot < frame.scalars.size(); ++slot) {
      const bool is_tensor = slot < function.parameters.size() && function.parameters[slot].tensor;
      const ir::Scalar& scalar = frame.scalars[slot];
      is_tensor ? arguments.add(frame.tensors[slot]) : arguments.add(scalar.to_bits(), ceil_div(bits(scalar.type), 8));
    }
    for (size_t index = 0; index < function.scratch.size(); ++index) {
      int64_t bytes = bits(function.scratch[index]->type) / 8;
      for (const runtime::Formula& extent : formulas_.tensors[function.parameters.size() + index].shape)
        bytes *= std::max<int64_t>(extent(frame.scalars), 0);
      void* const memory = session.allocate(bytes);
      const auto size = static_cast<size_t>(bytes);
      if (function.scratch[index]->storage->zeroed && size > 0)
        acl_.call("aclrtMemset", memory, size, int32_t{0}, size);
      arguments.add(memory);
    }

    void* const none = nullptr;
    const std::vector<void*>& entries = entries_on(frame.device);
    for (size_t index = 0; index < entries.size(); ++index) {
      const CoreKernel& kernel = program_.kernels[index];
      if (blocks[index] <= 0) continue;
      LaunchAttribute ub{.value = {static_cast<uint32_t>(kernel.bytes_in(Space::UB))}};
      LaunchConfig config{&ub, 1};
      acl_.call("aclrtLaunchKernelWithHostArgs", entries[index], static_cast<uint32_t>(blocks[index]), frame.stream,
                ub.value[0] > 0 ? &config : nullptr, arguments.data(), arguments.bytes(), none, size_t{0});
    }
  }

 private:
  // A binary stays loaded until the process ends, since a stream or a captured graph may still run it.
  const std::vector<void*>& entries_on(int device) const {
    const std::scoped_lock lock(mutex_);
    if (const auto found = entries_.find(device); found != entries_.end()) return found->second;
    void* loaded = nullptr;
    acl_.call("aclrtBinaryLoadFromData", binary_.data(), binary_.size(), static_cast<void*>(nullptr), &loaded);
    std::vector<void*> entries;
    for (const CoreKernel& kernel : program_.kernels)
      acl_.call("aclrtBinaryGetFunction", loaded, kernel.name.c_str(), &entries.emplace_back());
    return entries_[device] = std::move(entries);
  }

  const Program& program_;
  const Formulas& formulas_;
  std::string source_;
  std::string binary_;
  Acl acl_;
  mutable std::mutex mutex_;
  mutable std::map<int, std::vector<void*>> entries_;  // of the kernels, on each device
};

}  // namespace

std::unique_ptr<runtime::Executable> build_for_npu(const Program& program, const Formulas& formulas,
                                                   const std::string& source) {
  return std::make_unique<OnNpu>(program, formulas, source);
}

}  // namespace tilewright::ascend
