// Programs, kernels, loops and branches. Each calls its body once, to record it.
#pragma once

#include "tilewright/program.h"
#include "tilewright/tile/value.h"

namespace tilewright::tile {

struct Options {
  bool fast_math = false;  // approximate functions and division, and subnormals flushed to zero
};

namespace detail {

// A borrowed lambda that takes up to four Values.
class Body {
 public:
  template <class Lambda>
  Body(const Lambda& lambda) : lambda_(&lambda) {
    adopt<Lambda>(std::make_index_sequence<arity<Lambda>()>());
  }
  void operator()(const std::vector<Value>& values = {}) const;

 private:
  template <class Lambda, class... Values>
  static constexpr size_t arity() {
    if constexpr (std::is_invocable_v<const Lambda&, const Values&...>) {
      return sizeof...(Values);
    } else if constexpr (sizeof...(Values) < 4) {
      return arity<Lambda, Value, Values...>();
    } else {
      static_assert(sizeof(Lambda) == 0, "a body takes one Value for each index, and at most four");
      return 0;
    }
  }
  template <class Lambda, size_t... Index>
  void adopt(std::index_sequence<Index...> /*indices*/) {
    count_ = sizeof...(Index);
    call_ = [](const void* lambda, [[maybe_unused]] const Value* values) {
      (*static_cast<const Lambda*>(lambda))(values[Index]...);
    };
  }

  const void* lambda_;
  size_t count_ = 0;
  void (*call_)(const void*, const Value*) = nullptr;
};

}  // namespace detail

// The body declares the parameters, and then launches kernels.
Program program(std::string_view name, const detail::Body& body, const Options& options = {},
                Here here = Here::current());

// The body takes the block's coordinates.
void kernel(const Operands& grid, const Operands& threads, const detail::Body& body);
Value thread_index(int axis = 0, Here here = Here::current());
// A hint: start the blocks in strips this many wide, so that neighbours share their operands in the cache.
void use_swizzle(int panel_size, Here here = Here::current());
// A hint: leave registers for this many blocks on each multiprocessor, and use the rest.
void annotate_min_blocks_per_sm(int blocks, Here here = Here::current());

// The block shares out the iterations, and each takes effect once. The body takes one index for each extent.
void parallel(const Operands& extents, const detail::Body& body);

// Each thread runs all the iterations, in order. `range` is a count, {start, stop} or {start, stop, step}.
void serial(const Operands& range, const detail::Body& body);
void unroll(const Operands& range, const detail::Body& body);
void vectorized(const Operands& range, const detail::Body& body);  // promises that the iterations are independent
void pipelined(const Operands& range, int stages, const detail::Body& body);  // lets loads run ahead
void loop(const detail::Body& body, Here here = Here::current());             // until loop_break
void loop_break(Here here = Here::current());
void loop_continue(Here here = Here::current());

// A branch that the kernel takes. Outside a kernel, it decides at each call whether kernels are launched.
void when(const Operand& condition, const detail::Body& body);
void when(const Operand& condition, const detail::Body& body, const detail::Body& otherwise);

}  // namespace tilewright::tile
