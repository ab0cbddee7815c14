// The matrix products of a linear layer and its gradients. Only the number of rows is a run-time argument.
#pragma once

#include <compare>

#include "driver/target.h"
#include "tilewright/dtype.h"
#include "tilewright/program.h"

namespace tilewright::ops {

// Takes input [rows, features], weight [classes, features], logits [rows, classes] and bias [classes], or their
// gradients. Sums are float32.
struct ProductForm {
  enum class Result : uint8_t {
    Logits,  // input * weight^T + bias
    Input,   // logits * weight
    Weight,  // logits^T * input
    Bias,    // the sums of the logits' columns, as float32
  } result;
  DType type;
  int64_t features;
  int64_t classes;
  int64_t logits_stride;
  bool adds = false;  // to the bias for Logits, and otherwise to the result's old value
  driver::Target::Kind target = driver::Target::Kind::Cpu;

  auto operator<=>(const ProductForm&) const = default;
};
Program make_program(const ProductForm& form);

}  // namespace tilewright::ops
