// How a program in the Ascend dialect is held in the IR. What is particular to it has a name that starts with
// "ascend.", which no user's function can have.
//
//   with T.Kernel(64):            ascend.core()
//     T.copy(A[i], tile)          ascend.load(&tile[0], &A[i], 1, 256, ...)
//     with T.SimdVF():            if ascend.simd():
//       y = T.simd.vexp(x, m)       ascend.vexp(&y[0], &x[0], &m[0])
//
// Tiles are shared memory, in row-major order. A register is a local buffer of 256 bytes, and a mask is one of 256
// bools. A kernel's second block index is that of the vector core within its AI core.
#pragma once

#include "ir/function.h"
#include "language/ascend/hardware.h"

namespace tilewright::ascend {

// The calls other than lane operations (lanes.h), and their arguments.
enum class Command : uint8_t {
  Core,         // (Cores::cube, Cores::vectors); starts each kernel of the dialect
  Reside,       // (tile, space); follows the allocation of a tile that is not in UB
  Versions,     // (tile, count)
  Load,         // a Transfer from GM to UB
  Store,        // and one back
  CopyMatrix,   // a MatrixCopy
  Multiply,     // a Product
  SetFlag,      // (from, to, id)
  WaitFlag,     // the same
  Lock,         // (pipe, id)
  Unlock,       // the same
  Drain,        // (pipe)
  Arrive,       // (pipe, id, meeting)
  AwaitCores,   // the same
  ThreadFence,  //
  Accumulate,   // (combiner, a zero of the type), or nothing to stop; a finished kernel has it in its copies
  Place,        // (tile, byte offset); only the back end makes it
};
ir::Call call_of(Command command, ir::Exprs arguments = {});
std::optional<Command> command_of(const ir::Stmt& statement);
inline const ir::Exprs& arguments_of(const ir::Stmt& call) { return call->as<ir::Call>()->arguments; }
template <class Enum>
ir::Expr encoded(Enum value) {
  return static_cast<int>(value);
}
template <class Enum>
Enum decoded(const ir::Expr& argument) {
  return static_cast<Enum>(ir::known(argument));
}
// The pipe that a command is queued on, if any.
std::optional<Pipe> pipe_of(const ir::Stmt& statement);
bool awaits_all_blocks(const ir::Stmt& statement);
// Of a copy to GM that combines atomically with what is there.
std::optional<ir::Combiner> combiner_of(const ir::Stmt& statement);

// Rows of consecutive elements. All of it lies within both buffers, and it is not empty.
struct Transfer {
  ir::Expr tile;    // addresses
  ir::Expr tensor;  //
  ir::Expr rows;
  ir::Expr length;
  ir::Expr tile_stride;  // in elements
  ir::Expr tensor_stride;
  ir::Expr cache;
  std::optional<ir::Combiner> combiner;
  ir::Expr pad;  // what a load writes up to the next 32 bytes; absent for junk

  static Transfer of(const ir::Stmt& call);
  ir::Exprs arguments() const;
};

// A copy to or from one of the cube's tiles, whose last two axes are its rows and columns.
struct MatrixCopy {
  enum class Split : uint8_t { None, Rows, Columns };

  ir::Expr to;  // addresses
  ir::Expr from;
  Space to_space;
  Space from_space;
  ir::Expr rows;  // as the target has them; both halves, if it is split
  ir::Expr columns;
  ir::Expr given_rows;  // a load from GM zeroes the rest
  ir::Expr given_columns;
  ir::Expr stride = 0;  // between the rows in GM or UB, in elements
  bool transposed = false;
  Split split = Split::None;  // between the two vector cores
  ir::Expr vector_core = 0;   // whose UB gets it, if it is not split
  ir::Expr cache = 0;
  std::optional<ir::Combiner> combiner;

  static MatrixCopy of(const ir::Stmt& call);
  ir::Exprs arguments() const;
};

// c += a * b. It leaves the rest of c's matrix undefined.
struct Product {
  ir::Expr c;  // addresses
  ir::Expr a;
  ir::Expr b;
  ir::Expr m;  // constant if the operands are in L1
  ir::Expr n;
  ir::Expr k;
  ir::Expr clear;
  bool transpose_a;
  bool transpose_b;
  bool from_l1;

  static Product of(const ir::Stmt& call);
  ir::Exprs arguments() const;
};

// The element this many rows and columns on from an address in a cube's tile.
ir::Element moved(const ir::Expr& address, const ir::Expr& rows, const ir::Expr& columns);
// An extent of a cube's tile, counted from the end, with its padding.
int64_t padded_extent(const ir::Storage& tile, int axis);

// `T.Cube()` and `T.Vector()` are branches on this.
ir::Expr side_mark(bool cube);
std::optional<bool> is_cube_side(const ir::Expr& condition);
std::optional<bool> is_cube_side(const ir::Stmt& statement);

// A vector function is a branch on one of these.
ir::Expr simt_mark(int threads);
ir::Expr simd_mark();

struct VectorFunction {
  int threads;  // 0 for SIMD
  const ir::Block& body;
};
std::optional<VectorFunction> vector_function(const ir::Stmt& statement);

bool is_dialect(const ir::Kernel& kernel);
bool is_dialect(const ir::Function& function);

// The cores of one block that have work.
struct Cores {
  bool cube = false;
  int vectors = 1;

  bool is_mixed() const { return cube && vectors > 0; }
};
Cores cores_of(const ir::Kernel& kernel);

// A storage on the chip.
struct Tile {
  ir::Storage storage;
  int64_t bytes;     // of one version, rounded up
  int versions = 0;  // as annotated, if it is
  Space space = Space::UB;
};
std::vector<Tile> tiles_of(const ir::Block& body);
std::vector<Tile> own_tiles_of(const ir::Block& body);  // not those that its vector functions allocate
bool has_simt(const ir::Block& body);

// Throws CompileError unless the tiles fit, with `more` bytes of UB beside them.
void check_room(const std::vector<Tile>& tiles, int64_t more, bool has_simt, const Location& where);

}  // namespace tilewright::ascend
