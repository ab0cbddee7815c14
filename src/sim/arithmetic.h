// Scalar operations on all lanes at once. `ir::apply` defines them; the common ones have quick paths here.
#pragma once

#include <span>

#include "ir/statements.h"
#include "sim/value.h"

namespace tilewright::sim {

uint64_t bits_of(const ir::Scalar& scalar);
ir::Scalar scalar_of(uint64_t bits, DType type);

// Turns the low bits of a word, as memory holds them, into the form that a Value has.
class Extender {
 public:
  explicit Extender(DType type) : shift_(64 - bits(type)), signed_(is_signed(type)) {}

  uint64_t operator()(uint64_t word) const {
    word <<= shift_;
    return signed_ ? static_cast<uint64_t>(static_cast<int64_t>(word) >> shift_) : word >> shift_;
  }

 private:
  int shift_;
  bool signed_;
};

struct Operand {
  const Value* value;
  DType type;
};

// Computes `lanes` of `result`, and which of their bits are unknown. Returns the lanes that divided by zero, or
// whose known operands overflowed int32 or int64.
Lanes compute(ir::Op op, DType type, std::span<const Operand> operands, Lanes lanes, Value& result);

// The step of an atomic update.
Datum combine(ir::Combiner combiner, DType type, const Datum& old, const Datum& value);

// The value of each encoding of a type of 8 or 16 bits.
const float* decoding_table(DType type);

}  // namespace tilewright::sim
