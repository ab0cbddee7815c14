// Atomics, warp operations, barriers, printing and assertions.
#include "codegen/assertions.h"
#include "cuda/printer/kernel_printer.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::cuda {

using codegen::call;
using codegen::Code;
using ir::Combiner;
using ir::MemoryOrder;

namespace {

// The function that makes this update with one instruction, or nothing.
std::string_view atomic_function(Combiner combiner, DType type) {
  if (type == DType::UInt8 && combiner == Combiner::BitAnd) return "tw_atomic_and_byte";
  if (type == DType::UInt8 && combiner == Combiner::BitOr) return "tw_atomic_or_byte";
  if (bits(type) < 32 || (is_float(type) && combiner != Combiner::Sum)) return "";
  switch (combiner) {
    case Combiner::Sum: return "atomicAdd";
    case Combiner::BitAnd: return "atomicAnd";
    case Combiner::BitOr: return "atomicOr";
    case Combiner::BitXor: return "atomicXor";
    case Combiner::Max:
    case Combiner::MaxOrNan: return "atomicMax";
    default: return "atomicMin";
  }
}

// An integer of the same size, which C will promote to an int.
DType carrier(DType type) {
  if (bits(type) >= 32 || !is_float(type)) return type;
  return bits(type) == 16 ? DType::UInt16 : DType::UInt8;
}

std::string_view conversion_specifier(DType type) {
  switch (type) {
    case DType::Bool: return "%s";
    case DType::UInt32: return "%u";
    case DType::Int64: return "%lld";
    case DType::UInt64: return "%llu";
    default: return is_float(type) ? "%f" : "%d";
  }
}

}  // namespace

// The operation itself is relaxed; fences on either side give it its order.
void KernelPrinter::print(const ir::Atomic& atomic) {
  using Kind = ir::Atomic::Kind;
  const MemoryOrder order = atomic.order;
  const bool releases = atomic.kind != Kind::Load && order != MemoryOrder::Relaxed && order != MemoryOrder::Acquire;
  const bool acquires = atomic.kind != Kind::Store && order != MemoryOrder::Relaxed && order != MemoryOrder::Release;
  if (order == MemoryOrder::SeqCst) {
    invoke("tw_fence_sequential");
  } else if (releases) {
    invoke("tw_fence_acquire_release");
  }
  switch (atomic.kind) {
    case Kind::Load: define(atomic.result, call("tw_atomic_load", {pointer(atomic.target)})); break;
    case Kind::Store: invoke("tw_atomic_store", {pointer(atomic.target), expression(atomic.value)}); break;
    case Kind::Update: define(atomic.result, atomic_update(atomic.combiner, atomic.target, atomic.value)); break;
  }
  if (acquires) invoke("tw_fence_acquire");
}

Code KernelPrinter::atomic_update(Combiner combiner, const ir::Element& target, const ir::Expr& value) {
  const DType type = value->type;
  if (const std::string_view function = atomic_function(combiner, type); !function.empty()) {
    const bool needs_unsigned = type == DType::Int64 && function != "atomicMax" && function != "atomicMin";
    const Code address = needs_unsigned ? codegen::prefix("(unsigned long long*)", pointer(target)) : pointer(target);
    return call(function, {address, expression(value)});
  }
  const ir::Var a = ir::variable("a", type);
  const ir::Var b = ir::variable("b", type);
  names.open_scope();
  std::vector<std::string> parameters;
  for (const ir::Var& var : {a, b})
    parameters.push_back(concat(type_name(type), ' ', names.declare(var.get(), var->name)));
  const Code lambda{concat("[](", join(parameters), ") { return ", expression(ir::combine(combiner, a, b)), "; }")};
  names.close_scope();
  return call("tw_atomic_update", {pointer(target), expression(value), lambda});
}

Code KernelPrinter::lanes(const ir::Expr& mask) {
  if (mask.defined()) return expression(mask);
  return {kernel_.threads % 32 == 0 ? "~0u" : concat("tw_lanes<", kernel_.threads, ">()")};
}

void KernelPrinter::print(const ir::WarpOp& operation) {
  using Kind = ir::WarpOp::Kind;
  constexpr std::string_view functions[] = {"__shfl_sync",   "__shfl_xor_sync", "__shfl_up_sync", "__shfl_down_sync",
                                            "__ballot_sync", "__any_sync",      "__all_sync",     "__match_any_sync"};
  if (operation.kind == Kind::ActiveMask) return define(operation.result, {"__activemask()"});
  const std::string_view function = functions[static_cast<int>(operation.kind)];
  const DType type = operation.value->type;
  const DType moved = carrier(type);
  const Code value = expression(operation.value);
  std::vector<Code> arguments{lanes(operation.mask), moved == type ? value : bitcast(value, type, moved)};
  if (operation.kind > Kind::ShuffleDown) return define(operation.result, call(function, arguments));

  arguments.push_back(expression(operation.lane));
  if (operation.width != 32) arguments.push_back({concat(operation.width)});
  const Code result = wrapped(call(function, arguments), moved);
  define(operation.result, moved == type ? result : bitcast(result, moved, type));
}

void KernelPrinter::print(const ir::Barrier& barrier) {
  switch (barrier.kind) {
    case ir::Barrier::Kind::Scope: return invoke("__syncthreads");
    case ir::Barrier::Kind::Warp: return invoke("__syncwarp", {lanes(barrier.threads)});
    case ir::Barrier::Kind::Named:
      return invoke(barrier.waits ? "tw_named_barrier" : "tw_arrive_at_barrier",
                    expressions({barrier.id, barrier.threads}));
    case ir::Barrier::Kind::Grid:
      return invoke("tw_grid_barrier", {{concat("[] { return ", can_fail_ ? "tw_has_failed()" : "false", "; }")}});
  }
}

void KernelPrinter::print(const ir::Print& print) {
  std::string format;
  std::vector<Code> arguments(1);
  for (size_t part = 0; part < print.text.size(); ++part) {
    for (const char letter : print.text[part]) format += letter == '%' ? "%%" : std::string{letter};
    if (part == print.values.size()) break;
    const ir::Expr& value = print.values[part];
    format += conversion_specifier(value->type);
    const Code code = widened(value);
    arguments.push_back(value->type == DType::Bool ? codegen::choice(code, {"\"true\""}, {"\"false\""}) : code);
  }
  arguments.front() = {codegen::string_literal(format + '\n')};
  invoke("printf", arguments);
}

void KernelPrinter::assertion(const ir::Stmt& statement) {
  const ir::Assert& check = *statement->as<ir::Assert>();
  open(concat("if (", codegen::prefix("!", expression(check.condition)), ')'));
  print(ir::Print{{codegen::printed_failure(check, statement->where)}});
  invoke("tw_fail", {{concat(module_.assertion_numbers.at(statement.get()))}});
  close();
}

}  // namespace tilewright::cuda
