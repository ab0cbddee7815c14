#include "tilewright/timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>

#include "cuda/events.h"
#include "tilewright/tensor.h"

namespace tilewright {
namespace {

constexpr int fewest_calls = 5;
constexpr double most_calls = 100000;

class Timer {
 public:
  Timer(const std::function<void()>& work, const TimingOptions& options)
      : work_(work), options_(options), filler_(DType::UInt8, {options.flush_bytes}, options.device) {
    filler_.zero(options.stream);
  }

  // The milliseconds of each call. `total` includes the flushes, which spend the budget too.
  struct Calls {
    std::vector<double> each;
    double total = 0;
  };
  Calls time(int count) const { return options_.device == host_memory ? time_on_host(count) : time_on_gpu(count); }

 private:
  Calls time_on_host(int count) const {
    using Clock = std::chrono::steady_clock;
    const auto since = [](Clock::time_point start) {
      return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    };
    constexpr int64_t cache_line = 64;
    Calls calls;
    const Clock::time_point first = Clock::now();
    for (int call = 0; call < count; ++call) {
      // A plain fill this large would bypass the cache.
      for (int64_t byte = 0; byte < options_.flush_bytes; byte += cache_line) ++filler_.data<uint8_t>()[byte];
      const Clock::time_point start = Clock::now();
      work_();
      calls.each.push_back(since(start));
    }
    calls.total = since(first);
    return calls;
  }

  Calls time_on_gpu(int count) const {
    std::deque<cuda::Event> events;
    for (int event = 0; event < 2 * count + 1; ++event) events.emplace_back(options_.device);
    events.front().record(options_.stream.handle);
    for (size_t start = 1; start < events.size(); start += 2) {
      filler_.zero(options_.stream);
      events[start].record(options_.stream.handle);
      work_();
      events[start + 1].record(options_.stream.handle);
    }
    Calls calls{.total = events.front().milliseconds_until(events.back())};
    for (size_t start = 1; start < events.size(); start += 2) {
      calls.each.push_back(events[start].milliseconds_until(events[start + 1]));
    }
    return calls;
  }

  const std::function<void()>& work_;
  const TimingOptions& options_;
  Tensor filler_;
};

}  // namespace

Timing measure(const std::function<void()>& work, const TimingOptions& options) {
  work();  // it may compile or load
  const Timer timer(work, options);
  const double estimate = std::max(timer.time(fewest_calls).total / fewest_calls, 1e-6);
  const auto calls_in = [&](double budget, double fewest) {
    return static_cast<int>(std::fmin(std::fmax(std::ceil(budget / estimate), fewest), most_calls));
  };
  timer.time(calls_in(options.warmup_milliseconds, 1));
  Timing timing{timer.time(calls_in(options.milliseconds, fewest_calls)).each};
  std::sort(timing.milliseconds.begin(), timing.milliseconds.end());
  return timing;
}

}  // namespace tilewright
