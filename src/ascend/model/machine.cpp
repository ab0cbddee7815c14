#include "ascend/model/machine.h"

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <numeric>

#include "ascend/model/locals.h"
#include "ascend/model/meetings.h"
#include "ascend/model/memory.h"
#include "ascend/model/signals.h"
#include "ascend/model/threads.h"
#include "ir/traverse.h"
#include "runtime/backend.h"
#include "support/numbers.h"
#include "support/printf.h"
#include "support/text.h"

namespace tilewright::ascend {
namespace {

constexpr int pipe_count = static_cast<int>(Pipe::All);
constexpr size_t queue_depth = 1024;
constexpr size_t most_resident_blocks = 1024;
constexpr int64_t most_polls = 1 << 28;  // by loops with no bound, in one piece of work

struct Work {
  std::function<bool(const Event&, Clock&)> attempt;  // false if it must wait
  int line;
  int64_t number;  // in the order of issue
  Clock issued;    // what the scalar program knew when it queued this
  Rounds rounds;   // and how far it had come
};

struct Queue {
  std::deque<Work> work;
  int64_t time = 0;
  Clock clock;
};

struct Core {
  CoreId id;
  BlockMemory& memory;
  Fiber program;
  Signals signals;
  std::array<Queue, pipe_count> pipes;
  Rounds rounds;

  Queue& scalar() { return pipes[0]; }
  bool is_idle() const {
    return program.has_ended() &&
           std::all_of(pipes.begin(), pipes.end(), [](const Queue& q) { return q.work.empty(); });
  }
};

struct RunningBlock {
  BlockMemory memory;
  std::list<Core> cores;
};

size_t stack_bytes(const CoreKernel& kernel) {
  size_t bytes = size_t{256} << 10;
  const auto add = [&](const ir::Stmt& statement) {
    if (statement->is<ir::Allocate>()) bytes += ir::bytes_of(statement->as<ir::Allocate>()->buffer->storage);
  };
  ir::walk(kernel.cube_body, add);
  ir::walk(kernel.vector_body, add);
  for (const Routine& routine : kernel.routines) ir::walk(routine.body, add);
  return bytes;
}

class Machine final : public tw_machine {
 public:
  explicit Machine(const Launch& launch)
      : launch_(launch), stack_bytes_(stack_bytes(launch.kernel)), threads_(stack_bytes_, thread), meetings_(launch) {}

  // A block starts only once the earlier ones have ended or are stuck.
  void run() {
    std::list<RunningBlock> blocks;
    for (int next = 0; next < launch_.blocks || !blocks.empty();) {
      bool moved = false;
      for (RunningBlock& each : blocks) {
        for (Core& core : each.cores) moved |= advance(core);
      }
      blocks.remove_if([&](const RunningBlock& each) { return has_ended(each); });
      if (moved) continue;
      if (next == launch_.blocks || blocks.size() == most_resident_blocks) report_deadlock(blocks.front());
      start(blocks.emplace_back(RunningBlock{BlockMemory(launch_, global_)}), next++);
    }
  }

  long access(const void* address, long bytes, tw_use use, int line) override {
    const long found = core_->memory.access(address, bytes, use, line);
    if (!running_) {
      core_->memory.commit({core_->id, Pipe::S, ++core_->scalar().time}, core_->scalar().clock);
    } else if (core_->memory.has_many_pending()) {
      core_->memory.commit(*running_, core_->pipes[static_cast<int>(running_->pipe)].clock);
    }
    return found;
  }
  void access_local(const void* address, long bytes, tw_use use, int line) override {
    if (const ir::StorageNode* unset = locals_.access(address, bytes, use == tw_writes))
      launch_.trial.undefined_reads.try_emplace(line, UndefinedRead{unset});
  }
  void undefine(void* start, int line) override {
    const Allotment& what = launch_.source.undefined.at(line);
    if (what.storage->memory == ir::Memory::Local) {
      std::memset(start, junk, what.bytes);
      locals_.declare(start, what);
    } else if (!running_) {
      ++core_->rounds[what.storage.get()];
    } else if (thread == 0) {  // which starts before the others
      core_->memory.lend(what);
    }
  }
  void check_aligned(const void* address, long unit, int line) override {
    core_->memory.check_aligned(address, unit, line);
  }
  void check_reach(const void* base, const void* address, int line) override {
    core_->memory.check_reach(base, address, line);
  }
  void fence(bool loads, bool stores) override { core_->memory.fence(loads, stores); }
  void fail(const char* message, int line) override { fault(launch_, core_->id, line, message); }
  unsigned short narrow(float value, bool is_bfloat) override {
    return encode_float(value, is_bfloat ? DType::BFloat16 : DType::Float16);
  }

  void poll() override {
    if (++polls_ % 4096 == 0) runtime::check_interrupt();
    if (polls_ > most_polls)
      fail("a loop does not end; the model cannot run one that waits for another core or thread", 0);
  }

  void print(const char* format, ...) override {
    va_list values;
    va_start(values, format);
    launch_.trial.output += printf_text(format, values);
    va_end(values);
  }

  void transfer(const tw_transfer& transfer, int line) override {
    issue(transfer.loads ? Pipe::MTE2 : Pipe::MTE3, line,
          [=, this](const Event&, Clock&) { return core_->memory.transfer(transfer, line), true; });
  }

  void queue(int pipe, void (*run)(const void*), const void* closure, long bytes, int threads, int line) override {
    const auto* start = static_cast<const char*>(closure);
    issue(static_cast<Pipe>(pipe), line,
          [=, this, held = std::vector<char>(start, start + bytes)](const Event& event, Clock& clock) {
            if (!threads_.run(std::max(threads, 1), [&] { run(held.data()); })) {
              fail("threads wait for each other at different places, which is a deadlock", barrier_line_);
            }
            core_->memory.end_function(event, clock);
            return true;
          });
  }

  void linger() override { running_->lingers = true; }

  void sync_threads(int line) override {
    barrier_line_ = line;
    threads_.meet_all();
  }
  const unsigned long long* exchange(unsigned long long value, int line) override {
    barrier_line_ = line;
    return threads_.exchange(value);
  }

  void signal(tw_signal kind, int pipe, int other, int id, int line) override {
    const int64_t issued = core_->scalar().time, ticket = kind == tw_lock ? core_->signals.take_ticket(id) : 0;
    issue(pipe == pipe_count ? Pipe::S : static_cast<Pipe>(pipe), line, [=, this](const Event& event, Clock& clock) {
      Clock finished = clock;
      finished.learn(event);
      switch (kind) {
        case tw_set: return core_->signals.set({pipe, other, id}, event, finished, issued), true;
        case tw_wait: return core_->signals.wait({other, pipe, id}, event, clock);
        case tw_lock: return core_->signals.lock(id, ticket, event, clock);
        case tw_unlock: return core_->signals.unlock(id, event, finished), true;
        case tw_arrive: return meetings_.arrive(static_cast<Meeting>(other), id, event, finished), true;
        case tw_await_cores: return meetings_.pass(static_cast<Meeting>(other), id, event, clock);
        default: return (pipe < pipe_count || drain_all(finished)) && (clock = finished, true);
      }
    });
  }

 private:
  bool is_late() const { return launch_.trial.pace == Pace::Late; }

  void issue(Pipe pipe, int line, std::function<bool(const Event&, Clock&)> attempt) {
    Queue& queue = core_->pipes[static_cast<int>(pipe)];
    queue.work.push_back({std::move(attempt), line, ++issued_, core_->scalar().clock, core_->rounds});
    if (pipe == Pipe::S || !is_late() || queue.work.size() % queue_depth == 0) core_->program.suspend();
  }

  bool drain_all(Clock& clock) const {
    for (int pipe = 1; pipe < pipe_count; ++pipe) {
      const Queue& queue = core_->pipes[pipe];
      if (!queue.work.empty()) return false;
      clock.learn(queue.clock);
      clock.learn({core_->id, static_cast<Pipe>(pipe), queue.time});
    }
    return true;
  }

  bool step(Pipe pipe) {
    Queue& queue = core_->pipes[static_cast<int>(pipe)];
    if (queue.work.empty()) return false;
    const Work& work = queue.work.front();
    queue.clock.learn(work.issued);
    running_ = {core_->id, pipe, queue.time + 1, work.line};
    polls_ = 0;
    core_->memory.enter(work.rounds);
    const bool is_done = work.attempt(*running_, queue.clock);
    const Event event = *running_;
    running_.reset();
    if (!is_done) return false;
    core_->memory.commit(event, queue.clock);
    ++queue.time;
    queue.work.pop_front();
    return true;
  }

  // At the early pace, the oldest work that can run goes first. At the late one, the program does, and then the newest.
  bool take_one_step() {
    const auto& pipes = core_->pipes;
    const auto rank = [&](int pipe) { return pipes[pipe].work.empty() ? 0 : pipes[pipe].work.front().number; };
    const auto is_full = [](const Queue& queue) { return queue.work.size() >= queue_depth; };
    const bool can_issue = !core_->program.has_ended() && core_->scalar().work.empty();
    if (!can_issue || !is_late() || std::any_of(pipes.begin(), pipes.end(), is_full)) {
      std::array<int, pipe_count> order{};
      std::iota(order.begin(), order.end(), 0);
      std::sort(order.begin(), order.end(),
                [&](int a, int b) { return is_late() ? rank(a) > rank(b) : rank(a) < rank(b); });
      if (std::any_of(order.begin(), order.end(), [&](int pipe) { return step(static_cast<Pipe>(pipe)); })) return true;
    }
    if (!can_issue) return false;
    core_->memory.enter(core_->rounds);
    core_->program.resume();
    return true;
  }

  // Runs a core until it ends or is stuck, and says whether anything happened.
  bool advance(Core& chosen) {
    core_ = &chosen;
    chosen.memory.attend(chosen.id, *this);
    bool moved = false;
    for (; take_one_step(); moved = true) runtime::check_interrupt();
    return moved;
  }

  void start(RunningBlock& block, int index) {
    const Cores& cores = launch_.kernel.cores;
    for (const int part : {CoreId::cube, 0, 1}) {
      if (!cores.is_mixed() && part != (cores.cube ? CoreId::cube : 0)) continue;
      block.cores.push_back({{index, part}, block.memory, Fiber(stack_bytes_), Signals(launch_, {index, part})});
      block.cores.back().program.prepare([&] { launch_.entry(this, launch_.arguments); });
    }
  }

  bool has_ended(const RunningBlock& block) {
    if (!std::all_of(block.cores.begin(), block.cores.end(), std::mem_fn(&Core::is_idle))) return false;
    for (const Core& each : block.cores) each.signals.close();
    meetings_.close(block.cores.front().id.block);
    return true;
  }

  [[noreturn]] void report_deadlock(const RunningBlock& block) const {
    const Core& stuck = *std::find_if_not(block.cores.begin(), block.cores.end(), std::mem_fn(&Core::is_idle));
    int pipe = pipe_count - 1;
    while (stuck.pipes[pipe].work.empty()) --pipe;
    fault(launch_, stuck.id, stuck.pipes[pipe].work.front().line,
          concat(pipe_names[pipe], " waits here for ever, which is a deadlock\n",
                 help_for_deadlock(launch_.kernel.cores)));
  }

  const Launch& launch_;
  size_t stack_bytes_;
  Threads threads_;
  Meetings meetings_;
  Locals locals_;
  History& global_ = launch_.trial.histories.emplace_back();
  Core* core_ = nullptr;
  std::optional<Event> running_;  // unless the scalar program is
  int barrier_line_ = 0;
  int64_t polls_ = 0;
  int64_t issued_ = 0;
};

}  // namespace

void run_model(const Launch& launch) { Machine(launch).run(); }

}  // namespace tilewright::ascend
