#include <atomic>
#include <barrier>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <latch>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

namespace {

struct tw_memory {
  explicit tw_memory(size_t bytes) : block(std::calloc(bytes + 128, 1)) {
    if (!block) throw tw_failure{tw_machine_failed, "out of memory"};
    data = static_cast<char*>(block) + -reinterpret_cast<uintptr_t>(block) % 64;
  }
  tw_memory(const tw_memory&) = delete;
  ~tw_memory() { std::free(block); }

  void* block;
  char* data;
};

template <class Value>
unsigned long long tw_word(Value value) {
  unsigned long long word = 0;
  if constexpr (std::is_integral_v<Value>) word = value;
  if constexpr (!std::is_integral_v<Value>) std::memcpy(&word, &value, sizeof value);
  return word;
}
template <class... Values>
std::array<unsigned long long, sizeof...(Values)> tw_words(Values... values) {
  return {tw_word(values)...};
}

enum tw_threads {
  tw_thread_per_core,
  tw_one_thread,        // so that printed lines keep their order
  tw_thread_per_block,  // the blocks wait for each other
};

struct tw_kernel {
  tw_entry* entry;
  std::array<int, 3> grid;
  size_t arena_bytes;
  tw_threads threads;
};

class tw_launch {
 public:
  tw_launch(const tw_kernel& kernel, const unsigned long long* arguments)
      : kernel_(kernel),
        arguments_(arguments),
        blocks_(int64_t(kernel.grid[0]) * kernel.grid[1] * kernel.grid[2]),
        workers_(kernel.threads == tw_thread_per_block ? blocks_ : std::min(blocks_, cores())),
        barrier_(std::clamp<int64_t>(workers_, 1, most_workers)) {}

  void run() {
    if (blocks_ == 0) return;
    if (workers_ > most_workers) throw tw_failure{tw_machine_failed, "too many blocks wait for each other"};
    std::vector<std::thread> others;
    attempt([&] {
      others.reserve(workers_ - 1);
      for (int64_t index = 1; index < workers_; ++index) others.emplace_back([this, index] { work(index); });
    });
    started_.count_down();
    work(0);
    for (std::thread& other : others) other.join();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr int64_t most_workers = 4096;

  struct worker : tw_host {
    tw_launch& launch;
  };
  static tw_launch& of(tw_host* host) { return static_cast<worker*>(host)->launch; }

  int64_t cores() const {
    static const int64_t count = std::max(std::thread::hardware_concurrency(), 1U);
    return kernel_.threads == tw_one_thread ? 1 : count;
  }

  template <class Action>
  void attempt(Action action) {
    try {
      action();
    } catch (...) {
      const std::scoped_lock lock(failing_);
      if (!failure_) failure_ = std::current_exception();
      failed_ = true;
    }
  }

  void work(int64_t index) {
    const bool resident = kernel_.threads == tw_thread_per_block;
    if (resident) started_.wait();  // if a thread cannot start, none may wait for it
    worker self{{print, fail, sync_grid, poll, false}, *this};
    attempt([&] {
      const tw_memory arena(kernel_.arena_bytes);
      const int64_t chunk = resident ? 1 : std::clamp<int64_t>(blocks_ / (64 * workers_), 1, 1024);
      // Each worker has a first chunk of its own, and then takes what is left.
      for (int64_t first = index * chunk; first < blocks_ && !failed_; first = (workers_ + taken_++) * chunk) {
        kernel_.entry(&self, arguments_, kernel_.grid.data(), arena.data, first, std::min(first + chunk, blocks_));
      }
    });
    if (resident) barrier_.arrive_and_drop();
  }

  static void print(tw_host*, const char* format, ...) {
    va_list values;
    va_start(values, format);
    std::vprintf(format, values);
    va_end(values);
  }
  static void fail(tw_host* host, const char* message) {
    of(host).attempt([&] { throw tw_failure{tw_assertion_failed, message}; });
    host->stopped = true;
  }
  static void sync_grid(tw_host* host) {
    of(host).barrier_.arrive_and_wait();
    host->stopped = of(host).failed_;
  }
  static void poll(tw_host* host) {
    if (of(host).kernel_.threads == tw_thread_per_block) std::this_thread::yield();
    host->stopped = of(host).failed_;
  }

  const tw_kernel& kernel_;
  const unsigned long long* arguments_;
  const int64_t blocks_;
  const int64_t workers_;
  std::barrier<> barrier_;
  std::latch started_{1};
  std::atomic<int64_t> taken_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex failing_;
  std::exception_ptr failure_;
};

}  // namespace
