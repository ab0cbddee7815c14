// A function's parameters, outputs and scratch memory.
#pragma once

#include "ir/function.h"
#include "language/value.h"

namespace tilewright::language {

// A size that each call finds from its tensors. It needs no builder.
Value dynamic(std::string name, Type type = DType::Int32);

// Parameters are in the order that they are first named. Reserving one fixes its place before its type is known.
void reserve_parameter(std::string name);
ir::Buffer declare_tensor(std::string name, const Values& shape, Type type, const Values& strides = {});
Value declare_scalar(std::string name, Type type);
Value declare_pointer(std::string name);
// Makes a dynamic size a parameter.
void declare_size(std::string name, const Value& size);

// A parameter that each call allocates. All of them must be returned.
ir::Buffer empty(const Values& shape, Type type);
void set_results(const std::vector<ir::Buffer>& results);

ir::Buffer alloc_global(const Values& shape, Type type, bool zeroed);
void allow_aliasing(const ir::Buffer& tensor);

// The function, once every scope has ended.
ir::Function finish();

// A message for each of these parameters that no kernel gives a first value.
std::vector<std::string> unwritten_outputs(const ir::Function& function, const std::vector<int>& outputs);

}  // namespace tilewright::language
