// Scalars, control flow, warps and grids.
#include <cmath>
#include <numeric>

#include "sim/arithmetic.h"
#include "sim/harness.h"

namespace tilewright::sim::testing {
namespace {

using namespace ir;
constexpr DType i32 = DType::Int32;

std::vector<uint64_t> edge_values(DType type) {
  std::vector<uint64_t> values;
  if (is_float(type)) {
    for (const double x : {0., -0., 1., -1., .3, 2.5, -7.75, 1e-40, 3e38, 1e10, HUGE_VAL, -HUGE_VAL, std::nan("")}) {
      values.push_back(encode_float(x, type));
    }
    return values;
  }
  const int64_t top = int64_t{1} << (bits(type) - 1);
  for (const int64_t x : std::initializer_list<int64_t>{0, 1, -1, 2, 3, 7, -7, 8, 31, 32, 100, top, ~top, INT32_MAX}) {
    values.push_back(wrap_integer(x, type));
  }
  return values;
}

bool overflows(Op op, const Scalar& left, const Scalar& right) {
  if (left.type != DType::Int32 && left.type != DType::Int64) return false;
  const __int128 x = left.integer, y = right.integer;
  const __int128 exact = op == Op::Add ? x + y : op == Op::Sub ? x - y : op == Op::Mul ? x * y : op == Op::Neg ? -x : 0;
  return exact != wrap_integer(static_cast<int64_t>(exact), left.type);
}

void expect_reference(Op op, DType from, DType to, int arity) {
  const std::vector<uint64_t> values = edge_values(from);
  Value left;
  left.vary();
  std::copy(values.begin(), values.end(), left.bits);
  for (const uint64_t bits : values) {
    Value right;
    right.set_uniform(bits);
    const Operand operands[] = {{&left, from}, {&right, from}, {&left, from}};
    Value result;
    const Lanes undefined = compute(op, to, std::span(operands, arity), only(values.size()) - 1, result);
    for (int lane = 0; lane < values.size(); ++lane) {
      const Scalar scalars[] = {scalar_of(values[lane], from), scalar_of(bits, from), scalar_of(values[lane], from)};
      const std::optional<Scalar> expected = apply(op, to, std::span(scalars, arity));
      ASSERT_EQ(has(undefined, lane), !expected || overflows(op, scalars[0], scalars[1]));
      if (!expected || (std::isnan(expected->real) && std::isnan(scalar_of(result[lane], to).real))) continue;
      ASSERT_EQ(result[lane], bits_of(*expected))
          << info(op).name << " " << name(from) << " to " << name(to) << " of " << values[lane] << ", " << bits;
    }
  }
}

TEST(SimScalars, EqualTheReference) {
  for (int f = 0; f <= static_cast<int>(DType::Float64); ++f) {
    const auto from = static_cast<DType>(f);
    for (int t = 0; t <= static_cast<int>(DType::Float64); ++t)
      expect_reference(Op::Cast, from, static_cast<DType>(t), 1);
    for (int o = static_cast<int>(Op::Add); o <= static_cast<int>(Op::IsInf); ++o) {
      const OpInfo& op = info(static_cast<Op>(o));
      const bool fits = op.domain == Domain::Numbers || (op.domain == Domain::Floats && is_float(from)) ||
                        (op.domain == Domain::Integers && !is_float(from)) ||
                        (op.domain == Domain::Bools && from == DType::Bool);
      if (fits) expect_reference(op.op, from, op.gives_bool ? DType::Bool : from, op.arity);
    }
  }
}

TEST(SimControl, LanesPartAndMeetAgain) {
  std::vector<int32_t> out(45, -1);
  std::vector<uint32_t> active(45);
  Harness k(45);
  const Array o = k.tensor("O", i32, out);
  const Array masks = k.tensor("M", DType::UInt32, active);
  const Array sum = k.local("sum", i32, 1);
  k.set(sum.at(0), 0);
  k.when(eq(k.tx, 3), [&] { k.add(Jump{Jump::Kind::Return}); });
  k.count(k.tx, [&](const Var& i) {
    k.when(eq(i % 3, k.tx % 2), [&] { k.add(Jump{Jump::Kind::Continue}); });
    k.when(i * i > k.tx * 20, [&] { k.add(Jump{Jump::Kind::Break}); });
    k.set(sum.at(0), sum[0] + i);
  });
  const Var mask = variable("mask", DType::UInt32);
  k.add(WarpOp{WarpOp::Kind::ActiveMask, mask});
  k.sync();
  k.set(o.at(k.tx), sum[0]);
  k.set(masks.at(k.tx), mask);
  ASSERT_EQ(k.fault(), "");
  for (int t = 0; t < 45; ++t) {
    int expected = 0;
    for (int i = 0; i < t && i * i <= t * 20; ++i) expected += i % 3 == t % 2 ? 0 : i;
    EXPECT_EQ(out[t], t == 3 ? -1 : expected) << t;
  }
  EXPECT_EQ(active[0], ~8U);
  EXPECT_EQ(active[44], 0x1fffU);
}

TEST(SimWarps, ExchangeAsCudaDoes) {
  using Kind = WarpOp::Kind;
  const auto exchange = [](Kind kind, int operand, int width) {
    std::vector<int64_t> out(32);
    Harness k(32);
    const bool votes = kind == Kind::Ballot || kind == Kind::Any || kind == Kind::All;
    const Var result = variable("r", kind < Kind::Ballot                      ? i32
                                     : kind == Kind::Any || kind == Kind::All ? DType::Bool
                                                                              : DType::UInt32);
    const Expr value = votes ? k.tx < operand : kind == Kind::MatchAny ? k.tx / operand : k.tx;
    k.add(WarpOp{kind, result, value, kind < Kind::Ballot ? Expr(operand) : Expr(), {}, width});
    k.set(k.tensor("O", DType::Int64, out).at(k.tx), result);
    k.run();
    return std::vector{out[0], out[7], out[9], out[31]};
  };
  using Row = std::vector<int64_t>;
  EXPECT_EQ(exchange(Kind::Shuffle, 11, 8), (Row{3, 3, 11, 27}));
  EXPECT_EQ(exchange(Kind::ShuffleUp, 2, 8), (Row{0, 5, 9, 29}));
  EXPECT_EQ(exchange(Kind::ShuffleDown, 2, 8), (Row{2, 7, 11, 31}));
  EXPECT_EQ(exchange(Kind::ShuffleXor, 8, 8), (Row{0, 7, 1, 23}));  // only earlier groups can be read
  EXPECT_EQ(exchange(Kind::Ballot, 3, 32), (Row{7, 7, 7, 7}));
  EXPECT_EQ(exchange(Kind::Any, 3, 32), (Row{1, 1, 1, 1}));
  EXPECT_EQ(exchange(Kind::All, 3, 32), (Row{0, 0, 0, 0}));
  EXPECT_EQ(exchange(Kind::MatchAny, 8, 32), (Row{0xff, 0xff, 0xff00, 0xff000000}));
}

TEST(SimGrid, BarrierOrdersHundredsOfBlocks) {
  for (const bool with_barrier : {true, false}) {
    std::vector<int32_t> first(300);
    std::vector<int32_t> second(300);
    Harness k(64, 300);
    k.kernel.cooperative = true;
    const Array a = k.tensor("A", i32, first);
    const Array b = k.tensor("B", i32, second);
    k.when(eq(k.tx, 0), [&] { k.set(a.at(k.bx), k.bx + 1); });
    if (with_barrier) k.add(Barrier{Barrier::Kind::Grid});
    k.when(eq(k.tx, 33), [&] { k.set(b.at(k.bx), a[299 - k.bx]); });
    if (!with_barrier) {
      EXPECT_TRUE(says(k.fault(), {"race on A[", "between blocks"}));
      continue;
    }
    ASSERT_EQ(k.fault(), "");
    for (int i = 0; i < 300; ++i) EXPECT_EQ(second[i], 300 - i);
  }
}

// Each block waits for the next, which has not started.
std::string chain(MemoryOrder load, int last_flag, std::vector<int32_t>& values) {
  std::vector<int32_t> flags(41);
  flags[40] = last_flag;
  Harness k(32, 40);
  const Array value = k.tensor("V", i32, values);
  const Array flag = k.tensor("F", i32, flags);
  k.when(eq(k.tx, 0), [&] {
    k.add(Loop{k.block([&] {
      const Var seen = variable("seen");
      k.add(Atomic{Atomic::Kind::Load, {}, flag.at(k.bx + 1), {}, seen, load});
      k.when(eq(seen, 1), [&] { k.add(Jump{Jump::Kind::Break}); });
    })});
    k.set(value.at(k.bx), value[k.bx + 1] + 1);
    k.add(Atomic{Atomic::Kind::Store, {}, flag.at(k.bx), 1, {}, MemoryOrder::Release});
  });
  return k.fault();
}

TEST(SimGrid, BlocksWaitForEachOther) {
  std::vector<int32_t> values(41);
  EXPECT_EQ(chain(MemoryOrder::Acquire, 1, values), "");
  EXPECT_EQ(values[0], 40);
  EXPECT_TRUE(says(chain(MemoryOrder::Relaxed, 1, values), {"race on V[39] between blocks"}));
  EXPECT_TRUE(says(chain(MemoryOrder::Acquire, 0, values), {"deadlock", "spins"}));
}

TEST(SimGrid, PrintsInTheOrderOfBlocksAndThreads) {
  Harness k(2, 3);
  k.add(Print{{"", " ", " 100% ", ""}, {k.bx, cast(k.tx, DType::Float16), k.tx < 1}});
  k.run();
  std::string expected;
  for (const char* block : {"0", "1", "2"}) {
    expected += std::string(block) + " 0.000000 100% true\n" + block + " 1.000000 100% false\n";
  }
  EXPECT_EQ(Harness::output(), expected);
}

TEST(SimGrid, SamplesTheFirstAndLastBlocks) {
  const Setting sample("TILEWRIGHT_SIM_BLOCKS", "3");
  Harness k(1, 101);
  k.add(Print{{"", ""}, {k.bx}});
  k.run();
  EXPECT_EQ(Harness::output(), "0\n50\n100\n");
}

TEST(SimGrid, BlocksThatWaitForEachOtherAreNotSampled) {
  const Setting sample("TILEWRIGHT_SIM_BLOCKS", "3");
  std::vector<int32_t> values(41);
  EXPECT_EQ(chain(MemoryOrder::Acquire, 1, values), "");
  EXPECT_EQ(values[0], 40);
}

TEST(SimGrid, CanBeInterrupted) {
  Harness k(32, 4);
  k.interrupt = [] { throw std::logic_error("interrupted"); };
  k.count(INT32_MAX, [&](const Var&) { k.count(INT32_MAX, [&](const Var&) { k.sync(); }); });
  EXPECT_THROW(k.run(), std::logic_error);
  Harness(32, 1).run();  // puts back a host that does not interrupt, for whichever test comes next
}

TEST(SimMemory, ComputedAddressesAreChecked) {
  std::vector<int32_t> data(8, 5);
  const auto read_at = [&](int64_t address, bool passed, int index) {
    std::vector<int64_t> table = {address};
    Harness k(1);
    if (passed) k.tensor("D", i32, data);
    const Array view{make_buffer("view", Memory::Global, i32, {100})};
    k.add(Allocate{view.buffer, k.tensor("T", DType::Int64, table)[0]});
    k.add(Print{{"", ""}, {view[index]}});
    const std::string report = k.fault();
    return report + Harness::output();
  };
  const auto address = reinterpret_cast<intptr_t>(data.data());
  EXPECT_EQ(read_at(address, false, 7), "5\n");
  EXPECT_EQ(read_at(address + 8, true, 5), "5\n");
  EXPECT_TRUE(says(read_at(address + 8, true, 6), {"stray access to view"}));
  EXPECT_TRUE(says(read_at(64, false, 0), {"reaches no valid memory"}));
}

TEST(SimMemory, CountsBankConflictsAndSectors) {
  std::vector<float> data(32 * 32);
  Harness k(32);
  const Array g = k.tensor("G", DType::Float32, data);
  const Array s = k.shared("S", DType::Float32, 33 * 32);
  k.set(s.at(k.tx * 32), g[k.tx]);
  k.sync();
  k.set(s.at(k.tx * 33), g[k.tx * 4]);
  k.run();
  std::vector<std::vector<int64_t>> costs;
  for (const Traffic& traffic : traffic_of(*k.executable)) {
    costs.push_back({traffic.where->line, traffic.store, traffic.transactions, traffic.ideal});
  }
  EXPECT_EQ(costs, (decltype(costs){{1, 1, 32, 1}, {1, 0, 4, 4}, {3, 1, 1, 1}, {3, 0, 16, 4}}));
}

TEST(SimScalars, MayNestAsDeepAsTheLanguageAllows) {
  Harness k(1);
  const Expr one = k.let(cast(k.tx + 1, DType::Float32));
  Expr sum = one;
  for (int i = 1; i < 5000; ++i) sum = sum + one;
  k.add(Print{{"", ""}, {sum}});
  k.run();
  EXPECT_EQ(Harness::output(), "5000.000000\n");
}

TEST(SimBuild, RefusesForeignCode) {
  Harness k(32);
  k.add(Call{"__nanosleep", {1}});
  EXPECT_THROW(k.run(), CompileError);
}

}  // namespace
}  // namespace tilewright::sim::testing
