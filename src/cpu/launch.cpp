#include "cpu/launch.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdarg>
#include <exception>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "cpu/bytes.h"
#include "cpu/prelude/pool.h"
#include "runtime/backend.h"
#include "support/function_ref.h"
#include "support/printf.h"

namespace tilewright::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto interrupt_period = std::chrono::milliseconds(50);
constexpr int64_t most_resident_blocks = 4096;  // more than any GPU holds
constexpr int64_t largest_kept_arena = int64_t{64} << 20;
constexpr size_t output_buffer_bytes = 1 << 16;

class Launch {
 public:
  Launch(const Kernel& kernel, tw_entry* entry, const unsigned long long* arguments, const std::array<int, 3>& grid)
      : kernel_(kernel), entry_(entry), arguments_(arguments), grid_(grid) {
    if (__builtin_mul_overflow(int64_t{grid[0]} * grid[1], grid[2], &blocks_)) {
      throw KernelFault(describe(kernel.where, "error", "the grid has more than 2^63 blocks"));
    }
    unfinished_ = blocks_;
  }

  void run() {
    if (waits()) {
      run_resident();
    } else {
      // Printing on one thread keeps the lines in order with no need to hold them back.
      const int64_t threads = kernel_.prints || blocks_ == 1 ? 1 : std::min<int64_t>(tw_pool::usable_cores(), blocks_);
      chunk_ = std::clamp<int64_t>(blocks_ / (64 * threads), 1, 1024);
      tw_pool::share(static_cast<int>(threads) - 1, [&] { work(); });
    }
    for (const auto& [block, text] : held_output_) runtime::write_output(text);
    if (error_) std::rethrow_exception(error_);
  }

 private:
  // One thread's part in the launch.
  struct Worker : tw_host {
    Launch& launch;
    int64_t block = 0;  // the first of those that it is running
    std::string output;
    Clock::time_point next_check = Clock::now() + interrupt_period;
  };

  bool waits() const { return kernel_.syncs || kernel_.spins; }

  // Blocks that wait for each other get a thread each.
  void run_resident() {
    if (kernel_.syncs && blocks_ > most_resident_blocks) {
      throw KernelFault(
          describe(kernel_.where, "error",
                   concat("a grid barrier needs all ", blocks_, " blocks to run at once, but at most ",
                          most_resident_blocks, " can\nhelp: launch fewer blocks, and loop over the tiles")));
    }
    std::vector<std::thread> threads;
    try {
      while (threads.size() + 1 < std::min(blocks_, most_resident_blocks) && next_ < blocks_) {
        threads.emplace_back([&] { work(); });
      }
    } catch (const std::system_error& error) {
      stop(0, std::make_exception_ptr(TargetError(concat("cannot start a thread for each block: ", error.what()))));
    }
    work();
    // Only this thread hears of an interrupt, so it must not sleep through one.
    Worker idle{{}, *this};
    std::unique_lock lock(mutex_);
    wait(idle, lock, [&] { return unfinished_ == 0; });
    lock.unlock();
    for (std::thread& thread : threads) thread.join();
  }

  void work() {
    // A callback may launch another kernel on this thread, so the arena is taken out while it is in use.
    static thread_local Bytes spare;
    Bytes arena = std::move(spare);
    Worker worker{{print, fail, sync_grid, poll}, *this};
    attempt(worker, [&] {
      if (arena.size() < kernel_.arena_bytes) arena = Bytes(kernel_.arena_bytes);
      while (!stopped_ && (worker.block = next_.fetch_add(chunk_)) < blocks_) {
        entry_(&worker, arguments_, grid_.data(), arena.data(), worker.block, std::min(worker.block + chunk_, blocks_));
        if (!worker.output.empty()) flush(worker);
        if (waits()) finish_block();
        check_interrupt(worker);
      }
    });
    if (arena.size() <= largest_kept_arena) spare = std::move(arena);
  }

  // Exceptions cannot pass through generated code or the pool.
  void attempt(Worker& worker, FunctionRef<void()> action) {
    try {
      action();
    } catch (...) {
      stop(worker.block, std::current_exception());
      worker.stopped = true;
    }
  }

  // Of several errors the earliest block's is kept, so that it does not depend on timing.
  void stop(int64_t block, std::exception_ptr error) {
    const std::scoped_lock lock(mutex_);
    if (!error_ || block < error_block_) {
      error_ = std::move(error);
      error_block_ = block;
    }
    stopped_ = true;
    changed_.notify_all();
  }

  void flush(Worker& worker) {
    const std::string text = std::exchange(worker.output, {});
    if (kernel_.prints && !waits()) return runtime::write_output(text);
    const std::scoped_lock lock(mutex_);
    held_output_[worker.block] += text;
  }

  void check_interrupt(Worker& worker) {
    if (Clock::now() < worker.next_check) return;
    worker.next_check = Clock::now() + interrupt_period;
    attempt(worker, [] { runtime::check_interrupt(); });
  }

  void wait(Worker& worker, std::unique_lock<std::mutex>& lock, FunctionRef<bool()> is_over) {
    while (!changed_.wait_for(lock, interrupt_period, [&] { return stopped_ || is_over(); })) {
      lock.unlock();
      check_interrupt(worker);
      lock.lock();
    }
    worker.stopped = stopped_;
  }

  // The grid barrier does not wait for blocks that have ended.
  void finish_block() {
    const std::scoped_lock lock(mutex_);
    --unfinished_;
    open_barrier_if_full();
  }

  void open_barrier_if_full() {
    if (arrived_ < unfinished_) return;
    arrived_ = 0;
    ++phase_;
    changed_.notify_all();
  }

  static void print(tw_host* host, const char* format, ...) {
    auto& worker = *static_cast<Worker*>(host);
    va_list values;
    va_start(values, format);
    worker.launch.attempt(worker, [&] {
      worker.output += printf_text(format, values);
      if (worker.output.size() < output_buffer_bytes) return;
      worker.launch.flush(worker);
      worker.launch.check_interrupt(worker);
    });
    va_end(values);
  }

  static void fail(tw_host* host, const char* message) {
    auto& worker = *static_cast<Worker*>(host);
    worker.launch.attempt(worker, [&] { throw KernelFault(message); });
  }

  static void sync_grid(tw_host* host) {
    auto& worker = *static_cast<Worker*>(host);
    Launch& launch = worker.launch;
    std::unique_lock lock(launch.mutex_);
    const int64_t phase = launch.phase_;
    ++launch.arrived_;
    launch.open_barrier_if_full();
    launch.wait(worker, lock, [&] { return launch.phase_ != phase; });
  }

  static void poll(tw_host* host) {
    auto& worker = *static_cast<Worker*>(host);
    if (worker.launch.kernel_.spins) std::this_thread::yield();
    worker.launch.check_interrupt(worker);
    worker.stopped = worker.launch.stopped_;
  }

  const Kernel& kernel_;
  tw_entry* entry_;
  const unsigned long long* arguments_;
  std::array<int, 3> grid_;
  int64_t blocks_ = 0;
  int64_t chunk_ = 1;  // the blocks that a thread takes at a time
  std::atomic<int64_t> next_ = 0;
  std::atomic<bool> stopped_ = false;

  std::mutex mutex_;  // guards the rest
  std::condition_variable changed_;
  int64_t unfinished_ = 0;
  int64_t arrived_ = 0;
  int64_t phase_ = 0;
  std::map<int64_t, std::string> held_output_;
  std::exception_ptr error_;
  int64_t error_block_ = 0;
};

}  // namespace

void launch(const Kernel& kernel, tw_entry* entry, const unsigned long long* arguments,
            const std::array<int, 3>& grid) {
  Launch(kernel, entry, arguments, grid).run();
}

}  // namespace tilewright::cpu
