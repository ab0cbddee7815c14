// Memory that knows which of its bits were written.
#pragma once

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "sim/value.h"

namespace tilewright::sim {

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

// The system provides the pages of a large array only as they are touched.
template <class Item>
using Zeros = std::unique_ptr<Item[], Free>;

template <class Item>
Zeros<Item> zeros(int64_t count) {
  Zeros<Item> items(static_cast<Item*>(std::calloc(count + 1, sizeof(Item))));
  if (!items) throw std::bad_alloc();
  return items;
}

// Of 1, 2, 4 or 8 bytes.
inline uint64_t load_bits(const uint8_t* from, int size) {
  const auto load = [from](auto bits) -> uint64_t {
    std::memcpy(&bits, from, sizeof bits);
    return bits;
  };
  return size == 4 ? load(uint32_t{}) : size == 8 ? load(uint64_t{}) : size == 2 ? load(uint16_t{}) : *from;
}

inline void store_bits(uint8_t* to, int size, uint64_t bits) {
  const auto store = [to](auto narrow) { std::memcpy(to, &narrow, sizeof narrow); };
  switch (size) {
    case 1: return store(static_cast<uint8_t>(bits));
    case 2: return store(static_cast<uint16_t>(bits));
    case 4: return store(static_cast<uint32_t>(bits));
    default: return store(bits);
  }
}

constexpr uint64_t mask_of_bytes(int size) { return ~uint64_t{0} >> (64 - 8 * size); }

class Bytes {
 public:
  Bytes() = default;

  // Unwritten memory. It holds ones, which are a NaN in most float types, so that a use shows even unchecked.
  explicit Bytes(int64_t size) : owned_(zeros<uint8_t>(size)), data_(owned_.get()) {
    std::memset(data_, 0xff, size);
    track(size);
  }

  // Someone else's memory, all taken to be written until `track`.
  static Bytes borrow(void* data) {
    Bytes bytes;
    bytes.data_ = static_cast<uint8_t*>(data);
    return bytes;
  }

  void track(int64_t size) {
    known_ = zeros<uint8_t>(size);
    origins_ = zeros<Origin>(size / 4);
  }
  void stop_tracking() { known_.reset(); }

  uint8_t* data() const { return data_; }

  Datum read(int64_t at, int size) const {
    Datum datum{load_bits(data_ + at, size)};
    if (!known_) return datum;
    datum.unknown = ~load_bits(&known_[at], size) & mask_of_bytes(size);
    if (datum.unknown != 0) datum.origin = origins_[(at + std::countr_zero(datum.unknown) / 8) / 4];
    return datum;
  }

  bool holds(int64_t at, int size, uint64_t bits) const {
    return load_bits(data_ + at, size) == (bits & mask_of_bytes(size));
  }

  void write(int64_t at, int size, const Datum& datum) {
    store_bits(data_ + at, size, datum.bits);
    if (!known_) return;
    store_bits(&known_[at], size, ~datum.unknown);
    if (datum.unknown != 0) origins_[at / 4] = origins_[(at + size - 1) / 4] = datum.origin;
  }

  // Makes whole words unwritten again.
  void forget(int64_t at, int64_t size) {
    std::memset(data_ + at, 0xff, size);
    std::memset(&known_[at], 0, size);
    std::memset(&origins_[at / 4], 0, size / 4 * sizeof(Origin));
  }

 private:
  Zeros<uint8_t> owned_;
  uint8_t* data_ = nullptr;
  Zeros<uint8_t> known_;   // a bit for each bit
  Zeros<Origin> origins_;  // one for each word
};

}  // namespace tilewright::sim
