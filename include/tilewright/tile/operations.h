// Operations on tiles, and what threads do together.
#pragma once

#include "tilewright/tile/buffer.h"

namespace tilewright::tile {

// Between any memories and types. Elements past the source's edges arrive as zero, and those past the target's are
// dropped.
void copy(const Region& source, const Region& target);
void fill(const Region& target, const Operand& value);
inline void clear(const Region& target) { fill(target, 0); }

enum class GemmWarpPolicy : uint8_t { Square, FullRow, FullCol };
struct GemmOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  GemmWarpPolicy policy = GemmWarpPolicy::Square;
  Operand clear_accum = false;
};
// c += a * b
void gemm(const Region& a, const Region& b, const Region& c, const GemmOptions& options = {});

struct ReduceOptions {
  int axis = -1;
  bool clear = true;  // otherwise the target's old value takes part
};
void reduce_sum(const Region& source, const Region& target, const ReduceOptions& options = {});
void reduce_max(const Region& source, const Region& target, const ReduceOptions& options = {});
void reduce_min(const Region& source, const Region& target, const ReduceOptions& options = {});
void reduce_absmax(const Region& source, const Region& target, const ReduceOptions& options = {});
void reduce_abssum(const Region& source, const Region& target, const ReduceOptions& options = {});
void cummax(const Region& source, const Region& target, int axis = 0, bool reverse = false);
void cumsum(const Region& source, const Region& target, int axis = 0, bool reverse = false);
void finalize_reducer(const Buffer& reducer, Here here = Here::current());

// As in C++: a thread that acquires a value sees all that was written before its release.
enum class MemoryOrder : uint8_t { Relaxed, Acquire, Release, AcqRel, SeqCst };
// Each thread that gets here makes one update, and learns the old value.
Value atomic_add(const Element& target, const Operand& value, MemoryOrder order = MemoryOrder::Relaxed);
Value atomic_max(const Element& target, const Operand& value, MemoryOrder order = MemoryOrder::Relaxed);
Value atomic_min(const Element& target, const Operand& value, MemoryOrder order = MemoryOrder::Relaxed);
Value atomic_load(const Element& source, MemoryOrder order = MemoryOrder::SeqCst, Here here = Here::current());
void atomic_store(const Element& target, const Operand& value, MemoryOrder order = MemoryOrder::SeqCst);
// Adds a whole tile, pairing elements as `copy` does.
void atomic_add_tile(const Region& target, const Region& source);

Value shfl_sync(const Operand& value, const Operand& lane, int width = 32);
Value shfl_xor(const Operand& value, const Operand& distance, int width = 32);
Value shfl_up(const Operand& value, const Operand& distance, int width = 32);
Value shfl_down(const Operand& value, const Operand& distance, int width = 32);
Value any_sync(const Operand& condition);
Value all_sync(const Operand& condition);
Value ballot(const Operand& condition);
Value warp_reduce_sum(const Operand& value);
Value warp_reduce_max(const Operand& value);
Value warp_reduce_min(const Operand& value);

// Conflicting accesses to shared memory are ordered without these.
void sync_threads(Here here = Here::current());
void sync_warp(Here here = Here::current());
void sync_grid(Here here = Here::current());

void print(const Operand& value, std::string_view message = {});
void print_tile(const Region& tile, std::string_view message = {});
// A failure throws KernelFault from the call. Outside a kernel, it is checked before anything runs.
void device_assert(const Operand& condition, std::string_view message = {});
void assume(const Operand& condition);

}  // namespace tilewright::tile
