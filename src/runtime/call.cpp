#include "runtime/call.h"

#include <algorithm>

#include "ir/print.h"
#include "runtime/npu.h"
#include "runtime/sizes.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::runtime {
namespace {

using Kind = Argument::Kind;

constexpr int64_t small_limit = int64_t{1} << 31;
constexpr int64_t scratch_limit = int64_t{1} << 56;  // so that back ends can count its bits
constexpr uintptr_t vector_bytes = 16;

std::string describe(const Argument& argument) {
  switch (argument.kind) {
    case Kind::None: return "None";
    case Kind::Tensor: return "a tensor";
    case Kind::Integer: return to_text(argument.integer);
    case Kind::HugeInteger: return to_text(static_cast<uint64_t>(argument.integer));
    default: return to_text(argument.real);
  }
}

std::string describe(std::span<const Formula> formulas) {
  std::vector<std::string> parts;
  for (const Formula& formula : formulas) parts.push_back(to_text(formula.expr()));
  return concat('(', join(parts), ')');
}

bool is_byte(DType type) { return type == DType::Int8 || type == DType::UInt8; }

class Binder {
 public:
  Binder(const Plan& plan, Call& call) : plan_(plan), function_(*plan.function), call_(call), frame_(call.frame) {
    const size_t parameters = function_.parameters.size();
    frame_.tensors.assign(parameters, nullptr);
    frame_.scalars.assign(parameters + function_.sizes.size(), {});
    call_.views.assign(parameters, nullptr);
    call_.spans.clear();
    call_.unpacked.clear();
    call_.unpacked.reserve(parameters);  // `views` points into it
    call_.assumptions = {};
    call_.overlapping = 0;
  }

  void take(int index, const Argument& argument) {
    const ir::Parameter& parameter = function_.parameters[index];
    if (parameter.tensor) {
      take_tensor(index, argument);
    } else if (parameter.is_pointer) {
      take_pointer(index, argument);
    } else {
      frame_.scalars[index] = scalar(index, argument, parameter.scalar->type);
    }
  }

  void check_inputs() {
    for (const int index : plan_.inputs) {
      if (const TensorView* view = call_.views[index]) {
        check_layout(index, *view);
        place(index, *view);
      }
    }
  }

  void check_scalars() {
    Plan::Verdict& last = plan_.verdict;
    const std::unique_lock lock(last.mutex, std::try_to_lock);  // in a forked child, nobody may ever release it
    if (lock) last.repeats.unless_repeated(frame_.scalars, [&] { last.assumptions = judge_scalars(); });
    const ir::Assumptions found = lock ? last.assumptions : judge_scalars();
    call_.assumptions.aligned &= found.aligned;
    call_.assumptions.small &= found.small;
  }

  void allocate_output(int index, Allocate allocate) {
    const TensorRule& rule = plan_.tensors[index];
    const DType type = function_.parameters[index].tensor->type;
    Dimensions shape;
    for (const Formula& extent : rule.shape) shape.push_back(extent(frame_.scalars));
    const bool splits_a_byte = bits(type) == 4 && (shape.size() == 0 || shape[shape.size() - 1] % 2 != 0);
    if (splits_a_byte || std::any_of(shape.begin(), shape.end(), [](int64_t extent) { return extent < 0; })) {
      refuse<ArgumentValueError>(index, concat("cannot be made as ", type, " of shape (", join(shape), ')',
                                               describe_values(plan_, call_, rule.shape)));
    }
    TensorView view(static_cast<void*>(nullptr), type, shape, frame_.device);
    if (!rule.row_major) check_layout(index, view);
    view.data = allocate(view);
    place(index, view);
  }

  void find_overlaps() {
    for (auto a = call_.spans.begin(); a != call_.spans.end(); ++a) {
      for (auto b = call_.spans.begin(); b != a; ++b) {
        if ((a->written || b->written) && a->begin < b->end && b->begin < a->end) {
          call_.overlapping |= mask_of(a->parameter) | mask_of(b->parameter);
        }
      }
    }
  }

 private:
  template <class Refusal>
  [[noreturn]] void refuse(int index, std::string_view why) const {
    throw Refusal(concat(function_.name, ": ", function_.parameters[index].name, ' ', why));
  }

  ir::Assumptions judge_scalars() const {
    for (const auto& [stated, holds] : plan_.requirements) {
      if (holds(frame_.scalars) != 0) continue;
      const std::string values = describe_values(plan_, call_, {&holds, 1});
      const std::string reason = concat(function_.name, " needs ", to_text(stated.condition), values);
      throw ArgumentValueError(tilewright::describe(
          stated.where, "error", stated.message.empty() ? reason : concat(stated.message, '\n', reason)));
    }
    ir::Assumptions found;
    for (const Formula& condition : plan_.alignment) found.aligned &= condition(frame_.scalars) != 0;
    for (const ScratchRule& scratch : plan_.scratch) found.small &= elements_of(scratch) < small_limit;
    return found;
  }

  int64_t elements_of(const ScratchRule& scratch) const {
    int64_t elements = 1;
    for (const Formula& extent : scratch.shape) {
      if (!__builtin_mul_overflow(elements, std::max<int64_t>(extent(frame_.scalars), 0), &elements) &&
          elements <= scratch_limit)
        continue;
      throw ArgumentValueError(concat(function_.name, ": ", scratch.buffer->name, " is too large for any memory",
                                      describe_values(plan_, call_, scratch.shape)));
    }
    return elements;
  }

  ir::Scalar scalar(int index, const Argument& argument, DType type) const {
    const bool huge = argument.kind == Kind::HugeInteger;
    const bool integer = argument.kind == Kind::Integer || huge;
    if (is_float(type) && (integer || argument.kind == Kind::Real)) {
      const double whole =
          huge ? static_cast<double>(static_cast<uint64_t>(argument.integer)) : static_cast<double>(argument.integer);
      return {.type = type, .real = round_float(integer ? whole : argument.real, type)};
    }
    if (!integer) refuse<ArgumentTypeError>(index, concat("must be a scalar of ", type, ", not ", describe(argument)));
    const bool fits = type == DType::UInt64 ? huge || argument.integer >= 0
                                            : !huge && wrap_integer(argument.integer, type) == argument.integer;
    if (!fits) refuse<ArgumentValueError>(index, concat("is ", describe(argument), ", which does not fit ", type));
    return {.type = type, .integer = argument.integer};
  }

  void take_pointer(int index, const Argument& argument) {
    int64_t address = argument.integer;
    if (argument.kind == Kind::Real) refuse<ArgumentTypeError>(index, "must be a tensor or an address, not a float");
    if (argument.kind == Kind::Tensor) {
      const TensorView& view = argument.tensor;
      check_device(index, view);
      check_strides(index, view);
      address = reinterpret_cast<intptr_t>(view.data);
      add_span(index, view, !view.read_only);  // nothing says what is done through a pointer
    }
    frame_.scalars[index] = {.type = DType::Int64, .integer = address};
  }

  void take_tensor(int index, const Argument& argument) {
    const TensorRule& rule = plan_.tensors[index];
    if (argument.kind == Kind::None && !rule.touched) return;
    if (argument.kind != Kind::Tensor) {
      refuse<ArgumentTypeError>(index, concat("must be a tensor, not ", describe(argument)));
    }
    const TensorView* view = &argument.tensor;
    check_device(index, *view);

    const DType type = function_.parameters[index].tensor->type;
    const bool comes_as_bytes = is_byte(view->type) && (bits(type) == 4 || type == DType::Bool);
    if (view->type != type && !comes_as_bytes) {
      refuse<ArgumentTypeError>(index, concat("must hold ", type, ", not ", view->type));
    }
    check_strides(index, *view);
    if (view->shape.size() != rule.shape.size()) {
      refuse<ArgumentValueError>(index, concat("must have the shape ", describe(rule.shape), ", of rank ",
                                               rule.shape.size(), ", not (", join(view->shape), ')'));
    }
    if (rule.written && view->read_only) refuse<ArgumentValueError>(index, "is read-only, but the kernel writes it");
    if (comes_as_bytes && type != DType::Bool) view = &call_.unpacked.emplace_back(unpack(*view, type));
    call_.views[index] = view;
  }

  void check_strides(int index, const TensorView& view) const {
    if (view.strides.size() != view.shape.size()) refuse<ArgumentValueError>(index, "needs a stride for each axis");
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (view.strides[axis] < 0 && view.shape[axis] > 1 && !view.empty())
        refuse<ArgumentValueError>(index, "has a negative stride; pass a contiguous copy");
    }
  }

  void check_device(int index, const TensorView& view) {
    if (first_tensor_ < 0) {
      first_tensor_ = index;
      frame_.device = view.device;
    } else if (view.device != frame_.device) {
      refuse<ArgumentValueError>(
          index, concat("is on ", device_name(view.device), ", but ", function_.parameters[first_tensor_].name,
                        " is on ", device_name(frame_.device)));
    }
  }

  void check_layout(int index, const TensorView& view) const {
    const TensorRule& rule = plan_.tensors[index];
    for (size_t axis = 0; axis < rule.shape.size(); ++axis) {
      if (view.shape[axis] == rule.shape[axis](frame_.scalars)) continue;
      refuse<ArgumentValueError>(index, concat("must have the shape ", describe(rule.shape), ", not (",
                                               join(view.shape), ')', describe_values(plan_, call_, rule.shape),
                                               bits(view.type) == 4 ? "; each byte counts as two elements" : ""));
    }
    for (size_t axis = 0; axis < rule.shape.size(); ++axis) {
      if (view.shape[axis] == 1 || view.strides[axis] == rule.strides[axis](frame_.scalars) || view.empty()) continue;
      if (rule.row_major) {
        refuse<ArgumentValueError>(index, concat("must be contiguous, but has the strides (", join(view.strides),
                                                 "); pass a contiguous copy, or declare it as T.StridedTensor"));
      }
      refuse<ArgumentValueError>(index, concat("must have the strides ", describe(rule.strides), ", not (",
                                               join(view.strides), ')', describe_values(plan_, call_, rule.strides)));
    }
  }

  void place(int index, const TensorView& view) {
    const TensorRule& rule = plan_.tensors[index];
    if (view.empty()) return;
    const auto address = reinterpret_cast<uintptr_t>(view.data);
    if (address == 0) refuse<ArgumentValueError>(index, "has no data");
    if (address % vector_bytes != 0 && address * 8 % bits(view.type) != 0) {
      refuse<ArgumentValueError>(index, concat("starts in the middle of a ", view.type, "; pass a copy"));
    }
    frame_.tensors[index] = view.data;
    if (rule.dynamic && view.spanned_elements() >= small_limit) call_.assumptions.small = false;
    add_span(index, view, rule.written);
  }

  void add_span(int index, const TensorView& view, bool written) {
    const auto begin = reinterpret_cast<uintptr_t>(view.data);
    const int64_t bytes = view.spanned_bytes();
    if (bytes == 0) return;
    if (begin % vector_bytes != 0) call_.assumptions.aligned = false;
    call_.spans.push_back({index, begin, begin + bytes, written});
  }

  const Plan& plan_;
  const ir::Function& function_;
  Call& call_;
  Frame& frame_;
  int first_tensor_ = -1;
};

}  // namespace

void bind(const Plan& plan, std::span<const Argument> arguments, int default_device, Allocate allocate, Call& call) {
  check_count(plan, arguments.size());
  call.frame.device = default_device;
  Binder binder(plan, call);
  for (size_t position = 0; position < arguments.size(); ++position) {
    binder.take(plan.inputs[position], arguments[position]);
  }
  solve_sizes(plan, call);
  binder.check_inputs();
  binder.check_scalars();
  for (const int output : plan.function->outputs) binder.allocate_output(output, allocate);
  binder.find_overlaps();
}

void check_count(const Plan& plan, size_t arguments) {
  if (arguments == plan.inputs.size()) return;
  const auto names = [&](const std::vector<int>& parameters) {
    std::vector<std::string> parts;
    for (const int index : parameters) parts.push_back(plan.function->parameters[index].name);
    return join(parts);
  };
  const std::vector<int>& outputs = plan.function->outputs;
  throw ArgumentTypeError(concat(plan.function->name, '(', names(plan.inputs), ") takes ", plan.inputs.size(),
                                 plan.inputs.size() == 1 ? " argument, not " : " arguments, not ", arguments,
                                 outputs.empty() ? "" : "; it allocates and returns ", names(outputs)));
}

TensorView unpack(TensorView bytes, DType type) {
  bytes.type = type;
  if (bytes.shape.size() == 0) return bytes;
  const size_t last = bytes.shape.size() - 1;
  if (bytes.shape[last] > 1 && bytes.strides[last] != 1 && !bytes.empty()) {
    throw ArgumentValueError(concat("the bytes of a ", type, " tensor must be contiguous along its last axis"));
  }
  for (size_t axis = 0; axis < last; ++axis) bytes.strides[axis] *= 2;
  bytes.strides[last] = 1;
  bytes.shape[last] *= 2;
  return bytes;
}

std::string device_name(int device) {
  if (is_npu(device)) return concat("npu:", npu_index(device));
  return device == host_memory ? "cpu" : concat("cuda:", device);
}

}  // namespace tilewright::runtime
