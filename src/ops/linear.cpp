// For each run of rows that fits the workspace: make the logits, sum them up, replace them by their gradient, and
// multiply that out.
#include <algorithm>

#include "ops/kernels.h"
#include "ops/products.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::ops {
namespace {

using Result = ProductForm::Result;

constexpr int64_t workspace_bytes = int64_t{1} << 30;
constexpr int64_t small_workspace_bytes = int64_t{1} << 26;  // past this, it never holds all the rows
constexpr int64_t row_multiple = 128;                        // which the products' tiles have

void check_shape(const TensorView& tensor, std::string_view name, const Dimensions& shape) {
  if (std::equal(tensor.shape.begin(), tensor.shape.end(), shape.begin(), shape.end())) return;
  throw ArgumentValueError(concat(name, " must have the shape [", join(shape), "], not [", join(tensor.shape), ']'));
}

class Pass {
 public:
  Pass(const Projection& projection, const TensorView& targets, const TensorView& statistics,
       const LossOptions& options)
      : projection_(projection), targets_(targets), statistics_(statistics), options_(options) {
    const TensorView& workspace = projection.workspace;
    if (projection.input.shape.size() != 2 || projection.weight.shape.size() != 2 || workspace.shape.size() != 2) {
      throw ArgumentValueError("the input, the weight and the workspace must be matrices");
    }
    rows_ = projection.input.shape[0];
    form_ = {.type = projection.input.type,
             .features = projection.input.shape[1],
             .classes = projection.weight.shape[0],
             .logits_stride = workspace.strides[0]};
    if (form_.type != DType::Float32 && form_.type != DType::Float16 && form_.type != DType::BFloat16) {
      throw ArgumentTypeError(concat("the input must be float32, float16 or bfloat16, not ", form_.type));
    }
    if (form_.features < 1 || form_.classes < 1) throw ArgumentValueError("there must be a feature and a class");
    if (workspace.shape[0] < 1 || workspace.shape[1] < form_.classes) {
      throw ArgumentValueError(concat("the workspace must hold at least one row of ", form_.classes, " logits"));
    }
    check_shape(projection.weight, "the weight", {form_.classes, form_.features});
    check_shape(targets, "targets", {rows_});
    check_shape(statistics, "statistics", {rows_, statistics_per_row});
  }

  // Moves on to the next run of rows, if there is one.
  bool advance() {
    first_ += count();
    return first_ < rows_;
  }

  void forward() const {
    multiply(Result::Logits, projection_.bias.has_value(), part(projection_.input), projection_.weight,
             projection_.bias);
    shard_statistics(logits(), part(targets_), {0, form_.classes}, part(statistics_), options_);
  }

  void backward(Upstream upstream, const ProjectionGradients& gradients) const {
    if (options_.reduction == Reduction::None) upstream.loss = part(upstream.loss);
    if (upstream.log_sum_exp) upstream.log_sum_exp = part(*upstream.log_sum_exp);
    cross_entropy_backward(logits(), part(targets_), part(statistics_), upstream, logits(), options_);
    if (gradients.input) multiply(Result::Input, false, part(*gradients.input), projection_.weight, {});
    if (gradients.weight) multiply(Result::Weight, first_ > 0, part(projection_.input), *gradients.weight, {});
    if (gradients.bias) multiply(Result::Bias, first_ > 0, {}, {}, *gradients.bias);
  }

 private:
  int64_t count() const { return std::min(rows_ - first_, projection_.workspace.shape[0]); }

  TensorView part(TensorView tensor) const {
    tensor.data = static_cast<char*>(tensor.data) + first_ * tensor.strides[0] * (bits(tensor.type) / 8);
    tensor.shape[0] = count();
    return tensor;
  }

  TensorView logits() const {
    TensorView logits = projection_.workspace;
    logits.shape = {count(), form_.classes};
    return logits;
  }

  void multiply(Result result, bool adds, const OptionalView& input, const OptionalView& weight,
                const OptionalView& bias) const {
    ProductForm form = form_;
    form.result = result;
    form.adds = adds;
    call(kernel_for(form, targets_.device, options_.target), options_.stream, input, weight, logits(), bias);
  }

  const Projection& projection_;
  const TensorView& targets_;
  const TensorView& statistics_;
  const LossOptions& options_;
  ProductForm form_{};
  int64_t rows_ = 0;
  int64_t first_ = 0;  // of the rows at hand
};

}  // namespace

Dimensions workspace_shape(int64_t rows, int64_t classes, DType type) {
  const int64_t pitch = round_up(std::max<int64_t>(classes, 1), 64);
  const int64_t row_bytes = pitch * bits(type) / 8;
  const int64_t most = std::max(workspace_bytes / row_bytes / row_multiple * row_multiple, int64_t{16});
  const int64_t runs = std::max<int64_t>(ceil_div(rows, most), rows > small_workspace_bytes / row_bytes ? 2 : 1);
  const int64_t share = std::max<int64_t>(ceil_div(rows, runs), 1);
  const int64_t rounded = std::min(round_up(share, row_multiple), most);
  return {rounded < rows ? rounded : share, pitch};
}

void linear_statistics(const Projection& projection, const TensorView& targets, const TensorView& statistics,
                       const LossOptions& options) {
  Pass pass(projection, targets, statistics, options);
  do {
    pass.forward();
  } while (pass.advance());
}

void linear_statistics(const Projection& projection, const TensorView& targets, const TensorView& statistics,
                       const Upstream& upstream, const ProjectionGradients& gradients, const LossOptions& options) {
  Pass pass(projection, targets, statistics, options);
  if (options.reduction == Reduction::None) check_shape(upstream.loss, "the loss's gradient", targets.shape);
  if (upstream.log_sum_exp) check_shape(*upstream.log_sum_exp, "the log-sum-exp's gradient", targets.shape);
  if (gradients.input) check_shape(*gradients.input, "the input's gradient", projection.input.shape);
  // Even with no rows there is one run, which writes the gradients of the weight and the bias.
  do {
    pass.forward();
    pass.backward(upstream, gradients);
  } while (pass.advance());
}

}  // namespace tilewright::ops
