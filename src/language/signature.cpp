#include "language/signature.h"

#include <algorithm>

#include "analysis/effects.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "language/builder.h"
#include "language/memory.h"

namespace tilewright::language {
namespace {

Builder& host(std::string_view what) {
  Builder& b = builder();
  if (b.inside(Scope::Kind::Kernel) || b.inside(Scope::Kind::Branch)) {
    refuse(what, " must be outside T.Kernel and run-time branches\nhelp: move it before them");
  }
  return b;
}

ir::Parameter& parameter_named(std::string name) {
  auto& parameters = host("a parameter's declaration").function.parameters;
  const auto found = std::find_if(parameters.begin(), parameters.end(), [&](const auto& p) { return p.name == name; });
  return found == parameters.end() ? parameters.emplace_back(std::move(name)) : *found = {std::move(name)};
}

// A variable in a parameter's shape that is not yet a parameter itself is a size.
void declare_sizes_in(const ir::Exprs& exprs) {
  Builder& b = builder();
  for (const ir::Expr& expr : exprs) {
    ir::walk(expr, [&](const ir::Expr& part) {
      if (!part.is(ir::Op::Variable) || b.is_declared(part)) return;
      b.declare(part);
      b.function.sizes.push_back(part);
    });
  }
}

ir::Buffer global_buffer(std::string name, const Values& shape, Type type, const Values& strides) {
  Builder& b = builder();
  const ir::Exprs extents = global_shape(shape, strides), steps = as_indices(strides, "a stride");
  for (const ir::Exprs* exprs : {&extents, &steps}) {
    for (const ir::Expr& expr : *exprs) {
      if (expr->reads) refuse("the shape of ", name, " cannot depend on the contents of a tensor, as ", expr, " does");
    }
    declare_sizes_in(*exprs);
  }
  return typed(ir::make_buffer(std::move(name), ir::Memory::Global, type.stored(), extents, b.where, steps), type);
}

ir::Parameter* parameter_of(const ir::Buffer& buffer) {
  for (ir::Parameter& parameter : builder().function.parameters) {
    if (parameter.tensor && parameter.tensor->storage == buffer->storage) return &parameter;
  }
  return nullptr;
}

// Outputs have no name of their own: they take their buffer's, once the program has given it one.
bool is_output(const ir::Parameter& parameter) { return parameter.name.empty(); }

}  // namespace

Value dynamic(std::string name, Type type) {
  if (!is_integer(type.element) || type.lanes > 1) refuse("the size ", name, " must be an integer, not ", type);
  return ir::variable(std::move(name), type.element);
}

void reserve_parameter(std::string name) { parameter_named(std::move(name)); }

ir::Buffer declare_tensor(std::string name, const Values& shape, Type type, const Values& strides) {
  const ir::Buffer tensor = global_buffer(name, shape, type, strides);
  parameter_named(std::move(name)).tensor = tensor;
  builder().declare(tensor->storage);
  return tensor;
}

Value declare_scalar(std::string name, Type type) {
  const ir::Var var = ir::variable(name, type.stored());
  parameter_named(std::move(name)).scalar = var;
  builder().declare(var);
  return {var, type};
}

Value declare_pointer(std::string name) {
  const ir::Var var = ir::variable(name, DType::Int64);
  ir::Parameter& parameter = parameter_named(std::move(name));
  parameter.scalar = var;
  parameter.is_pointer = true;
  builder().declare(var);
  return var;
}

void declare_size(std::string name, const Value& size) {
  if (!size.expr.is(ir::Op::Variable)) refuse(name, " is annotated with ", size.expr, ", which is not a type");
  Builder& b = builder();
  parameter_named(std::move(name)).scalar = size.expr;
  std::erase_if(b.function.sizes, [&](const ir::Var& var) { return ir::same(var, size.expr); });
  if (!b.is_declared(size.expr)) b.declare(size.expr);
}

ir::Buffer empty(const Values& shape, Type type) {
  Builder& b = host("T.empty");
  const ir::Buffer tensor = b.provisional(global_buffer("output", shape, type, {}));
  b.declare(tensor->storage);
  b.function.parameters.push_back({.tensor = tensor});
  return tensor;
}

void set_results(const std::vector<ir::Buffer>& results) {
  ir::Function& function = builder().function;
  for (const ir::Buffer& result : results) {
    const ir::Parameter* parameter = parameter_of(result);
    if (!parameter || !is_output(*parameter) || parameter->tensor != result) {
      refuse("cannot return ", result->name, ": only tensors made by T.empty can be returned",
             parameter && !is_output(*parameter) ? "\nhelp: the caller already sees what is written to it" : "");
    }
    const int index = static_cast<int>(parameter - function.parameters.data());
    if (std::count(function.outputs.begin(), function.outputs.end(), index)) refuse(result->name, " is returned twice");
    function.outputs.push_back(index);
  }
}

ir::Buffer alloc_global(const Values& shape, Type type, bool zeroed) {
  Builder& b = host("T.alloc_global");
  const ir::Buffer plain = global_buffer("scratch", shape, type, {});
  const ir::Buffer scratch = b.provisional(zeroed ? typed(ir::zeroed(plain), type) : plain);
  b.declare(scratch->storage);
  b.function.scratch.push_back(scratch);
  return scratch;
}

void allow_aliasing(const ir::Buffer& tensor) {
  ir::Parameter* parameter = parameter_of(tensor);
  if (!parameter) refuse(tensor->name, " is not a parameter, so it cannot overlap one");
  parameter->may_alias = true;
}

ir::Function finish() {
  Builder& b = builder();
  require(b.scopes.size() == 1, "a scope is still open");
  ir::Function& function = b.function;
  for (int index = 0; ir::Parameter& parameter : function.parameters) {
    if (!parameter.tensor && !parameter.scalar.defined()) {
      fail(function.where, concat("the parameter ", parameter.name, " is never given a type\n",
                                  "help: annotate it, as in `", parameter.name, ": T.Tensor(shape, dtype)`"));
    }
    if (is_output(parameter)) {
      parameter.name = parameter.tensor->name;
      if (!std::count(function.outputs.begin(), function.outputs.end(), index)) {
        fail(parameter.tensor->storage->declared, concat(parameter.name, " is made by T.empty but not returned\n",
                                                         "help: return it, or use T.alloc_global for scratch memory"));
      }
    }
    ++index;
  }
  ir::verify(function, "builder");
  return function;
}

std::vector<std::string> unwritten_outputs(const ir::Function& function, const std::vector<int>& outputs) {
  analysis::StorageSet written, initialised;
  for (const ir::Kernel& kernel : function.kernels) {
    ir::walk(kernel.body, [&](const ir::Stmt& statement) {
      const auto* atomic = statement->as<ir::Atomic>();
      analysis::for_each_access(statement, [&](const analysis::Access& access) {
        if (access.writes()) written.insert(access.element.storage());
        if (access.writes() && (!atomic || atomic->kind == ir::Atomic::Kind::Store))
          initialised.insert(access.element.storage());
      });
    });
  }
  std::vector<std::string> messages;
  for (const int output : outputs) {
    const ir::Buffer& tensor = function.parameters.at(output).tensor;
    if (!tensor || initialised.contains(tensor->storage)) continue;
    messages.push_back(describe(tensor->storage->declared, "warning",
                                written.contains(tensor->storage)
                                    ? concat(function.name, " only accumulates into its output ", tensor->name,
                                             ", which starts uninitialised\n",
                                             "help: pass in a tensor of zeros, or clear it in an earlier kernel")
                                    : concat(function.name, " never writes its output ", tensor->name,
                                             ", so it returns uninitialised memory")));
  }
  return messages;
}

}  // namespace tilewright::language
