// Gathers what `explain` reports. None of it needs a GPU.
#pragma once

#include "cuda/ptxas.h"
#include "driver/compiled_function.h"
#include "sim/backend.h"

namespace tilewright::driver {

struct Explanation {
  gpu::Program program;
  std::string source;                      // CUDA
  std::vector<cuda::Resources> resources;  // one for each kernel, or none if there is no NVRTC
  std::vector<sim::Traffic> traffic;       // if the latest call was simulated as this chip
};

// Explains the variant that ran last as a GPU would run it, whatever the function's own target. The chip is `chip`, or
// else the function's, or Hopper.
Explanation explain(const CompiledFunction& compiled, std::optional<gpu::Chip> chip);

// Where the elements of a tile are, for its first rows and columns. All axes but the last count as rows.
struct Picture {
  struct Cell {
    int holder = -1;    // the first thread that holds the element, or its bank
    int64_t place = 0;  // its slot in that thread, or its byte in shared memory
    int copies = 0;
  };
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Cell> cells;  // row-major
};
Picture draw(const gpu::FragmentMap& fragment);
Picture draw(const gpu::SharedTile& tile);

}  // namespace tilewright::driver
