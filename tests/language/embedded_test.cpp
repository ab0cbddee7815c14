#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "tilewright/kernel.h"
#include "tilewright/language.h"

namespace tilewright {
namespace {

namespace T = tile;
using T::Value;

// A program of one block of 64 threads, with an int32 tensor `x` of 64 elements.
template <class Body>
Program on_one_block(const Body& body) {
  return T::program("test", [&] {
    const T::Buffer x = T::tensor("x", 64, T::int32);
    T::kernel(1, 64, [&](Value /*block*/) { body(x); });
  });
}

// What becomes of x = 0, 1, 2, ...
template <class Body>
std::vector<int> run(const Body& body) {
  std::vector<int> x(64);
  std::iota(x.begin(), x.end(), 0);
  compile(on_one_block(body), "sim")(TensorView(x.data(), DType::Int32, {64}));
  return x;
}

template <class Body>
void expect_refused(int line, std::string_view message, const Body& body) {
  try {
    on_one_block(body);
    ADD_FAILURE() << "not refused: " << message;
  } catch (const CompileError& error) {
    const std::string expected = "embedded_test.cpp:" + std::to_string(line) + ": error: " + std::string(message);
    EXPECT_NE(std::string_view(error.what()).find(expected), std::string_view::npos) << error.what();
  }
}

TEST(Embedded, AValueIsComputedWhereItIsDeclared) {
  const std::vector<int> x = run([](const T::Buffer& x) {
    const Value t = T::thread_index();
    const T::Element cursor = T::alloc_var("cursor", T::int32, t);
    const T::Element mine = x(cursor);
    const Value before = mine;
    const Value position = cursor;
    cursor = 0;
    mine = 100;
    mine += before * 2 + position;
  });
  EXPECT_EQ(x[5], 115);
}

TEST(Embedded, LoopsAndBranchesRunInTheKernel) {
  const std::vector<int> x = run([](const T::Buffer& x) {
    T::parallel(64, [&](Value i) {
      const T::Element steps = T::alloc_var("steps", T::int32);
      const T::Element n = T::alloc_var("n", T::int32, x(i) + 1);
      T::loop([&] {
        T::when(n == 1, [] { T::loop_break(); });
        T::when(n % 2 == 0, [&] { n /= 2; }, [&] { n = 3 * n + 1; });
        steps += 1;
      });
      T::serial({10, 0, -4}, [&](Value k) {
        T::when(k == 6, [] { T::loop_continue(); });
        steps += 1000 * k;
      });
      x(i) = steps + (-7 + i - i) / 2;
    });
  });
  EXPECT_EQ(x[26], 111 + 12000 - 4);  // 27 takes 111 steps of Collatz's rule
}

TEST(Embedded, WarpsAndAtomicsCombineThreads) {
  const std::vector<int> x = run([](const T::Buffer& x) {
    const Value t = T::thread_index();
    const T::Buffer odd = T::alloc_shared("odd", 1, T::int32);
    T::clear(odd);
    T::atomic_add(odd(0), x(t) & 1);
    x(t) = T::warp_reduce_sum(t) * 10000 + T::shfl_xor(t, 1) * 100 + odd(0);
  });
  EXPECT_EQ(x[2], 4960332);
}

TEST(Embedded, TilesReduceAndScan) {
  const std::vector<int> x = run([](const T::Buffer& x) {
    const T::Buffer rows = T::alloc_fragment("rows", {4, 8}, T::int32);
    const T::Buffer sums = T::alloc_fragment("sums", 4, T::int32);
    T::copy(T::reshape(x, {8, 8}).region({T::span(4, 4), T::all}), rows);
    T::reduce_sum(rows, sums);
    T::cumsum(sums, sums);
    T::copy(sums, x(0));
  });
  EXPECT_EQ(std::vector(x.begin(), x.begin() + 5), (std::vector{284, 632, 1044, 1520, 4}));
}

TEST(Embedded, AFailedAssertionNamesItsLine) {
  const int line = __LINE__ + 2;
  try {
    run([](const T::Buffer& x) { T::device_assert(x(T::thread_index()) != 63, "too large"); });
    ADD_FAILURE();
  } catch (const KernelFault& fault) {
    const std::string_view message = fault.what();
    EXPECT_NE(message.find("too large"), std::string_view::npos) << message;
    EXPECT_NE(message.find("embedded_test.cpp:" + std::to_string(line)), std::string_view::npos) << message;
  }
}

TEST(Embedded, ErrorsNameTheirLine) {
  expect_refused(__LINE__, "x is 64, so it needs 1 index, not 2", [](const T::Buffer& x) { x(0, 1) = 2; });
  expect_refused(__LINE__ + 2, "the lambda takes 1 index, but is given 2", [](const T::Buffer& x) {
    T::clear(x);
    T::parallel({8, 8}, [&](Value i) {
      x(i) = 0;
      x(i) += 1;
    });
  });
  expect_refused(__LINE__ + 3, "x[0] + 1 was kept for later", [](const T::Buffer& x) {
    auto kept = x(0) + 1;
    x(0) = 5;
    x(1) = kept;
  });
  EXPECT_THROW(T::thread_index(), CompileError);
}

TEST(Embedded, AValueChangesOnlyWhereThatIsSureToHappenOnce) {
  expect_refused(__LINE__ + 2, "a Value cannot change in a loop or branch", [](const T::Buffer& x) {
    Value count = 0;
    T::serial(4, [&](Value /*i*/) { count = count + 1; });
    x(0) = count;
  });
  expect_refused(__LINE__ + 2, "a Value cannot change in a loop or branch", [](const T::Buffer& x) {
    Value choice = 0;
    T::when(x(1) > 5, [&] { choice = 7; });
    x(0) = choice;
  });
  const std::vector<int> x = run([](const T::Buffer& x) {
    const Value start = 100;
    T::parallel(64, [&](Value i) {
      Value sum = start;
      for (int power = 1; power < 8; power *= 2) sum = sum + i * power;
      x(i) = sum;
    });
  });
  EXPECT_EQ(x[3], 121);
}

TEST(Embedded, AdviceIsSpelledInCpp) {
  expect_refused(__LINE__ + 3, "reducing rows (4 x 8) along axis -1 gives 4", [](const T::Buffer& /*x*/) {
    const T::Buffer rows = T::alloc_fragment("rows", {4, 8}, T::int32);
    const T::Buffer sums = T::alloc_fragment("sums", 8, T::int32);
    T::reduce_sum(rows, sums);
  });
  expect_refused(__LINE__ + 1, "T::empty must be outside T::kernel",
                 [](const T::Buffer& /*x*/) { T::empty("y", 4, T::int32); });
}

TEST(Embedded, OneNameIsOneSizeOrOneParameter) {
  const auto copy_into = [](std::string_view name) {
    return T::program("copy", [&] {
      const T::Buffer x = T::tensor("x", T::dynamic("n"), T::int32);
      const T::Buffer y = T::empty(name, T::dynamic("n"), T::int32);
      T::kernel(y.shape(-1), 1, [&](Value i) { T::atomic_store(y(i), T::atomic_load(x(i))); });
    });
  };
  std::vector x{4, 5, 6};
  EXPECT_EQ(compile(copy_into("y"), "sim")(TensorView(x.data(), DType::Int32, {3})).front().data<int>()[2], 6);
  EXPECT_THROW(copy_into("x"), CompileError);
}

TEST(Embedded, OnlyAReleaseAndAnAcquirePassDataBetweenBlocks) {
  using enum T::MemoryOrder;
  const auto passed = [](T::MemoryOrder store, T::MemoryOrder load) {
    const Program program = T::program("pass", [&] {
      const T::Buffer x = T::tensor("x", 3, T::int32);
      T::kernel(2, 1, [&](Value block) {
        T::when(block == 0, [&] {
          x(1) = 7;
          T::atomic_store(x(0), 1, store);
        });
        T::when(block == 1, [&] {
          T::loop([&] { T::when(T::atomic_load(x(0), load) == 1, [] { T::loop_break(); }); });
          x(2) = x(1);
        });
      });
    });
    std::vector x{0, 0, 0};
    compile(program, "sim")(TensorView(x.data(), DType::Int32, {3}));
    return x[2];
  };
  EXPECT_EQ(passed(Release, Acquire), 7);
  EXPECT_EQ(passed(SeqCst, SeqCst), 7);
  EXPECT_THROW(passed(Relaxed, Acquire), KernelFault);
  EXPECT_THROW(passed(Release, Relaxed), KernelFault);
  EXPECT_THROW(passed(Acquire, Acquire), CompileError);
}

TEST(Embedded, ThreadsRecordProgramsAtOnce) {
  const auto text = [](int factor) {
    return on_one_block([&](const T::Buffer& x) {
             for (int i = 0; i < 200; ++i) x(T::thread_index()) *= factor;
           })
        .text();
  };
  std::string other;
  std::thread thread([&] { other = text(3); });
  const std::string mine = text(5);
  thread.join();
  EXPECT_EQ(other, text(3));
  EXPECT_EQ(mine, text(5));
}

}  // namespace
}  // namespace tilewright
