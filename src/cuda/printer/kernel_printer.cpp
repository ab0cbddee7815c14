#include "cuda/printer/kernel_printer.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "ir/traverse.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::cuda {

using codegen::call;
using codegen::Code;
using ir::Memory;
using ir::Op;

namespace {

// What kernels use, and the macros of NVRTC that a program might happen on.
constexpr std::string_view built_in_names =
    "threadIdx blockIdx blockDim gridDim warpSize uint2 uint4 atomicAdd atomicAnd atomicMax atomicMin atomicOr "
    "atomicXor NOMINMAX STD THROWBADALLOC";

int bytes_per_element(DType type) { return std::max(bits(type) / 8, 1); }

// A multiple of `divisor`, divided term by term where that is exact, so that constant steps stay additions.
ir::Expr exact_quotient(const ir::Expr& multiple, int divisor) {
  const analysis::Linear sum = analysis::Linear::of(multiple);
  analysis::Linear quotient{.constant = sum.constant / divisor};
  analysis::Linear rest{.constant = sum.constant % divisor};
  for (const auto& [atom, factor] : sum.terms) {
    if (factor % divisor == 0) {
      quotient.terms.push_back({atom, factor / divisor});
    } else {
      rest.terms.push_back({atom, factor});
    }
  }
  return rest.to_expr(multiple->type) / divisor + quotient.to_expr(multiple->type);
}

}  // namespace

SourceFile::SourceFile(const gpu::Program& program) : program(program), imports(program) {
  int count = 0;
  for (const gpu::Kernel& kernel : program.kernels) {
    ir::walk(kernel.body, [&](const ir::Stmt& statement) {
      if (statement->is<ir::Assert>()) assertion_numbers.try_emplace(statement.get(), ++count);
    });
  }
}

KernelPrinter::KernelPrinter(SourceFile& module, const gpu::Kernel& kernel) : module_(module), kernel_(kernel) {
  names.reserve(built_in_names);
  names.reserve(module.imports.text());
  survey();
}

std::string KernelPrinter::print() {
  mark(kernel_.where);
  open(signature());
  declare_shared();
  declare_indices();
  const gpu::Overlap& overlap = kernel_.overlap;
  if (overlap.lets_next_start) invoke("tw_let_next_kernel_start", {});
  const auto wait = kernel_.body.begin() + static_cast<ptrdiff_t>(overlap.awaits_at.value_or(0));
  block({kernel_.body.begin(), wait});
  if (overlap.awaits_at) invoke("tw_await_earlier_kernels", {});
  block({wait, kernel_.body.end()});
  close();
  return take_text();
}

void KernelPrinter::survey() {
  const auto note = [&](const ir::Buffer& buffer) -> Usage& {
    Usage& usage = usages_[buffer->storage.get()];
    usage.viewed |= buffer->type != buffer->storage->type;
    usage.narrow |= bits(buffer->type) < 32;
    return usage;
  };
  ir::walk(kernel_.body, [&](const ir::Stmt& statement) {
    can_fail_ |= statement->is<ir::Assert>();
    if (const auto* foreign = statement->as<ir::Call>()) names.reserve(foreign->name);
    ir::for_each_element(statement, [&](const ir::Element& element) {
      note(element.buffer).as_run |= statement->is<ir::Move, ir::MoveMatrix, ir::Mma, ir::Wgmma>();
    });
  });
  ir::walk_exprs(kernel_.body, [&](const ir::Expr& expr) {
    if (expr.is(Op::Variable)) used_variables_.insert(expr.get());
    if (expr.is(Op::Foreign)) names.reserve(expr->name);
    if (expr->buffer) note(expr->buffer).escapes |= expr.is(Op::Address);
  });
  for (auto& [storage, usage] : usages_) {
    const bool is_local = storage->memory == Memory::Local;
    const bool is_plain = !usage.as_run && !usage.viewed;
    usage.packed = is_local && usage.narrow && !is_plain;
    usage.scalar = is_local && is_plain && ir::is_constant(ir::product(storage->shape), 1);
    usage.element = storage->type;
    if (bits(storage->type) < 8 && !is_local) usage.element = DType::UInt8;
    if (usage.packed) usage.element = DType::UInt32;
  }
}

std::string KernelPrinter::signature() {
  const auto& declared = module_.program.function.parameters;
  const bool may_alias = std::any_of(declared.begin(), declared.end(), [](const auto& each) { return each.may_alias; });
  analysis::StorageSet written = analysis::effects_of(kernel_.body).writes;
  if (kernel_.overlap.awaits_at) {
    for (const ir::Storage& storage : module_.program.unsettled) written.insert(storage);
  }

  std::vector<std::string> parameters;
  for (const ir::Storage& tensor : kernel_.tensors) {
    const std::string& name = names.declare(tensor.get(), tensor->name);
    if (!usages_.contains(tensor.get())) {
      parameters.push_back("void* " + name);
      continue;
    }
    // A written tensor is never __restrict__, which would let its accesses move across barriers and waits.
    const bool is_constant = !may_alias && !written.contains(tensor) && !usage(tensor).escapes;
    usages_[tensor.get()].constant = is_constant;
    const std::string type = type_name(usage(tensor).element);
    parameters.push_back(is_constant ? concat("const ", type, "* __restrict__ ", name) : concat(type, "* ", name));
  }
  for (const ir::Var& scalar : kernel_.scalars) {
    parameters.push_back(concat(type_name(scalar->type), ' ', names.declare(scalar.get(), scalar->name)));
  }
  for (const gpu::TensorMap& map : kernel_.maps) {
    parameters.push_back("const __grid_constant__ tw_tensor_map " + names.declare(&map, map.buffer->name + "_map"));
  }

  const int blocks = kernel_.min_blocks_per_processor;
  const std::string one_line = join(parameters);
  const bool fits = kernel_.name.size() + one_line.size() <= 116;
  return concat("extern \"C\" __global__ void __launch_bounds__(", kernel_.threads,
                blocks > 0 ? concat(", ", blocks) : "", ")\n", kernel_.name, '(',
                fits ? one_line : "\n    " + join(parameters, ",\n    "), ')');
}

void KernelPrinter::declare_shared() {
  if (kernel_.shared.empty()) return;
  const std::string memory = "tw_shared_memory";
  line(concat("extern __shared__ __align__(1024) char ", memory, "[];"));
  for (const gpu::SharedTile& tile : kernel_.shared) {
    if (!usages_.contains(tile.storage.get())) continue;
    const std::string type = type_name(usage(tile.storage).element);
    line(concat(type, "* const ", names.declare(tile.storage.get(), tile.storage->name), " = (", type, "*)",
                tile.offset == 0 ? memory : concat('(', memory, " + ", tile.offset, ')'), ';'));
  }
}

void KernelPrinter::declare_indices() {
  const auto declare = [&](const ir::Var& var, std::string value) {
    if (used_variables_.contains(var.get())) define(var, {std::move(value)});
  };
  for (int axis = 0; axis < 3; ++axis) declare(kernel_.block[axis], concat("blockIdx.", "xyz"[axis]));
  declare(kernel_.thread, "threadIdx.x");
}

void KernelPrinter::print(const ir::Allocate& allocate) {
  const ir::Storage& storage = allocate.buffer->storage;
  if (!usages_.contains(storage.get())) return;
  const Usage& use = usage(storage);
  const std::string type = type_name(use.element);
  const std::string name = names.declare(storage.get(), storage->name);
  if (storage->memory == Memory::Global) {
    return line(concat(type, "* const ", name, " = (", type, "*)__cvta_global_to_generic(",
                       expression(allocate.address), ");"));
  }
  if (use.scalar) return line(concat(type, ' ', name, ';'));
  const int64_t count = ir::known(ir::product(storage->shape));
  const int64_t length = use.packed ? ceil_div(count * bytes_per_element(storage->type), 4) : count;
  line(concat(use.as_run || use.viewed || use.escapes ? "alignas(16) " : "", type, ' ', name, '[',
              std::max<int64_t>(length, 1), "];",
              use.element == storage->type ? "" : concat("  // ", count, " x ", storage->type)));
}

bool KernelPrinter::is_packed(const ir::Element& element) const {
  return usage(element.storage()).packed && bits(element.buffer->type) < 32;
}

Code KernelPrinter::array(const ir::Storage& storage, DType type) {
  const Code name{names.of(storage.get())};
  return type == usage(storage).element ? name : codegen::prefix(concat('(', type_name(type), "*)"), name);
}

Code KernelPrinter::element(const ir::Element& element) {
  const Code start = array(element.storage(), element.buffer->type);
  return usage(element.storage()).scalar ? start : codegen::subscript(start, expression(element.indices.front()));
}

Code KernelPrinter::pointer(const ir::Element& element) { return codegen::prefix("&", this->element(element)); }

// Where a run starts in its storage, counted in units to which it is aligned.
Code KernelPrinter::position(const ir::Element& element, int unit_bytes) {
  return expression(exact_quotient(element.indices.front(), unit_bytes / bytes_per_element(element.buffer->type)));
}

// An `unsigned*` to a run that starts on a word.
Code KernelPrinter::words(const ir::Element& element) {
  if (!is_packed(element)) return codegen::prefix("(unsigned*)", pointer(element));
  return codegen::prefix("&", codegen::subscript(array(element.storage(), DType::UInt32), position(element, 4)));
}

Code KernelPrinter::shared_address(const ir::Element& element) {
  return call("tw_at", {array(element.storage(), element.buffer->type), expression(element.indices.front())});
}

void KernelPrinter::statement(const ir::Stmt& statement) {
  if (statement->is<ir::Assert>()) return assertion(statement);
  if (const auto* store = statement->as<ir::Store>(); store != nullptr && is_packed(store->target)) {
    const ir::Element& target = store->target;
    return invoke("tw_set", {array(target.storage(), DType::UInt32), expression(target.indices.front()),
                             expression(store->value)});
  }
  std::visit(
      [&](const auto& what) {
        if constexpr (requires { this->print(what); }) {
          print(what);
        } else {
          Printer::statement(statement);
        }
      },
      statement->what);
}

std::string KernelPrinter::loop_hint(const ir::For& loop) const {
  switch (loop.kind) {
    case ir::LoopKind::Serial: return "";
    case ir::LoopKind::Pipelined:
    case ir::LoopKind::Rolled: return "#pragma unroll 1";
    default: return "#pragma unroll";
  }
}

void KernelPrinter::invoke(std::string_view function, const std::vector<Code>& arguments) {
  const std::string whole = call(function, arguments).text + ';';
  if (whole.size() <= 110 || arguments.size() < 2) return line(whole);
  line(concat(function, '('));
  for (const Code& argument : arguments) line(concat("    ", argument, &argument == &arguments.back() ? ");" : ","));
}

}  // namespace tilewright::cuda
