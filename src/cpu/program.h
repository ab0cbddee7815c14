// A function as the CPU runs it: for each kernel, the sequential code of one block.
//
// A body holds Let, Allocate, Store, If, For, Loop, Jump, Atomic, Print, Assert, grid Barriers, and Calls of the
// prelude. Each access has one index, the position in its storage, and needs no guard. Types narrower than 32 bits are
// only moved, selected and converted. A Vectorized loop runs over the lanes of one vector, in any order.
#pragma once

#include "ir/function.h"

namespace tilewright::cpu {

struct Tile {
  ir::Storage storage;
  int64_t offset;  // in the arena
};

struct Kernel {
  std::string name;  // of its `tw_entry` (prelude/host.h)
  Location where;
  std::array<ir::Expr, 3> grid;
  std::array<ir::Var, 3> block;
  std::vector<Tile> tiles;  // what no Allocate declares
  int64_t arena_bytes = 0;
  bool prints = false;
  bool syncs = false;  // holds a grid barrier
  bool spins = false;  // may wait in a loop for another block's atomic
  ir::Block body;
};

struct Program {
  ir::Function function;
  int lanes;  // the floats in a vector
  std::vector<Kernel> kernels;
};

Program lower(const ir::Function& function, ir::Assumptions assumptions, int lanes);

// One C++20 file for GCC or Clang, with no includes. It needs `required_flags` (compiler.h).
std::string print(const Program& program);

}  // namespace tilewright::cpu
