// Checked accesses to registers, shared memory and global memory.
//
// An address counts bytes: within a thread's registers, within the block's shared memory, or in the host's memory.
#pragma once

#include "sim/block.h"

namespace tilewright::sim {

constexpr int64_t nowhere = -1;  // the address of a stray access that is not reported

// Up to eight bytes, for one thread.
struct Request {
  Block& block;
  const Site& site;
  int thread;
  int64_t address;
  int size;
  Nibbles nibbles = (1U << 2 * size) - 1;  // that it uses: all, but for a four-bit element

  // The same request, for the first of `some` alone.
  Request narrowed(Nibbles some) const {
    const int at = std::countr_zero(some);
    return {block, site, thread, address + at / 2, 1, 1U << at % 2};
  }
  uint64_t mask() const { return nibbles == 1 ? 0x0f : nibbles == 2 ? 0xf0 : mask_of_bytes(size); }

  Warp& warp() const { return block.warps[thread / warp_size]; }
  int lane() const { return thread % warp_size; }
};

struct Located {
  const Site* site;
  bool uniform;  // all lanes have one address
  Addresses addresses;

  int64_t at(int lane, int64_t offset) const { return addresses[lane] == nowhere ? nowhere : addresses[lane] + offset; }
  Request request(const Step& step, int lane, int size, int64_t offset = 0) const {
    return {step.block, *site, step.warp.thread(lane), at(lane, offset), size};
  }
};

// Where each lane's access of `bytes` starts. Reports unknown, stray and misaligned addresses, and counts the cost.
// The alignment is `bytes` unless given.
Located locate(const Step& step, const Site& site, const Node& index, int64_t bytes, int alignment = 0);

inline Located locate(const Step& step, int place, int64_t bytes, int alignment = 0) {
  const Place& chosen = step.instruction.places[place];
  return locate(step, *chosen.site, chosen.index, bytes, alignment);
}

Datum read(const Request& request, Use use = Use::Read);
void write(const Request& request, const Datum& datum, Use use = Use::Write);
// Returns the old contents.
Datum update(const Request& request, ir::Combiner combiner, DType type, const Datum& value);

// The same for each of the step's lanes, `offset` bytes past its address. The value must not be uniform to be read
// into.
void read_all(const Step& step, const Located& place, int size, Value& value, int64_t offset = 0);
void write_all(const Step& step, const Located& place, int size, const Value& value, int64_t offset = 0);

// A copy into shared memory claims its bytes when it starts, and fills them when it completes. A bulk store's `read`
// stays in flight until it is settled.
void claim(const Request& request);
void land(const Request& request, const Datum& datum, const Stamp& completion);
void settle(const Request& request, Use use, const Stamp& completion);

inline Stamp stamp_of(int thread, Time time) {
  return {time, only(thread % warp_size), static_cast<uint16_t>(thread - thread % warp_size)};
}

// The tensor that holds a global address, if the call has one.
Tensor* tensor_at(Call& call, const Site& site, int64_t address);

}  // namespace tilewright::sim
