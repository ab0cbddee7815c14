#include "sim/grid.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <list>
#include <map>
#include <thread>
#include <utility>

#include "analysis/effects.h"
#include "sim/reports.h"
#include "support/function_ref.h"
#include "support/text.h"

namespace tilewright::sim {
namespace {

using namespace std::chrono_literals;
using Status = Block::Status;

constexpr int64_t most_resident_blocks = 4224;  // an H100's 132 processors hold 32 each

// A thread with stack enough for the deepest expression, each level of which holds a few values.
class Worker {
 public:
  explicit Worker(FunctionRef<void()> job) : job_(job) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, size_t{64} << 20);
    const auto start = [](void* self) -> void* {
      static_cast<Worker*>(self)->job_();
      return nullptr;
    };
    const int error = pthread_create(&thread_, &attributes, start, this);
    pthread_attr_destroy(&attributes);
    if (error != 0) throw TargetError("the simulator cannot start a thread");
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { pthread_join(thread_, nullptr); }

 private:
  FunctionRef<void()> job_;
  pthread_t thread_{};
};

class Grid {
 public:
  explicit Grid(Launch& launch) : launch_(launch), kernel_(*launch.code.kernel), count_(launch.blocks()) {
    const int64_t sample = launch.call.settings.sampled_blocks;
    if (kernel_.cooperative && count_ > most_resident_blocks) {
      throw KernelFault(describe(kernel_.where, "error",
                                 concat("a grid barrier needs all blocks to be resident, and ", count_, " cannot be")));
    }
    if (sample != 0 && sample < count_ && !kernel_.cooperative && !analysis::may_wait_for_blocks(kernel_.body)) {
      tell_user(concat("running ", sample, " of the ", count_, " blocks of ", kernel_.name,
                       ", so its results are incomplete"));
      count_ = sample;
    }
  }

  void run() {
    {
      const auto job = [this] { work(); };
      std::list<Worker> workers;
      try {
        const int64_t cores = std::max(1U, std::thread::hardware_concurrency());
        for (int64_t i = 0; i < std::min(cores, count_); ++i) workers.emplace_back(job);
        supervise();
      } catch (...) {
        const std::lock_guard lock(mutex_);
        fail(-1, std::current_exception());
      }
    }
    if (failed_ != -1) {
      for (const Task& task : aside_) outputs_[task.ordinal] = task.block->output;
      for (const Task& task : at_barrier_) outputs_[task.ordinal] = task.block->output;
      for (const auto& [ordinal, text] : outputs_) {
        if (ordinal <= failed_ && !text.empty()) runtime::write_output(text);
      }
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Task {
    int64_t ordinal;  // among the blocks that run
    std::unique_ptr<Block> block;
    int64_t idle_since = -1;  // the count of changes that it has seen
  };

  // A sample is spread evenly and has the first and last blocks, where ragged edges are.
  int64_t number_of(int64_t ordinal) const {
    if (count_ == launch_.blocks() || ordinal == 0) return ordinal;
    return static_cast<int64_t>(static_cast<__int128>(ordinal) * (launch_.blocks() - 1) / (count_ - 1));
  }

  bool over() const { return running_ == 0 && (failure_ || finished_ == count_); }

  // Earlier blocks that are running go on, so that the fault reported does not depend on timing.
  void fail(int64_t ordinal, std::exception_ptr failure) {
    if (ordinal > failed_) return;
    failed_ = ordinal;
    failure_ = std::move(failure);
    launch_.last_wanted = ordinal < 0 ? -1 : number_of(ordinal);
    changed_.notify_all();
  }

  std::optional<Task> next_task() {
    const bool has_room = std::ssize(aside_) + std::ssize(at_barrier_) + running_ < most_resident_blocks;
    const bool may_start = started_ < count_ && has_room;
    // A busy block may be waiting too, in a way that does not show, so starting and resuming take turns.
    if (may_start && !std::exchange(resume_next_, true)) return Task{started_++};
    resume_next_ = false;
    const auto ready =
        std::find_if(aside_.begin(), aside_.end(), [&](const Task& task) { return task.idle_since != changes_; });
    if (ready == aside_.end()) return may_start ? std::optional(Task{started_++}) : std::nullopt;
    Task task = std::move(*ready);
    aside_.erase(ready);
    return task;
  }

  // Nothing runs, and nothing can.
  void pass_grid_barrier() {
    const Task& blamed = aside_.empty() ? at_barrier_.front() : aside_.front();
    try {
      if (!aside_.empty()) report_grid_deadlock(*blamed.block, Status::Idle);
      if (finished_ != 0) report_grid_deadlock(*blamed.block, Status::AtGridBarrier);
      uint32_t epoch = 0;
      for (const Task& task : at_barrier_) epoch = std::max(epoch, task.block->horizon.epoch);
      for (const Task& task : at_barrier_) {
        task.block->horizon = {epoch + 1, epoch};
        release(*task.block, Block::grid_barrier);
      }
      aside_.swap(at_barrier_);
    } catch (...) {
      fail(blamed.ordinal, std::current_exception());
    }
  }

  void run_task(Task task, std::unique_lock<std::mutex>& lock) {
    const int64_t changes_before = changes_;
    std::exception_ptr failure;
    std::optional<Status> status;
    int64_t progress = 0;
    ++running_;
    lock.unlock();
    try {
      if (!task.block) task.block = std::make_unique<Block>(launch_, number_of(task.ordinal));
      progress = task.block->progress;
      status = task.block->run();
    } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): an earlier failure stands
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    --running_;

    if (failure) fail(task.ordinal, failure);
    if (!task.block) return;
    if (task.block->progress != progress) ++changes_;
    if (status && *status != Status::Finished) {
      task.idle_since = *status == Status::Idle ? changes_before : -1;
      (*status == Status::AtGridBarrier ? at_barrier_ : aside_).push_back(std::move(task));
      return;
    }
    ++finished_;
    outputs_[task.ordinal] = std::move(task.block->output);
    for (size_t site = 0; site < task.block->costs.size(); ++site) launch_.call.costs[site] += task.block->costs[site];
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (!failure_ && finished_ < count_) {
      if (std::optional<Task> task = next_task()) {
        run_task(std::move(*task), lock);
      } else if (running_ == 0) {
        pass_grid_barrier();
      } else {
        changed_.wait(lock);
        continue;
      }
      changed_.notify_all();
    }
    ended_.notify_all();
  }

  void supervise() {
    const auto start = std::chrono::steady_clock::now();
    const int64_t total = count_ == launch_.blocks() ? launch_.program_blocks() : count_;
    std::chrono::seconds next_note = 10s;
    for (bool ended = false; !ended;) {
      std::string text;
      std::unique_lock lock(mutex_);
      ended = ended_.wait_for(lock, 50ms, [this] { return over(); });
      for (; !failure_ && outputs_.contains(written_); ++written_) text += outputs_.extract(written_).mapped();
      const int64_t finished = finished_ + launch_.past_turns;
      lock.unlock();

      if (!text.empty()) runtime::write_output(text);
      runtime::check_interrupt();
      if (!ended && std::chrono::steady_clock::now() - start >= next_note) {
        tell_user(concat(kernel_.name, " has finished ", finished, " of ", total, " blocks after ", next_note.count(),
                         " s", next_note == 10s ? "; set TILEWRIGHT_SIM_BLOCKS=8 to run only a sample" : ""));
        next_note += std::min(next_note, 60s);
      }
    }
  }

  Launch& launch_;
  const gpu::Kernel& kernel_;
  int64_t count_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable ended_;
  int64_t started_ = 0;
  int64_t running_ = 0;
  int64_t finished_ = 0;
  int64_t changes_ = 0;
  bool resume_next_ = false;
  std::list<Task> aside_;
  std::list<Task> at_barrier_;
  std::map<int64_t, std::string> outputs_;  // of finished blocks, until those before them have finished too
  int64_t written_ = 0;
  int64_t failed_ = INT64_MAX;  // the first block that failed, or -1 if the caller gave up
  std::exception_ptr failure_;
};

}  // namespace

void tell_user(std::string_view text) { std::fputs(concat("tilewright sim: ", text, "\n").c_str(), stderr); }

void run_grid(Launch& launch) {
  if (launch.blocks() != 0) Grid(launch).run();
}

}  // namespace tilewright::sim
