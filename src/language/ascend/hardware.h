// The parts of an AI core of the Ascend 950, and their limits.
//
// An AI core is one cube core and two vector cores. Each runs a scalar program, which queues work on its other pipes:
//
//   cube:    GM -MTE2-> L1 -MTE1-> L0A, L0B -M-> L0C -FIX-> GM or UB
//   vector:  GM -MTE2-> UB -V-> UB -MTE3-> GM or L1
#pragma once

#include <cstdint>
#include <string_view>

#include "tilewright/dtype.h"

namespace tilewright::ascend {

constexpr int register_bytes = 256;
constexpr int block_bytes = 32;  // the unit in which UB is aligned
constexpr int most_threads = 2048;
constexpr int most_rows = 4095;  // of one transfer
constexpr int flags_per_pair = 8;
constexpr int locks_per_core = 32;
constexpr int cross_core_flags = 16;
constexpr int largest_cross_core_count = 15;

enum class Space : uint8_t { UB, L1, L0A, L0B, L0C, GM };
constexpr int tile_spaces = 5;

struct SpaceInfo {
  std::string_view name;
  std::string_view qualifier;  // of a pointer to it in Ascend C
  int64_t kibibytes;
};
constexpr SpaceInfo spaces[] = {{"UB", "__ubuf__", 248}, {"L1", "__cbuf__", 512}, {"L0A", "__ca__", 64},
                                {"L0B", "__cb__", 64},   {"L0C", "__cc__", 256},  {"GM", "__gm__", 0}};
constexpr const SpaceInfo& about(Space space) { return spaces[static_cast<int>(space)]; }
constexpr bool is_cubes(Space space) { return space != Space::UB && space != Space::GM; }
// SIMT code takes part of UB for its cache.
constexpr int64_t capacity(Space space, bool has_simt) {
  return (space == Space::UB && has_simt ? 216 : about(space).kibibytes) * 1024;
}

// The cube holds a matrix in fractals of 16 rows, and transposes only squares of them. So both axes of its tiles are
// padded to a multiple of this. Sums of int8 are padded as int8 is.
constexpr int fractal_rows = 16;
constexpr int granule(DType type) { return type == DType::Int8 || type == DType::Int32 ? 32 : fractal_rows; }

// Both kinds of core have the pipes S and MTE2. The plain names are a vector core's.
enum class Pipe : uint8_t { S, V, MTE2, MTE3, MTE1, M, FIX, All, CubeS, CubeMTE2, CubeAll };
constexpr std::string_view pipe_names[] = {"PIPE_S",   "PIPE_V",   "PIPE_MTE2", "PIPE_MTE3", "PIPE_MTE1", "PIPE_M",
                                           "PIPE_FIX", "PIPE_ALL", "PIPE_S",    "PIPE_MTE2", "PIPE_ALL"};
constexpr std::string_view name_of(Pipe pipe) { return pipe_names[static_cast<int>(pipe)]; }
constexpr bool is_cubes(Pipe pipe) { return pipe > Pipe::MTE3 && pipe != Pipe::All; }
// The cube's pipe of that name, if it has one.
constexpr Pipe on_cube(Pipe pipe) {
  return pipe == Pipe::S ? Pipe::CubeS : pipe == Pipe::MTE2 ? Pipe::CubeMTE2 : pipe == Pipe::All ? Pipe::CubeAll : pipe;
}
// Transfers on one pipe overlap each other, while these finish one thing before the next.
constexpr bool keeps_order(Pipe pipe) {
  return pipe == Pipe::S || pipe == Pipe::CubeS || pipe == Pipe::V || pipe == Pipe::M;
}

// Who meets at a cross-core flag. The numbers are the vendor's.
enum class Meeting : uint8_t {
  SameKind = 0,     // all the cube cores of a launch, or all its vector cores
  BothVectors = 1,  // of one AI core
  CubeAndBoth = 2,
  CubeAndOne = 4,  // the cube adds 16 to the id for the second vector core
};

}  // namespace tilewright::ascend
