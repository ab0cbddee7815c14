#include <dlfcn.h>

#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace {

namespace tw_cuda = tilewright::cuda;

inline const tw_cuda::Api& tw_api() {
  static const tw_cuda::Api functions = [] {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) throw tw_failure{tw_machine_failed, "there is no NVIDIA driver (libcuda.so.1)"};
    tw_cuda::Api found;
#define TILEWRIGHT_LOAD(name, version, ...)                                            \
  found.name = reinterpret_cast<decltype(found.name)>(dlsym(library, #name #version)); \
  if (!found.name) throw tw_failure{tw_machine_failed, "the NVIDIA driver is older than CUDA 12"};
    TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_LOAD)
#undef TILEWRIGHT_LOAD
    if (found.cuInit(0) != 0) throw tw_failure{tw_machine_failed, "the NVIDIA driver found no GPU"};
    return found;
  }();
  return functions;
}

inline void tw_cuda_check(tw_cuda::Result result, const char* action, const char* subject = "") {
  if (result == 0) return;
  const char* meaning = nullptr;
  tw_api().cuGetErrorString(result, &meaning);
  throw tw_failure{tw_machine_failed, std::string("cannot ") + action + subject + ": " + (meaning ? meaning : "error")};
}

inline bool tw_aligned(std::initializer_list<tw_tensor> tensors) {
  return std::all_of(tensors.begin(), tensors.end(), [](const tw_tensor& tensor) { return tensor.begin() % 16 == 0; });
}

inline std::array<unsigned, 3> tw_gpu_grid(int64_t x, int64_t y, int64_t z) {
  const std::array<int, 3> grid = tw_grid(x, y, z);
  tw_require(std::max(grid[1], grid[2]) <= 65535, "the grid's second or third extent is over 65535");
  return {unsigned(grid[0]), unsigned(grid[1]), unsigned(grid[2])};
}

// Makes the primary context of the tensors' GPU current for one call.
class tw_gpu {
 public:
  tw_gpu(std::initializer_list<tw_tensor> tensors, void* stream) : stream(stream) {
    for (const tw_tensor& tensor : tensors) {
      if (tensor.elements == 0) continue;
      int holder = -1;
      tw_api().cuPointerGetAttribute(&holder, tw_cuda::pointer_device_ordinal, tensor.begin());
      tw_require(holder >= 0, tensor.name, " is not in a GPU's memory");
      tw_require(index < 0 || index == holder, tensor.name, " is on another GPU than the tensors before it");
      index = holder;
    }
    if (index < 0 && tw_api().cuCtxGetDevice(&index) != 0) index = 0;

    static std::mutex opening;
    static std::map<int, opened> devices;
    const std::scoped_lock lock(opening);
    if (!devices.contains(index)) devices[index] = open();
    processors = devices[index].processors;
    pool = devices[index].pool;
    tw_cuda_check(tw_api().cuCtxPushCurrent(devices[index].context), "switch to the GPU");
  }
  tw_gpu(const tw_gpu&) = delete;
  ~tw_gpu() {
    tw_cuda::Handle popped;
    tw_api().cuCtxPopCurrent(&popped);
  }

  void* stream;
  int index = -1;
  int processors;
  tw_cuda::Handle pool;
  bool has_launched = false;

 private:
  struct opened {
    tw_cuda::Handle context;
    tw_cuda::Handle pool;
    int processors;
  };
  opened open() const {
    opened gpu;
    int device;
    const tw_cuda::PoolProperties properties{.device = index};
    uint64_t kept_bytes = 1 << 30;
    tw_cuda_check(tw_api().cuDeviceGet(&device, index), "find the GPU");
    tw_cuda_check(tw_api().cuDeviceGetAttribute(&gpu.processors, tw_cuda::processor_count, device), "query the GPU");
    tw_cuda_check(tw_api().cuDevicePrimaryCtxRetain(&gpu.context, device), "open the GPU");
    tw_cuda_check(tw_api().cuMemPoolCreate(&gpu.pool, &properties), "make a memory pool");
    tw_api().cuMemPoolSetAttribute(gpu.pool, tw_cuda::pool_release_threshold, &kept_bytes);
    return gpu;
  }
};

struct tw_scratch {
  tw_scratch(const tw_gpu& gpu, size_t bytes) : stream(gpu.stream), bytes(bytes) {
    if (bytes != 0) tw_cuda_check(tw_api().cuMemAllocFromPoolAsync(&address, bytes, gpu.pool, stream), "allocate");
  }
  tw_scratch(const tw_scratch&) = delete;
  ~tw_scratch() {
    if (address != 0) tw_api().cuMemFreeAsync(address, stream);
  }

  void zero() const {
    if (bytes != 0) tw_cuda_check(tw_api().cuMemsetD8Async(address, 0, bytes, stream), "zero memory");
  }

  void* stream;
  size_t bytes;
  tw_cuda::Address address = 0;
};

inline tw_cuda::Address tw_address(const void* tensor) { return reinterpret_cast<tw_cuda::Address>(tensor); }
inline tw_cuda::Address tw_address(const tw_scratch& scratch) { return scratch.address; }

// The lists come outermost axis first. An empty tensor is mapped as one zero, since no extent may be zero.
struct tw_map {
  tw_map(const tw_gpu& gpu, tw_cuda::Address address, int type, int element_bytes, int swizzle, tw_list shape,
         tw_list strides, tw_list box) {
    const bool empty = std::min(shape) <= 0;
    if (empty) {
      address = stand_in.emplace(gpu, 16).address;
      stand_in->zero();
    }
    std::array<uint64_t, 5> extents{}, stride_bytes{};
    std::array<uint32_t, 5> box_extents{}, steps{1, 1, 1, 1, 1};
    for (size_t inner = 0, axis = shape.size(); axis-- > 0; ++inner) {
      extents[inner] = empty ? 1 : shape.begin()[axis];
      stride_bytes[inner] = strides.begin()[axis] * element_bytes;
      if (extents[inner] == 1) stride_bytes[inner] = stride_bytes[inner] / 16 * 16 + 16;
      box_extents[inner] = uint32_t(box.begin()[axis]);
    }
    tw_cuda_check(tw_api().cuTensorMapEncodeTiled(
                      &encoded, tw_cuda::MapType(type), uint32_t(shape.size()), reinterpret_cast<void*>(address),
                      extents.data(), &stride_bytes[1], box_extents.data(), steps.data(), tw_cuda::interleave_none,
                      tw_cuda::MapSwizzle(swizzle), tw_cuda::l2_promotion_128, tw_cuda::fill_with_zeros),
                  "make a tensor map");
  }

  tw_cuda::EncodedMap encoded;
  std::optional<tw_scratch> stand_in;
};

// A cubin, which each GPU loads at its first launch.
class tw_module {
 public:
  struct kernel {
    const char* name;
    unsigned threads;
    unsigned shared_bytes;
    tw_cuda::Start start;
  };
  tw_module(const void* cubin, const char* chip, std::initializer_list<kernel> kernels,
            std::initializer_list<const char*> assertions)
      : cubin_(cubin), chip_(chip), kernels_(kernels), assertions_(assertions) {}

  template <class... Arguments>
  void launch(tw_gpu& gpu, size_t index, std::array<unsigned, 3> grid, const Arguments&... arguments) {
    if (grid[0] == 0) return;
    const std::scoped_lock lock(launching_);
    if (!loaded_.contains(gpu.index)) loaded_[gpu.index] = load();
    const loaded& module = loaded_[gpu.index];
    const tw_cuda::Handle function = module.functions[index];
    const auto [name, threads, shared, start] = kernels_[index];
    void* values[] = {const_cast<Arguments*>(&arguments)..., nullptr};
    const tw_cuda::LaunchConfiguration how{grid, {threads, 1, 1}, shared, gpu.stream};
    tw_cuda_check(tw_api().launch(function, how, start, gpu.has_launched, values), "launch ", name);
    gpu.has_launched = true;
    if (!assertions_.empty()) check_assertions(gpu, module.failed_assertion);
  }

 private:
  struct loaded {
    std::vector<tw_cuda::Handle> functions;
    tw_cuda::Address failed_assertion = 0;
  };

  loaded load() const {
    loaded result;
    tw_cuda::Handle module;
    tw_cuda_check(tw_api().cuModuleLoadData(&module, cubin_), "load code for ", chip_);
    for (const kernel& one : kernels_) {
      tw_cuda::Handle& function = result.functions.emplace_back();
      tw_cuda_check(tw_api().cuModuleGetFunction(&function, module, one.name), "load ", one.name);
      tw_cuda_check(tw_api().cuFuncSetAttribute(function, tw_cuda::max_dynamic_shared_bytes, int(one.shared_bytes)),
                    "give shared memory to ", one.name);
    }
    if (assertions_.empty()) return result;
    tw_cuda_check(tw_api().cuModuleGetGlobal(&result.failed_assertion, nullptr, module, "tw_failed_assert"), "load");
    return result;
  }

  // Waits for the kernel, unless a graph is being captured.
  void check_assertions(const tw_gpu& gpu, tw_cuda::Address flag) const {
    int capturing = 0;
    if (gpu.stream && tw_api().cuStreamIsCapturing(gpu.stream, &capturing) == 0 && capturing != 0) return;
    unsigned number = 0;
    tw_cuda_check(tw_api().cuMemcpyDtoHAsync(&number, flag, sizeof number, gpu.stream), "finish");
    tw_cuda_check(tw_api().cuMemsetD8Async(flag, 0, sizeof number, gpu.stream), "finish");
    tw_cuda_check(tw_api().cuStreamSynchronize(gpu.stream), "finish");
    if (number != 0) throw tw_failure{tw_assertion_failed, assertions_.at(number - 1)};
  }

  const void* cubin_;
  const char* chip_;
  std::vector<kernel> kernels_;
  std::vector<const char*> assertions_;
  std::mutex launching_;
  std::map<int, loaded> loaded_;  // by GPU
};

}  // namespace
