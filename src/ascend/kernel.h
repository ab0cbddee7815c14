// A function as AI cores run it, which is what the printer prints.
//
// A kernel has a scalar program for each kind of core. Each declares each tile with a Place, holds all its flags, and
// runs each vector function by a Call of its name. In all bodies each access has one index, and guards are written out.
#pragma once

#include <map>

#include "analysis/effects.h"
#include "language/ascend/program.h"

namespace tilewright::ascend {

// Starts the name of a Call or a Foreign that is printed as it stands.
constexpr std::string_view vendor_prefix = "ascend.c.";

// The bytes that hold one version of a tile.
struct Allotment {
  ir::Storage storage;
  int64_t offset;
  int64_t bytes;
  Space space = Space::UB;
};

// A vector function.
struct Routine {
  struct Pointer {
    ir::Storage outside;
    ir::Storage inside;  // what the body calls it
  };

  std::string name;
  Location where;
  int threads;  // 0 for SIMD
  ir::Var thread;
  std::vector<Pointer> pointers;
  std::vector<ir::Var> scalars;
  std::vector<Allotment> scratch;  // its own tiles
  ir::Block body;
};

struct CoreKernel {
  std::string name;
  Location where;
  Cores cores;
  ir::Expr blocks;  // of the function's scalars and sizes
  ir::Var block;
  ir::Var vector_core;  // within the block
  std::vector<Routine> routines;
  std::vector<Allotment> tiles;
  std::array<int64_t, tile_spaces> used{};
  analysis::StorageSet staging;  // the tiles that the compiler added
  analysis::StorageSet written;
  ir::Block cube_body;
  ir::Block vector_body;

  int64_t& bytes_in(Space space) { return used[static_cast<int>(space)]; }
  int64_t bytes_in(Space space) const { return used[static_cast<int>(space)]; }
};

// Each kernel takes all the function's parameters, then its sizes, then its scratch.
struct Program {
  ir::Function function;
  std::vector<CoreKernel> kernels;
};

// Takes a kernel of the common language as one SIMT function for each block.
Program lower(const ir::Function& function);

// The lines that end the report of a deadlock.
inline std::string help_for_deadlock(Cores cores) {
  const std::string help =
      "help: each wait needs its own set or release, and a cross-core one an arrival from each partner";
  if (!cores.is_mixed()) return help;
  return help +
         "\nhelp: with TL_ENABLE_AUTO_SCHEDULE on, the cube and the vector cores also wait for each other to use "
         "memory in the order written, so turn it off if each has its own loop";
}

struct Source {
  std::string text;
  std::vector<Location> origins;       // of each line, counted from 1
  std::map<int, Allotment> undefined;  // what the `tw_undefined` on a line is about
};
Source print(const Program& program);

}  // namespace tilewright::ascend
