#include <cmath>
#include <numbers>

#include "language/builder.h"
#include "language/control.h"
#include "language/math.h"
#include "language/memory.h"

namespace tilewright::language {
namespace {

using ir::Op;

// The words of a generator's state. `batch` holds the four numbers of the current counter.
constexpr int key = 0, counter = 2, batch = 6, taken = 10, words = 11;

ir::Expr word_of(int64_t number) { return ir::integer(number, DType::UInt32); }

Value state(const Value& word) {
  const Builder& b = builder();
  if (!b.random_state || !b.is_live(b.random_state->storage))
    refuse("there is no generator here\nhelp: call T.rng_init first");
  return element(b.random_state, {word});
}

void store_wide(int word, const Value& value) {
  const Value wide = builder().let(convert(value, DType::UInt64).expr, "wide");
  store(state(word), wide);
  store(state(word + 1), compute(Op::Shr, {wide, 32}));
}

void fill_batch() {
  for (int i = 0; i < 4; ++i) store(state(batch + i), state(counter + i));
  const ir::Expr round = ir::cast(begin_for(0, 10, 1, ir::LoopKind::Unrolled).expr, DType::UInt32);
  const auto product = [](int word, int64_t factor) {
    return builder().let(ir::cast(state(batch + word).expr, DType::UInt64) * ir::integer(factor, DType::UInt64),
                         "product");
  };
  const auto high = [](const ir::Expr& wide) { return ir::cast(compute(Op::Shr, {wide, 32}).expr, DType::UInt32); };
  const ir::Expr even = product(0, 0xD2511F53), odd = product(2, 0xCD9E8D57);
  store(state(batch + 0), high(odd) ^ state(batch + 1).expr ^ (state(key + 0).expr + round * word_of(0x9E3779B9)));
  store(state(batch + 2), high(even) ^ state(batch + 3).expr ^ (state(key + 1).expr + round * word_of(0xBB67AE85)));
  store(state(batch + 1), odd);
  store(state(batch + 3), even);
  end();
}

Value uniform(DType type) {
  ir::Expr whole = rng_bits().expr;
  int digits = 32;
  if (type == DType::Float64) {
    digits = 53;
    whole = ir::cast(whole, DType::UInt64) ^ compute(Op::Shl, {convert(rng_bits(), DType::UInt64), 21}).expr;
  }
  return ir::cast(whole, type) * ir::real(std::ldexp(1, -digits), type) + ir::real(std::ldexp(0.5, -digits), type);
}

}  // namespace

void rng_init(const Value& seed, const Value& sequence, const Value& offset) {
  Builder& b = builder();
  b.random_state = allocate(ir::Memory::Local, {words}, DType::UInt32, "generator");
  const ir::Kernel& kernel = b.kernel();
  const ir::Expr block = ir::cast(kernel.block[0], DType::Int64) +
                         kernel.grid[0] * (ir::cast(kernel.block[1], DType::Int64) + kernel.grid[1] * kernel.block[2]);
  const Value skipped = convert(as_index(offset, "an offset"), DType::UInt64);
  store_wide(key, as_index(seed, "a seed"));
  store_wide(counter, compute(Op::Shr, {skipped, 2}));
  store_wide(counter + 2,
             sequence.defined() ? as_index(sequence, "a sequence") : block * kernel.thread_count() + kernel.thread);
  store(state(taken), compute(Op::BitAnd, {skipped, 3}));
  fill_batch();
}

Value rng_bits() {
  Builder& b = builder();
  const Value used = state(taken), low = state(counter), high = state(counter + 1);
  begin_if(ir::eq(used.expr, 4));
  store(low, low.expr + 1);
  store(high, high.expr + ir::cast(ir::eq(low.expr, 0), DType::UInt32));
  store(used, 0);
  fill_batch();
  end();
  // Selects, unlike a run-time index, leave the state in registers.
  Value number = state(batch + 3);
  for (int i = 0; i < 3; ++i) number = select(ir::eq(used.expr, i), state(batch + i), number);
  const ir::Var result = b.provisional(b.let(number.expr, "random"));
  store(used, used.expr + 1);
  return result;
}

Value rng_real(Type type, bool normal) {
  if (type != Type(DType::Float32) && type != Type(DType::Float64)) refuse("random reals have 32 or 64 bits");
  const Value first = uniform(type.element);
  if (!normal) return first;
  const Value radius = compute(Op::Sqrt, {compute(Op::Mul, {-2, compute(Op::Log, {first})})});
  return compute(Op::Mul,
                 {radius, compute(Op::Sin, {compute(Op::Mul, {uniform(type.element), 2 * std::numbers::pi})})});
}

}  // namespace tilewright::language
