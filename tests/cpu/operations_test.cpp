// Each operation and conversion, in vectors and in scalars, against its reference meaning.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "cpu/native_kernel.h"
#include "ir/print.h"
#include "ir/traverse.h"

namespace tilewright::cpu {
namespace {

using namespace ir;

// Elements of any type, as they lie in memory.
struct Array {
  DType type;
  std::vector<uint8_t> bytes;

  Array(DType type, size_t size) : type(type), bytes(size * bits(type) / 8 + 8) {}

  Scalar get(size_t index) const {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[index * bits(type) / 8], sizeof word);
    return Scalar::from_bits(word >> (index * bits(type) % 8) & (~uint64_t{0} >> (64 - bits(type))), type);
  }
  void set(size_t index, uint64_t code) {
    if (bits(type) == 4) bytes[index / 2] |= (code & 15) << index % 2 * 4;
    std::memcpy(&bytes[index * bits(type) / 8], &code, bits(type) / 8);
  }
};

// Ties, limits and their neighbours in each format, then random bits.
std::vector<uint64_t> awkward_codes(DType type, size_t count) {
  std::vector<uint64_t> codes;
  const auto add = [&](const Expr& value) { codes.push_back(cast(value, type)->value.to_bits()); };
  for (const double x : {0.0,      0.5,         1.0,   1.5,     2.5,        3.0,     7.0,
                         31.0,     32.0,        64.0,  464.0,   65520.0,    0x1p31,  0x1p32,
                         0x1p63,   0x1p64,      1e300, 0x1p-25, 0x1.8p-127, 0x1p-10, 0x1.010000001p0,
                         HUGE_VAL, std::nan("")}) {
    add(real(x, DType::Float64));
    add(real(-x, DType::Float64));
  }
  add(Expr((int64_t{257} << 54) + 1));
  add(Expr((257 << 22) + 1));
  std::mt19937_64 random(static_cast<int>(type));
  while (codes.size() < count) {
    if (codes.size() % 2 == 0 && type != DType::Bool) codes.push_back(random());
    add(real(std::ldexp(static_cast<int>(random() % 8192) - 4096, -static_cast<int>(random() % 14)), DType::Float64));
  }
  return codes;
}

bool agree(const Scalar& a, const Scalar& b, bool ignore_sign_of_zero) {
  if (!is_float(a.type)) return a.integer == b.integer;
  if (std::isnan(a.real) || std::isnan(b.real)) return std::isnan(a.real) && std::isnan(b.real);
  return a.real == b.real && (ignore_sign_of_zero || std::signbit(a.real) == std::signbit(b.real));
}

// Checks formulas of `a`, `b` and `c` on many values of their type.
void check(const Var& a, const Var& b, const Var& c, const Exprs& formulas) {
  constexpr int kinds = 64;
  constexpr int size = kinds * kinds;
  const DType type = a->type;
  const std::vector<uint64_t> codes = awkward_codes(type, size);
  const bool are_unary = std::none_of(formulas.begin(), formulas.end(), [&](const Expr& f) { return uses(f, b); });
  Array input(type, 3 * size);
  for (int i = 0; i < size; ++i) {
    input.set(i, codes[are_unary ? i : i / kinds]);
    input.set(size + i, codes[i % kinds]);
    input.set(2 * size + i, codes[i]);
  }

  std::vector<Buffer> tensors = {tensor("input", type, {3, size})};
  std::vector<Array> outputs;
  for (const Expr& formula : formulas) {
    tensors.push_back(tensor("output", formula->type, {2, size}));
    outputs.emplace_back(formula->type, 2 * size);
  }
  const Var i = variable("i");
  const auto compute = [&](int row) {
    Block body;
    for (const Var& var : {a, b, c}) body.push_back(stmt(Let{var, load({tensors[0], {body.size(), i}})}, nullptr));
    for (size_t f = 0; f < formulas.size(); ++f)
      body.push_back(stmt(Store{{tensors[f + 1], {row, i}}, formulas[f]}, nullptr));
    return body;
  };
  Block scalar_body = compute(1);
  scalar_body.push_back(stmt(Jump{Jump::Kind::Continue}, nullptr));  // which no vector loop holds
  const auto kernel = build_kernel(
      tensors, {stmt(Parallel{{i}, {size}, compute(0)}, nullptr), stmt(For{i, 0, size, scalar_body}, nullptr)});
  EXPECT_TRUE(bits(type) < 8 || kernel->source().find("tw_load(&input") != std::string::npos);
  std::vector<void*> addresses = {input.bytes.data()};
  for (Array& output : outputs) addresses.push_back(output.bytes.data());
  run(*kernel, addresses);

  for (size_t f = 0; f < formulas.size(); ++f) {
    for (int at = 0; at < size; ++at) {
      const Scalar values[] = {input.get(at), input.get(size + at), input.get(2 * size + at)};
      const std::optional<Scalar> expected =
          apply(formulas[f]->op, formulas[f]->type, {values, formulas[f]->operands.size()});
      if (!expected) continue;  // a division by zero need only return
      const bool is_choice = formulas[f].is(Op::Min) || formulas[f].is(Op::Max);
      const Scalar in_vector = outputs[f].get(at);
      const Scalar alone = outputs[f].get(size + at);
      if (agree(in_vector, *expected, is_choice) && agree(alone, *expected, is_choice)) continue;
      const auto text = [](const Scalar& value) { return to_text(constant(value)); };
      ADD_FAILURE() << to_text(formulas[f]) << " of " << text(values[0]) << ", " << text(values[1]) << " is "
                    << text(*expected) << ", not " << text(in_vector) << " and " << text(alone);
      break;
    }
  }
}

std::string type_name(const testing::TestParamInfo<DType>& param) { return std::string(name(param.param)); }

class ExactOperations : public testing::TestWithParam<DType> {};

TEST_P(ExactOperations, MatchTheReference) {
  const DType type = GetParam();
  const Exprs vars = {variable("a", type), variable("b", type), variable("c", type)};
  Exprs formulas;
  for (int code = static_cast<int>(Op::Add); code <= static_cast<int>(Op::IsInf); ++code) {
    const OpInfo& op = info(static_cast<Op>(code));
    const bool is_approximate = op.op == Op::Pow || (op.op >= Op::Atan2 && op.op <= Op::Erf && op.op != Op::Sqrt);
    const bool applies = op.domain == Domain::Bools ? type == DType::Bool
                                                    : op.domain != (is_float(type) ? Domain::Integers : Domain::Floats);
    if (applies && !is_approximate) formulas.push_back(make(op.op, Exprs(vars.begin(), vars.begin() + op.arity)));
  }
  check(vars[0], vars[1], vars[2], formulas);
}

INSTANTIATE_TEST_SUITE_P(Cpu, ExactOperations,
                         testing::Values(DType::Bool, DType::Int8, DType::UInt16, DType::Int32, DType::UInt32,
                                         DType::Int64, DType::UInt64, DType::Float16, DType::Float32, DType::Float64),
                         type_name);

class Conversions : public testing::TestWithParam<DType> {};

TEST_P(Conversions, MatchTheReference) {
  const Var a = variable("a", GetParam());
  Exprs formulas;
  for (int code = 0; code <= static_cast<int>(DType::Float64); ++code) {
    const auto to = static_cast<DType>(code);
    if (to == a->type) continue;
    formulas.push_back(cast(a, to));
    if (bits(to) == bits(a->type) && is_integer(a->type)) formulas.push_back(bitcast(a, to));
  }
  check(a, variable("b", a->type), variable("c", a->type), formulas);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Conversions,
                         testing::Values(DType::Bool, DType::Int4, DType::Int8, DType::UInt16, DType::Int32,
                                         DType::UInt32, DType::Int64, DType::UInt64, DType::Float4E2M1,
                                         DType::Float8E4M3, DType::Float8E5M2, DType::Float8E8M0, DType::BFloat16,
                                         DType::Float16, DType::Float32, DType::Float64),
                         type_name);

}  // namespace
}  // namespace tilewright::cpu
