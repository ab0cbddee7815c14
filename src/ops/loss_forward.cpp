// From logits to the loss, in groups of rows. A block reads and finishes a group of short rows. Long rows are read in
// parts, as shards are on their devices, and the parts are merged in a fixed order.
#include <algorithm>

#include "ops/finish.h"
#include "ops/parts.h"
#include "support/numbers.h"

namespace tilewright::ops {
namespace {

using T::Buffer;
using T::Value;

constexpr int64_t rows_merged_together = 256;
constexpr int64_t most_split_rows = 1024;
constexpr int64_t most_parts = 16;
constexpr int64_t part_bytes = 32768;
constexpr int64_t words_awaited_at_once = 16;  // more would spill registers

class Forward : LossParameters {
 public:
  explicit Forward(const ForwardForm& form) : LossParameters(form), form_(form) {}

  void write() const {
    if (form_.from_shards) {
      merge_shards();
    } else if (has_long_rows(form)) {
      scan_long_rows();
    } else {
      scan_short_rows();
    }
    results_.add_up();
  }

 private:
  Buffer labels_of(const Value& group) const {
    T::assume(group >= 0 && group * group_rows_ < rows);
    const Buffer label = T::alloc_fragment("label", group_rows_, T::int64);
    T::copy(targets(group * group_rows_), label);
    return label;
  }

  Buffer answers_to(const Buffer& label, const Value& group) const {
    const Buffer answer = T::alloc_fragment("answer", group_rows_, T::float32);
    T::parallel(group_rows_,
                [&](Value i) { answer(i) = capped(logits(group * group_rows_ + i, column_of(label(i)))); });
    return answer;
  }

  void scan_short_rows() const {
    T::kernel(results_.groups, tiling_.threads, [&](Value group) {
      const Buffer label = labels_of(group);
      const Running row = scan(*this, tiling_, Value("first_row", group * group_rows_));
      results_.finish(group, row, label, answers_to(label, group));
    });
  }

  void merge_shards() const {
    const Value shards = gathered_.shape(0);
    const Buffer table = T::reshape(gathered_, {shards * rows, statistics_per_row});
    T::kernel(results_.groups, group_rows_, [&](Value group) {
      T::annotate_min_blocks_per_sm(1);
      const Buffer answer = T::alloc_fragment("answer", group_rows_, T::float32);
      T::clear(answer);
      const Buffer label = labels_of(group);
      const Parts parts{.loss = *this,
                        .table = table,
                        .statistics = statistics_per_row,
                        .split = rows,
                        .count = shards,
                        .at_once = 8};
      results_.finish(group, parts.merge(group * group_rows_, answer), label, answer);
    });
  }

  // A block reads a row. But a GPU stands half idle while its last blocks finish, so each of the last rows is read by
  // several.
  void scan_long_rows() const {
    const int64_t count = std::min(ceil_div(form.columns * bits(form.type) / 8, part_bytes), most_parts);
    const int statistics = 1 + (form.smoothed ? Statistic::mass : Statistic::sum);
    const Value split = T::min(rows, most_split_rows);
    const Value whole = rows - split;
    const Value readers = whole + split * count;

    // One more block can await the parts and merge them, which saves a launch. CUDA promises no progress between
    // blocks, so only one waits, and it is the last: the readers finish if blocks start in order, or if two fit at
    // once.
    const bool can_wait = form.target != driver::Target::Kind::Ascend;  // which has no atomic loads
    const Value is_one_launch = can_wait && results_.groups == 1;
    const auto parts_in = [&](const Buffer& table, int64_t at_once) {
      return Parts{*this, table, statistics, split, count, at_once};
    };
    const Value awaited_lines = T::if_then_else(is_one_launch, readers, 0);
    const Parts stored = parts_in(T::alloc_global("parts", {readers - awaited_lines, statistics}, T::float32), count);
    Parts awaited = parts_in(T::alloc_zeros("awaited", {awaited_lines, statistics}, T::float32),
                             std::min(count, words_awaited_at_once / statistics));
    awaited.is_awaited = true;

    // Logits that no backward pass will want need not push others out of the cache. Whole rows are read as usual,
    // since over gigabytes the hint costs 3 to 6%.
    LossParameters read_once = *this;
    if (!form_.gives_statistics) read_once.logits = T::streamed(logits);

    T::kernel(readers + T::cast(is_one_launch, T::int32), tiling_.threads, [&](Value block) {
      T::annotate_min_blocks_per_sm(bits(form.type) == 16 && !form.smoothed ? 5 : 4);  // more would spill registers
      const auto read_whole = [&] {
        T::assume(block < rows);
        stored.save(scan(*this, tiling_, block), block, 0);
      };
      const auto read_part = [&] {
        const Value row("row", whole + (block - whole) / count);
        const Value part("part", (block - whole) % count);
        T::assume(row >= 0 && row < rows);
        const Running found = scan(read_once, tiling_, row, part, count);
        if (!can_wait) return stored.save(found, row, part);
        T::when(is_one_launch, [&] { awaited.save(found, row, part); }, [&] { stored.save(found, row, part); });
      };
      T::when(
          block < readers, [&] { T::when(block >= whole, read_part, read_whole); },
          [&] {
            if (can_wait) merge(awaited, 0);
          });
    });
    T::when(!is_one_launch, [&] {
      T::kernel(results_.groups, group_rows_, [&](Value group) {
        T::annotate_min_blocks_per_sm(1);
        merge(stored, group);
      });
    });
  }

  // The answers are fetched first, while the parts are still being read.
  void merge(const Parts& parts, const Value& group) const {
    const Buffer label = labels_of(group);
    const Buffer answer = answers_to(label, group);
    results_.finish(group, parts.merge(group * group_rows_, answer), label, answer);
  }

  const ForwardForm& form_;
  const Tiling tiling_{form};
  const int64_t group_rows_ = form_.from_shards || has_long_rows(form) ? rows_merged_together : tiling_.rows;
  const Buffer gathered_ =
      T::tensor("gathered", {form_.from_shards ? T::dynamic("shards") : 1, rows, statistics_per_row}, T::float32);
  const Results results_{form_, *this, group_rows_};
};

}  // namespace

Program make_program(const ForwardForm& form) {
  return T::program("cross_entropy", [&] { Forward(form).write(); }, program_options(form));
}

}  // namespace tilewright::ops
