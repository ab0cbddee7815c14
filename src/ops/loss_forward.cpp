// From logits to the loss, in groups of rows. A block reads and finishes a group of short rows. Long rows are read in
// parts, as shards are on their devices, and the parts are merged in a fixed order.
#include <algorithm>

#include "ops/finish.h"
#include "support/numbers.h"

namespace tilewright::ops {
namespace {

using T::Buffer;
using T::Value;

constexpr int64_t rows_merged_together = 256;
constexpr int64_t most_split_rows = 1024;
constexpr int64_t most_parts = 16;
constexpr int64_t part_bytes = 32768;
constexpr int64_t large_gpu_sms = 128;
constexpr int64_t spare_registers = 32;  // for merging, in a block that first reads

// A table of statistics. The first rows have a line each, and each of the last `split` has `parts`, that far apart.
struct Parts {
  Buffer table;
  Value split;
  Value parts;
  int64_t at_once;  // the parts to read together, since their latency is all that merging costs
};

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
  int running_statistics() const { return 1 + (form.smoothed ? Statistic::mass : Statistic::sum); }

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
      merge({table, rows, shards, 8}, group, answer);
    });
  }

  // A block reads a row. But a GPU stands half idle while its last blocks finish, so each of the last rows is read by
  // several. One more block for each group fetches its answers meanwhile.
  void scan_long_rows() const {
    const int64_t parts = std::min(ceil_div(form.columns * bits(form.type) / 8, part_bytes), most_parts);
    const Value split = T::min(rows, most_split_rows);
    const Value whole = rows - split;
    const Buffer table = T::alloc_global("parts", {whole + split * parts, running_statistics()}, T::float32);
    const Buffer answers = T::alloc_global("answers", rows, T::float32);
    const auto merge_group = [&](const Value& group, int64_t at_once) {
      const Buffer answer = T::alloc_fragment("answer", group_rows_, T::float32);
      T::copy(answers(group * group_rows_), answer);
      merge({table, split, parts, std::min(parts, at_once)}, group, answer);
    };

    // The last block to finish can merge, which saves a launch. But to be counted, each block waits with no load in
    // flight, and that costs more if other blocks are waiting for its place.
    const int64_t blocks_per_sm = bits(form.type) == 16 && !form.smoothed ? 5 : 4;  // more would spill registers
    const bool can_count = form.target != driver::Target::Kind::Ascend;             // which has no ordered atomics
    const Value is_one_launch = can_count && rows <= std::min(group_rows_, large_gpu_sms * blocks_per_sm / parts);
    const Buffer finished = T::alloc_zeros("finished", T::if_then_else(is_one_launch, 1, 0), T::int32);

    // Logits that no backward pass will want need not push others out of the cache. Whole rows are read as usual,
    // since over gigabytes the hint costs 3 to 6%.
    LossParameters read_once = *this;
    if (!form_.gives_statistics) read_once.logits = T::streamed(logits);

    const Value blocks = results_.groups + table.shape(0);
    T::kernel(blocks, tiling_.threads, [&](Value block) {
      T::annotate_min_blocks_per_sm(blocks_per_sm);
      const Value reader("reader", block - results_.groups);  // negative if it fetches answers
      const Value row("row", T::if_then_else(reader < whole, reader, whole + (reader - whole) / parts));
      const auto read = [&](const LossParameters& source, const Value& part, int64_t of) {
        T::assume(row >= 0 && row < rows);
        const Running found = scan(source, tiling_, row, part, of);
        T::parallel(1, [&](Value i) {
          found.save(i, running_statistics(), [&](int statistic) { return table(row + part * split, statistic); });
        });
      };
      T::when(
          reader >= whole, [&] { read(read_once, (reader - whole) % parts, parts); },
          [&] {
            T::when(
                reader >= 0, [&] { read(*this, 0, 1); },
                [&] { T::copy(answers_to(labels_of(block), block), answers(block * group_rows_)); });
          });
      if (!can_count) return;
      T::when(is_one_launch, [&] {
        T::when(count_in(finished(0)) == blocks - 1, [&] { merge_group(0, spare_registers / running_statistics()); });
      });
    });
    T::when(!is_one_launch, [&] {
      T::kernel(results_.groups, group_rows_, [&](Value group) {
        T::annotate_min_blocks_per_sm(1);
        merge_group(group, parts);
      });
    });
  }

  // How many blocks were counted before this one. It then sees all that they wrote.
  static Value count_in(const T::Element& counter) {
    const Buffer earlier = T::alloc_shared("earlier", 1, T::int32);
    T::sync_threads();
    T::parallel(1, [&](Value i) { earlier(i) = T::atomic_add(counter, 1, T::MemoryOrder::AcqRel); });
    return earlier(0);
  }

  // Finishes a group. Shards add their answers to `answer`.
  void merge(const Parts& given, const Value& group, const Buffer& answer) const {
    const int kept = form_.from_shards ? statistics_per_row : running_statistics();
    const int64_t at_once = given.at_once;
    const Buffer label = labels_of(group);
    const Running running({group_rows_, 1}, form.smoothed);
    running.start();
    T::serial({0, given.parts, at_once}, [&](Value first) {
      T::parallel({group_rows_, 1}, [&](Value i, Value lane) {
        const Value row("row", T::min(group * group_rows_ + i, rows - 1));
        const Value count("count", T::if_then_else(row < rows - given.split, 1, given.parts));
        const Buffer part = T::alloc_local("part", {at_once, kept}, T::float32);
        T::unroll(at_once, [&](Value k) {
          // A part that the row lacks repeats its first one's peak, and adds nothing. That needs no branch.
          const Value exists("exists", first + k < count);
          const T::Element chosen =
              T::alloc_var("line", T::int32, T::if_then_else(exists, row + (first + k) * given.split, row));
          const Value line("line", chosen);
          T::assume(line >= 0 && line < given.table.shape(0));
          T::vectorized(kept, [&](Value e) { part(k, e) = given.table(line, e); });
          T::unroll({Statistic::sum, kept}, [&](Value e) { part(k, e) = T::if_then_else(exists, part(k, e), 0); });
        });
        const T::Element top = T::alloc_var("top", T::float32, running.peak(i, lane));
        T::unroll(at_once, [&](Value k) { top = T::max(top, part(k, Statistic::peak)); });
        running.raise_peak(i, lane, top);
        T::unroll(at_once, [&](Value k) {
          running.sum(i, lane) += part(k, Statistic::sum) * relative_exp(part(k, Statistic::peak), top);
          if (form_.from_shards) answer(i) += part(k, Statistic::answer);
          if (!form.smoothed) return;
          running.gap(i, lane) +=
              part(k, Statistic::gap) + weighted_rise(part(k, Statistic::peak), top, part(k, Statistic::mass));
          running.mass(i, lane) += part(k, Statistic::mass);
        });
      });
    });
    results_.finish(group, running.merge_lanes(), label, answer);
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
