// DLPack's description of a tensor, and its table of C functions for exchanging one without running Python code.
#pragma once

#include <nanobind/ndarray.h>

#include "tilewright/tensor_view.h"

namespace tilewright::bindings {

// DLPackExchangeAPI, version 1.
struct ExchangeTable {
  uint32_t major_version;
  uint32_t minor_version;
  const ExchangeTable* older;
  void* allocate;
  void* export_owning;
  void* import_owning;
  int (*describe)(void* object, nanobind::dlpack::dltensor* tensor);  // may be null
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

// Null if tensors of this type have none that we can use.
const ExchangeTable* exchange_table_of(nanobind::handle type);

// Throws ArgumentTypeError or ArgumentValueError, whose message continues a sentence that names the tensor.
void read_dlpack(const nanobind::dlpack::dltensor& tensor, TensorView& view);

nanobind::dlpack::dtype to_dlpack(DType type);

}  // namespace tilewright::bindings
