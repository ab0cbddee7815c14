// A function as vector cores run it, which is what the printer prints.
//
// A kernel's body is one core's scalar program. It declares each tile with a Place, holds all its flags, and runs each
// vector function by a Call of its name. In all bodies each access has one index, and guards are written out.
#pragma once

#include "analysis/effects.h"
#include "language/ascend/program.h"

namespace tilewright::ascend {

// Bytes of UB that hold one version of a tile.
struct Allotment {
  ir::Storage storage;
  int64_t offset;
  int64_t bytes;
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
  ir::Expr cores;  // of the function's scalars and sizes
  ir::Var core;
  std::vector<Routine> routines;
  std::vector<Allotment> tiles;
  int64_t ub_bytes = 0;
  analysis::StorageSet written;
  ir::Block body;
};

// Each kernel takes all the function's parameters, then its sizes, then its scratch.
struct Program {
  ir::Function function;
  std::vector<CoreKernel> kernels;
};

// Takes a kernel of the common language as one SIMT function for each block.
Program lower(const ir::Function& function);

struct Source {
  std::string text;
  std::vector<Location> origins;  // of each line, counted from 1
};
Source print(const Program& program);

}  // namespace tilewright::ascend
