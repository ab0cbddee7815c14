// Cross entropy for large vocabularies, on any target. docs/operators.md gives the formulas.
//
// The caller provides every tensor, all on one device. Logits are [rows, classes] of float32, float16 or bfloat16, with
// contiguous columns and rows that do not overlap. Targets are int64 [rows]. All else is contiguous float32 unless it
// says otherwise. Each call only queues work, and gives the same bits every time. A bad argument throws
// ArgumentTypeError or ArgumentValueError.
#pragma once

#include <optional>
#include <string_view>

#include "tilewright/errors.h"
#include "tilewright/tensor_view.h"

namespace tilewright::ops {

using OptionalView = std::optional<TensorView>;

enum class Reduction : uint8_t { None, Sum, Mean };

struct LossOptions {
  Reduction reduction = Reduction::Mean;
  int64_t ignore_index = -100;
  OptionalView class_weights;  // one for each class, of all shards
  double label_smoothing = 0;
  double z_loss = 0;
  double soft_cap = 0;  // none if zero
  Stream stream;
  std::string_view target = "auto";
};

// The numbers that sum up a row, or a shard of one. They are all that the loss needs, and all that its gradient keeps.
inline constexpr int64_t statistics_per_row = 5;

struct LossResults {
  TensorView loss;            // [rows], or of rank 0 if it is reduced
  OptionalView statistics;    // [rows, statistics_per_row]
  OptionalView log_sum_exp;   // [rows]
  OptionalView total_weight;  // rank 0: what a mean divides by; written only if the loss is reduced
};

// The gradients of the results.
struct Upstream {
  TensorView loss;
  OptionalView log_sum_exp;
  OptionalView total_weight;  // not a gradient but the result itself, which a mean needs
};

// Says that the logits are classes [first_class, first_class + columns) of `classes`.
struct Shard {
  int64_t first_class;
  int64_t classes;
};

void cross_entropy(const TensorView& logits, const TensorView& targets, const LossResults& results,
                   const LossOptions& options = {});

// `gradient` is shaped and typed as the logits are, and may be the logits.
void cross_entropy_backward(const TensorView& logits, const TensorView& targets, const TensorView& statistics,
                            const Upstream& upstream, const TensorView& gradient, const LossOptions& options = {},
                            std::optional<Shard> shard = {});

// With the classes spread over devices: sum up each shard, gather the statistics into [shards, rows,
// statistics_per_row], and finish from them on every device.
void shard_statistics(const TensorView& logits, const TensorView& targets, Shard shard, const TensorView& statistics,
                      const LossOptions& options = {});
void cross_entropy_of_shards(const TensorView& gathered, const TensorView& targets, int64_t classes,
                             const LossResults& results, const LossOptions& options = {});

// The logits input * weight^T + bias, which are made a few rows at a time in `workspace`. All have one type.
struct Projection {
  TensorView input;      // [rows, features]
  TensorView weight;     // [classes, features]
  OptionalView bias;     // [classes]
  TensorView workspace;  // of any number of rows, each at least `classes` long
};

// A good shape for the workspace: about a gigabyte at most.
Dimensions workspace_shape(int64_t rows, int64_t classes, DType type);

// Those that are given are overwritten. The bias's is float32.
struct ProjectionGradients {
  OptionalView input;
  OptionalView weight;
  OptionalView bias;
};

// Writes each row's statistics, from which cross_entropy_of_shards gives the loss, as those of a single shard.
void linear_statistics(const Projection& projection, const TensorView& targets, const TensorView& statistics,
                       const LossOptions& options = {});

// The same, and the gradients too. Where `upstream` is known beforehand, as for a sum, this is the only pass needed.
void linear_statistics(const Projection& projection, const TensorView& targets, const TensorView& statistics,
                       const Upstream& upstream, const ProjectionGradients& gradients, const LossOptions& options = {});

// scaled = values * factor, rounded once, for gradients that were found before their upstream was known. `values` is
// a contiguous matrix, and `factor` has rank 0.
void scale(const TensorView& values, const TensorView& factor, const TensorView& scaled, Stream stream = {},
           std::string_view target = "auto");

}  // namespace tilewright::ops
