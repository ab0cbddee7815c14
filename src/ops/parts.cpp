#include "ops/parts.h"

namespace tilewright::ops {
namespace {

using T::Buffer;
using T::Value;

T::Expression bits_of(const T::Operand& number) { return T::reinterpret(number, T::uint32); }

// The lines of a row's parts from `first` on. A part that the row lacks repeats its first one's peak, and adds nothing.
// That needs no branch.
Buffer read_lines(const Parts& parts, const Value& row, const Value& first) {
  const Value count("count", T::if_then_else(row < parts.loss.rows - parts.split, 1, parts.count));
  const Buffer lines = T::alloc_local("lines", {parts.at_once, parts.statistics}, T::float32);
  const auto line = [&](const Value& k) {
    const Value found("line", T::if_then_else(first + k < count, row + (first + k) * parts.split, row));
    T::assume(found >= 0 && found < parts.table.shape(0));
    return found;
  };
  if (parts.is_awaited) {
    T::loop([&] {
      const T::Element least = T::alloc_var("least", T::uint32, 1);
      T::unroll(parts.at_once, [&](Value k) {
        const Value at = line(k);
        T::unroll(parts.statistics, [&](Value e) {
          lines(k, e) = T::atomic_load(parts.table(at, e), T::MemoryOrder::Relaxed);
          least = T::min(least, bits_of(lines(k, e)));
        });
      });
      T::when(least != 0, [] { T::loop_break(); });
    });
  } else {
    T::unroll(parts.at_once, [&](Value k) {
      const Value at = line(k);
      T::vectorized(parts.statistics, [&](Value e) { lines(k, e) = parts.table(at, e); });
    });
  }
  T::unroll(parts.at_once, [&](Value k) {
    T::unroll({Statistic::sum, parts.statistics},
              [&](Value e) { lines(k, e) = T::if_then_else(first + k < count, lines(k, e), 0); });
  });
  return lines;
}

}  // namespace

void Parts::save(const Running& found, const Value& row, const Value& part) const {
  const Value minus_zero = T::cast(1U << 31, T::uint32);
  T::parallel(1, [&](Value i) {
    const Value line("line", row + part * split);
    T::assume(line >= 0 && line < table.shape(0));
    for (int which = 0; which < statistics; ++which) {
      const Value number("number", found.statistic(which, i));
      if (is_awaited) {
        const Value word("word", T::if_then_else(bits_of(number) == 0, minus_zero, bits_of(number)));
        T::atomic_store(table(line, which), T::reinterpret(word, T::float32), T::MemoryOrder::Relaxed);
      } else {
        table(line, which) = number;
      }
    }
  });
}

Running Parts::merge(const Value& first_row, const Buffer& answer) const {
  const Running running({answer.shape(0), 1}, loss.form.smoothed);
  running.start();
  T::serial({0, count, at_once}, [&](Value first) {
    T::parallel({answer.shape(0), 1}, [&](Value i, Value lane) {
      const Buffer part = read_lines(*this, Value("row", T::min(first_row + i, loss.rows - 1)), first);
      const T::Element top = T::alloc_var("top", T::float32, running.peak(i, lane));
      T::unroll(at_once, [&](Value k) { top = T::max(top, part(k, Statistic::peak)); });
      running.raise_peak(i, lane, top);
      T::unroll(at_once, [&](Value k) {
        running.sum(i, lane) += part(k, Statistic::sum) * relative_exp(part(k, Statistic::peak), top);
        if (statistics > Statistic::answer) answer(i) += part(k, Statistic::answer);
        if (!running.smoothed) return;
        running.gap(i, lane) +=
            part(k, Statistic::gap) + weighted_rise(part(k, Statistic::peak), top, part(k, Statistic::mass));
        running.mass(i, lane) += part(k, Statistic::mass);
      });
    });
  });
  if (is_awaited) T::sync_warp();  // or lanes that waited apart would go on apart, and be slow to shuffle
  return running.merge_lanes();
}

}  // namespace tilewright::ops
