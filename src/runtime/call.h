// From a caller's arguments to a checked frame.
#pragma once

#include "runtime/backend.h"
#include "runtime/plan.h"
#include "support/function_ref.h"
#include "tilewright/tensor_view.h"

namespace tilewright::runtime {

// The bytes that a tensor argument spans.
struct Span {
  int parameter;
  uintptr_t begin;
  uintptr_t end;
  bool written;
};

// A set of parameters. The last bit stands for all that lie past it too.
using ParameterMask = uint64_t;
constexpr ParameterMask mask_of(size_t parameter) { return ParameterMask{1} << (parameter < 63 ? parameter : 63); }

struct Call {
  Frame frame;
  std::vector<Span> spans;  // of tensors that are not empty, those passed as pointers included

  // What decides the variant.
  ir::Assumptions assumptions;
  ParameterMask overlapping = 0;  // these share bytes, and one of the sharers is written

  // Working space, kept here so that a reused Call allocates nothing.
  std::vector<const TensorView*> views;  // for each parameter
  std::vector<TensorView> unpacked;      // four-bit tensors that came as bytes
  std::vector<const Equation*> origins;  // for each slot, what gave the size
};

// Gives the memory for an output: `wanted` is row-major, and lacks only its data.
using Allocate = FunctionRef<void*(const TensorView& wanted)>;

// Checks the arguments, finds the sizes and allocates the outputs, in the order that the function returns them. With
// no tensor among the arguments, they go on `default_device`. Throws ArgumentTypeError or ArgumentValueError.
void bind(const Plan& plan, std::span<const Argument> arguments, int default_device, Allocate allocate, Call& call);

// Throws unless there is one argument for each input.
void check_count(const Plan& plan, size_t arguments);

// A tensor of bytes, as the four-bit elements that they hold.
TensorView unpack(TensorView bytes, DType type);

// "cpu" or "cuda:0".
std::string device_name(int device);

}  // namespace tilewright::runtime
