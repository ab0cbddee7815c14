// What the blocks of a launch have in common.
#pragma once

#include <atomic>

#include "runtime/backend.h"
#include "sim/code.h"
#include "sim/grid_history.h"
#include "sim/settings.h"
#include "sim/traffic.h"

namespace tilewright::sim {

// A parameter or scratch.
struct Tensor {
  ir::Buffer buffer;  // null for a scalar parameter
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t bytes = 0;
  Bytes memory;
  bool is_scratch = false;

  int64_t address() const { return reinterpret_cast<intptr_t>(memory.data()); }
  bool holds(int64_t at) const { return at >= address() && at < address() + bytes; }
};

struct Call {
  Call(const Code& code, const runtime::Frame& frame);

  const Code& code;
  Settings settings;
  std::vector<ir::Scalar> values;  // of Code::arguments
  std::vector<Tensor> tensors;
  std::vector<Cost> costs;  // by site
};

// A tensor map with its sizes known. Axes are outermost first.
struct BoundMap {
  const gpu::TensorMap& map;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // in bytes
};

struct Launch {
  Launch(Call& call, const KernelCode& code);

  int64_t blocks() const { return grid[0] * grid[1] * grid[2]; }
  std::array<int64_t, 3> position(int64_t block) const {
    return {block % grid[0], block / grid[0] % grid[1], block / grid[0] / grid[1]};
  }
  // The same for the program's own blocks.
  int64_t program_blocks() const;
  std::array<int64_t, 3> program_position(int64_t block) const;

  Call& call;
  const KernelCode& code;
  std::array<int64_t, 3> grid;
  std::vector<BoundMap> maps;
  std::vector<bool> may_change;  // for each tensor, and last for memory outside them all
  GridHistory history;
  std::atomic<int64_t> past_turns = 0;  // of persistent blocks, not counting the last of each
  std::atomic<int64_t> last_wanted;     // blocks numbered above this should stop
};

}  // namespace tilewright::sim
