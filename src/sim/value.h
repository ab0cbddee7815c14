// What the lanes of a warp compute with. Each bit is either known, or comes from memory that nothing wrote.
#pragma once

#include <bit>
#include <cstdint>

namespace tilewright::sim {

constexpr int warp_size = 32;
using Lanes = uint32_t;  // a bit for each
constexpr Lanes all_lanes = ~Lanes{0};

constexpr Lanes only(int lane) { return Lanes{1} << lane; }
constexpr bool has(Lanes lanes, int lane) { return (lanes >> lane & 1) != 0; }
constexpr int first(Lanes lanes) { return std::countr_zero(lanes); }

// for (int lane : Each{lanes})
struct Each {
  Lanes rest;

  Each begin() const { return *this; }
  static Each end() { return {0}; }
  int operator*() const { return first(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const Each&) const = default;
};

// The read that first met unwritten data. Site 0 means that the data has not been read yet.
struct Origin {
  uint32_t site : 22;
  uint32_t thread : 10;
  uint32_t offset;  // in half bytes, within the site's storage
};

// Up to eight bytes.
struct Datum {
  uint64_t bits = 0;
  uint64_t unknown = 0;  // a mask of `bits`
  Origin origin{};
};

// One scalar for each lane. Integers are extended to 64 bits by their sign, and floats keep their own encoding.
// The arrays are left uninitialised, since most values are temporaries that use little of them.
struct Value {
  int spread = 0;     // 0 where lane 0 stands for all, and otherwise 31
  Lanes tainted = 0;  // the lanes with unknown bits; none in a uniform value
  uint64_t bits[warp_size];
  uint64_t unknown[warp_size];  // of tainted lanes
  Origin origin[warp_size];     // of tainted lanes

  bool uniform() const { return spread == 0; }
  uint64_t operator[](int lane) const { return bits[lane & spread]; }
  int64_t integer(int lane) const { return static_cast<int64_t>((*this)[lane]); }

  Datum get(int lane) const {
    return has(tainted, lane) ? Datum{bits[lane], unknown[lane], origin[lane]} : Datum{(*this)[lane]};
  }

  Value& set_uniform(uint64_t value) {
    spread = 0;
    tainted = 0;
    bits[0] = value;
    return *this;
  }

  // Forgets the contents, ready for `set`.
  Value& vary() {
    spread = warp_size - 1;
    tainted = 0;
    return *this;
  }

  // The value must not be uniform.
  void set(int lane, const Datum& datum) {
    bits[lane] = datum.bits;
    tainted &= ~only(lane);
    if (datum.unknown == 0) return;
    tainted |= only(lane);
    unknown[lane] = datum.unknown;
    origin[lane] = datum.origin;
  }

  // Takes `lanes` from `from` and keeps `kept`. Other lanes are lost.
  void assign(const Value& from, Lanes lanes, Lanes kept) {
    if (from.uniform() && (kept == 0 || (uniform() && bits[0] == from.bits[0]))) {
      set_uniform(from.bits[0]);
      return;
    }
    if (uniform()) {
      for (int lane : Each{kept}) bits[lane] = bits[0];
      vary();
    }
    for (int lane : Each{lanes}) set(lane, from.get(lane));
  }

  Lanes nonzero(Lanes lanes) const {
    if (uniform()) return bits[0] != 0 ? lanes : 0;
    Lanes result = 0;
    for (int lane : Each{lanes}) result |= static_cast<Lanes>(bits[lane] != 0) << lane;
    return result;
  }
};

}  // namespace tilewright::sim
