// `_core.ops`: the operators of tilewright/ops.h on any framework's tensors. Each allocates its results.
#include "tilewright/ops.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <span>

#include "arrays.h"
#include "bindings.h"
#include "support/text.h"

namespace nb = nanobind;

namespace tilewright::bindings {
namespace {

using ops::OptionalView;
using ops::Reduction;

// Class weights or None, ignore_index, reduction, label_smoothing, z_loss and soft_cap.
using Options = std::tuple<nb::object, int64_t, nb::object, double, double, double>;

Reduction reduction_of(nb::handle given) {
  std::string_view name;
  nb::try_cast(given, name);
  if (name == "none") return Reduction::None;
  if (name == "sum") return Reduction::Sum;
  if (name == "mean") return Reduction::Mean;
  throw ArgumentValueError(concat("reduction must be 'none', 'sum' or 'mean', not ", nb::repr(given).c_str()));
}

int64_t ignore_index_of(nb::handle given) {
  if (!PyLong_Check(given.ptr()) || PyBool_Check(given.ptr()))
    throw ArgumentTypeError(concat("ignore_index must be a Python int, not ", nb::inst_name(given).c_str()));
  int overflow = 0;
  const int64_t index = PyLong_AsLongLongAndOverflow(given.ptr(), &overflow);
  if (overflow != 0) throw ArgumentValueError("ignore_index must fit int64");
  return index;
}

// The tensors of one call. The first decides the stream, and the kind of the results.
class Tensors {
 public:
  Tensors(nb::handle leader, std::string_view name)
      : leader_(leader), framework_(framework_of(leader, name)), first(read(leader, name)) {
    if (first.device != host_memory) stream.handle = framework_.stream(leader, first.device);
  }

  TensorView read(nb::handle tensor, std::string_view name) {
    TensorView view;
    const Framework& framework = framework_of(tensor, name);
    explaining([&] { framework.read(tensor, view, owners_); }, [&] { return std::string(name); });
    return view;
  }
  OptionalView read_optional(nb::handle tensor, std::string_view name) {
    return tensor.is_none() ? OptionalView() : read(tensor, name);
  }
  ops::LossOptions read(const Options& given) {
    const auto& [weights, ignore_index, reduction, smoothing, z_loss, soft_cap] = given;
    return {
        reduction_of(reduction), ignore_index, read_optional(weights, "weight"), smoothing, z_loss, soft_cap, stream};
  }

  // The extent of the first tensor's axis. If it has none, the operator will say so.
  int64_t extent(size_t axis) const { return axis < first.shape.size() ? first.shape[axis] : 0; }

  TensorView temporary(const Dimensions& shape, DType type) { return allocate(shape, type, owners_.emplace_back()); }
  TensorView result(const Dimensions& shape, DType type = DType::Float32) {
    return allocate(shape, type, results_.at(result_count_++));
  }
  // A result that is not wanted is an empty tensor, since PyTorch's operators cannot return None.
  OptionalView result_if(bool wanted, const Dimensions& shape, DType type = DType::Float32) {
    const TensorView view = result(wanted ? shape : Dimensions{0}, type);
    return wanted ? view : OptionalView();
  }

  // Loss, log-sum-exp, statistics and total weight.
  ops::LossResults loss_results(int64_t rows, Reduction reduction) {
    ops::LossResults results{.loss = result(loss_shape(rows, reduction))};
    results.log_sum_exp = result({rows});
    results.statistics = result({rows, ops::statistics_per_row});
    results.total_weight = result_if(reduction != Reduction::None, {});
    return results;
  }
  static Dimensions loss_shape(int64_t rows, Reduction reduction) {
    return reduction == Reduction::None ? Dimensions{rows} : Dimensions();
  }

  // Gives the results in the order that they were made: the tensor for one, and otherwise a tuple.
  template <class Work>
  nb::object run(const Work& work) {
    {
      const nb::gil_scoped_release unlocked;
      work();
    }
    if (result_count_ == 1) return framework_.finish(leader_, results_.front());
    nb::list finished;
    for (const nb::object& tensor : std::span(results_).first(result_count_))
      finished.append(framework_.finish(leader_, tensor));
    return nb::tuple(finished);
  }

 private:
  static const Framework& framework_of(nb::handle tensor, std::string_view name) {
    const Framework* framework = Framework::of(tensor);
    if (!framework) throw ArgumentTypeError(concat(name, " must be a tensor, not ", nb::inst_name(tensor).c_str()));
    return *framework;
  }

  TensorView allocate(const Dimensions& shape, DType type, nb::object& owner) const {
    TensorView view(static_cast<void*>(nullptr), type, shape, first.device);
    owner = framework_.allocate(leader_, view, stream.handle);
    return view;
  }

  nb::handle leader_;
  const Framework& framework_;
  std::vector<nb::object> owners_;
  std::array<nb::object, 4> results_;
  size_t result_count_ = 0;

 public:
  const TensorView first;
  Stream stream;
};

nb::object forward_only(nb::handle logits, nb::handle targets, nb::handle ignore_index, nb::handle reduction) {
  Tensors call(logits, "logits");
  const TensorView labels = call.read(targets, "targets");
  const ops::LossOptions options{
      .reduction = reduction_of(reduction), .ignore_index = ignore_index_of(ignore_index), .stream = call.stream};
  const ops::LossResults results{.loss = call.result(Tensors::loss_shape(call.extent(0), options.reduction))};
  return call.run([&] { ops::cross_entropy(call.first, labels, results, options); });
}

bool is_watched(nb::handle tensor) {
  const Framework* framework = Framework::of(tensor);
  return framework && framework->is_watched();
}

// None if the logits' framework must see the call. Meta tensors are known by failing, which costs the rest nothing.
nb::object forward_unless_watched(nb::handle logits, nb::handle targets, nb::handle ignore_index,
                                  nb::handle reduction) {
  try {
    return is_watched(logits) ? nb::none() : forward_only(logits, targets, ignore_index, reduction);
  } catch (const ArgumentValueError&) {
    if (nb::getattr(logits, "is_meta", Py_False).is(Py_True)) return nb::none();
    throw;
  }
}

nb::object loss(nb::handle logits, nb::handle targets, const Options& given) {
  Tensors call(logits, "logits");
  const TensorView labels = call.read(targets, "targets");
  const ops::LossOptions options = call.read(given);
  const ops::LossResults results = call.loss_results(call.extent(0), options.reduction);
  return call.run([&] { ops::cross_entropy(call.first, labels, results, options); });
}

nb::object shard_statistics(nb::handle logits, nb::handle targets, int64_t first_class, int64_t classes,
                            const Options& given) {
  Tensors call(logits, "logits");
  const TensorView labels = call.read(targets, "targets");
  const ops::LossOptions options = call.read(given);
  const TensorView statistics = call.result({call.extent(0), ops::statistics_per_row});
  return call.run([&] { ops::shard_statistics(call.first, labels, {first_class, classes}, statistics, options); });
}

nb::object loss_of_shards(nb::handle gathered, nb::handle targets, int64_t classes, const Options& given) {
  Tensors call(gathered, "gathered");
  const TensorView labels = call.read(targets, "targets");
  const ops::LossOptions options = call.read(given);
  const ops::LossResults results = call.loss_results(call.extent(1), options.reduction);
  return call.run([&] { ops::cross_entropy_of_shards(call.first, labels, classes, results, options); });
}

// The gradients of the loss and of the log-sum-exp, and the total weight. The last two may be None.
using Upstream = std::tuple<nb::object, nb::object, nb::object>;

ops::Upstream read_upstream(Tensors& call, const Upstream& given) {
  const auto& [loss, log_sum_exp, total_weight] = given;
  return {call.read(loss, "a gradient"), call.read_optional(log_sum_exp, "a gradient"),
          call.read_optional(total_weight, "total_weight")};
}

void backward(nb::handle logits, nb::handle targets, nb::handle statistics, const Upstream& given_upstream,
              nb::handle gradient, int64_t first_class, int64_t classes, const Options& given) {
  Tensors call(logits, "logits");
  const TensorView labels = call.read(targets, "targets");
  const TensorView kept = call.read(statistics, "statistics");
  const TensorView out = call.read(gradient, "gradient");
  const ops::Upstream upstream = read_upstream(call, given_upstream);
  const ops::LossOptions options = call.read(given);
  call.run(
      [&] { ops::cross_entropy_backward(call.first, labels, kept, upstream, out, options, {{first_class, classes}}); });
}

// Gives the statistics, and those gradients of the input, the weight and the bias that are `wanted`.
nb::object linear(nb::handle input, nb::handle weight, nb::handle bias, nb::handle targets,
                  const Upstream& given_upstream, std::array<bool, 3> wanted, const Options& given) {
  Tensors call(input, "input");
  const DType type = call.first.type;
  ops::Projection projection{call.first, call.read(weight, "linear_weight"), call.read_optional(bias, "linear_bias")};
  const int64_t classes = projection.weight.shape.size() > 0 ? projection.weight.shape[0] : 0;
  projection.workspace = call.temporary(ops::workspace_shape(call.extent(0), classes, type), type);
  const TensorView labels = call.read(targets, "targets");
  const ops::LossOptions options = call.read(given);
  const TensorView statistics = call.result({call.extent(0), ops::statistics_per_row});
  const ops::ProjectionGradients gradients{call.result_if(wanted[0], call.first.shape, type),
                                           call.result_if(wanted[1], projection.weight.shape, type),
                                           call.result_if(wanted[2], {classes})};
  if (wanted == std::array<bool, 3>{})
    return call.run([&] { ops::linear_statistics(projection, labels, statistics, options); });
  const ops::Upstream upstream = read_upstream(call, given_upstream);
  return call.run([&] { ops::linear_statistics(projection, labels, statistics, upstream, gradients, options); });
}

nb::object scale(nb::handle values, nb::handle factor) {
  Tensors call(values, "values");
  const TensorView by = call.read(factor, "factor");
  const TensorView scaled = call.result(call.first.shape, call.first.type);
  return call.run([&] { ops::scale(call.first, by, scaled, call.stream); });
}

}  // namespace

void bind_ops(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::module_ ops = module.def_submodule("ops");
  ops.attr("STATISTICS_PER_ROW") = ops::statistics_per_row;
  ops.def("is_watched", is_watched);
  ops.def("forward_only", forward_only, any, any, any, any);
  ops.def("forward_unless_watched", forward_unless_watched, any, any, any, any);
  ops.def("loss", loss);
  ops.def("shard_statistics", shard_statistics);
  ops.def("loss_of_shards", loss_of_shards);
  ops.def("backward", backward);
  ops.def("linear", linear, nb::arg(), nb::arg(), any, nb::arg(), nb::arg(), nb::arg(), nb::arg());
  ops.def("scale", scale);
}

}  // namespace tilewright::bindings
