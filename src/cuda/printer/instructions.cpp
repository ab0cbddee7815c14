// The statements of ir/instructions.h.
#include <bit>

#include "cuda/printer/kernel_printer.h"
#include "support/text.h"

namespace tilewright::cuda {

using codegen::Code;

namespace {

std::string_view vector_type(int bytes) {
  constexpr std::string_view types[] = {"unsigned char", "unsigned short", "unsigned", "uint2", "uint4"};
  return types[std::countr_zero(static_cast<unsigned>(bytes))];
}

std::string_view queue_name(ir::Queue queue) {
  constexpr std::string_view names[] = {"copies", "wgmma", "bulk_stores"};
  return names[static_cast<int>(queue)];
}

ir::Element advanced(const ir::Element& element, int count) {
  return {element.buffer, {element.indices.front() + count}};
}

}  // namespace

void KernelPrinter::print(const ir::Move& move) {
  if (move.add) return add_to_global(move);
  const auto start = [&](const ir::Element& side) {
    return is_packed(side) && move.bytes >= 4 ? words(side) : pointer(side);
  };
  if (move.from.buffer->streamed && move.bytes == 16 && usage(move.from.storage()).constant)
    return invoke("tw_stream", {start(move.to), start(move.from)});
  invoke(concat("tw_move<", vector_type(move.bytes), '>'), {start(move.to), start(move.from)});
}

// Chips before sm_90 add one word at a time, and have no instruction for bfloat16.
void KernelPrinter::add_to_global(const ir::Move& move) {
  const DType type = move.to.buffer->type;
  const int element_bytes = bits(type) / 8;
  const bool by_element = move.bytes < 4 || (architecture() < 90 && type == DType::BFloat16);
  const int step = by_element ? element_bytes : architecture() < 90 ? 4 : move.bytes;
  for (int done = 0; done < move.bytes; done += step) {
    const ir::Element to = advanced(move.to, done / element_bytes);
    const ir::Element from = advanced(move.from, done / element_bytes);
    if (by_element) {
      define({}, atomic_update(ir::Combiner::Sum, to, ir::load(from)));
    } else {
      invoke(module_.wrappers.vector_add(type, step / 4), {pointer(to), words(from)});
    }
  }
}

void KernelPrinter::print(const ir::AsyncCopy& copy) {
  std::vector<Code> arguments{shared_address(copy.to), pointer(copy.from)};
  if (copy.valid.defined() && !ir::is_constant(copy.valid, 1)) arguments.push_back(expression(copy.valid));
  invoke(concat("tw_async_copy<", copy.bytes, '>'), arguments);
}

void KernelPrinter::print(const ir::MoveMatrix& move) {
  invoke(module_.wrappers.move_matrix(move), {words(move.registers), shared_address(move.row)});
}

void KernelPrinter::print(const ir::Mma& mma) {
  invoke(module_.wrappers.mma(mma), {pointer(mma.c), words(mma.a), words(mma.b)});
}

void KernelPrinter::print(const ir::Wgmma& wgmma) {
  invoke(module_.wrappers.wgmma(wgmma),
         {pointer(wgmma.c), matrix(wgmma.a), matrix(wgmma.b), expression(wgmma.accumulate)});
}

Code KernelPrinter::matrix(const ir::MatrixOperand& operand) {
  const ir::Element& start = operand.start;
  if (start.buffer->memory() == ir::Memory::Local) return words(start);
  return codegen::call(concat(module_.descriptors == Descriptors::MadeAtUse ? "tw_matrix_here<" : "tw_matrix<",
                              operand.leading_bytes, ", ", operand.stride_bytes, ", ", operand.swizzle_bytes, '>'),
                       {{names.of(start.storage().get())}, position(start, 16)});
}

void KernelPrinter::print(const ir::BulkCopy& copy) {
  std::vector<Code> arguments{shared_address(copy.shared)};
  if (copy.barrier) arguments.push_back(shared_address(*copy.barrier));
  arguments.push_back({names.of(&kernel_.maps.at(copy.map))});
  for (const ir::Expr& index : copy.global.indices) arguments.push_back(expression(index));
  invoke(module_.wrappers.bulk_copy(copy), arguments);
}

// Explicit Hopper programs hold commits, waits and fences for work that other chips do at once.
bool KernelPrinter::has(ir::Queue queue) const {
  return queue == ir::Queue::AsyncCopy || (queue == ir::Queue::Wgmma ? architecture() == 90 : architecture() >= 90);
}

void KernelPrinter::print(const ir::Commit& commit) {
  if (has(commit.queue)) invoke(concat("tw_commit_", queue_name(commit.queue)));
}

void KernelPrinter::print(const ir::Await& await) {
  if (!has(await.queue)) return;
  invoke(concat("tw_await_", queue_name(await.queue), '<', await.pending, '>'));
  pin(await.settles);
}

void KernelPrinter::print(const ir::Fence& fence) {
  constexpr std::string_view functions[] = {"tw_fence_wgmma", "tw_fence_async_proxy", "tw_fence_barrier_init"};
  if (!has(fence.kind == ir::Fence::Kind::Wgmma ? ir::Queue::Wgmma : ir::Queue::BulkStore)) return;
  pin(fence.registers);
  invoke(functions[static_cast<int>(fence.kind)]);
}

void KernelPrinter::pin(const std::vector<ir::Buffer>& buffers) {
  for (const ir::Buffer& buffer : buffers) {
    const auto found = usages_.find(buffer->storage.get());
    if (buffer->memory() != ir::Memory::Local || found == usages_.end() || !found->second.as_run) continue;
    invoke("tw_pin", {{names.of(found->first)}});
  }
}

void KernelPrinter::print(const ir::Mbarrier& operation) {
  using Kind = ir::Mbarrier::Kind;
  const Code barrier = shared_address(operation.barrier);
  const auto with_value = [&](std::string_view function) { invoke(function, {barrier, expression(operation.value)}); };
  switch (operation.kind) {
    case Kind::Init: return with_value("tw_barrier_init");
    case Kind::Arrive: return invoke("tw_arrive", {barrier});
    case Kind::Expect: return with_value("tw_expect");
    case Kind::ArriveExpecting: return with_value("tw_arrive_expecting");
    case Kind::ArriveAfterCopies: return invoke("tw_arrive_after_copies", {barrier});
    case Kind::Wait: return with_value(can_fail_ ? "tw_wait_or_quit" : "tw_wait");
  }
}

void KernelPrinter::print(const ir::SetRegisters& registers) {
  if (!module_.program.chip.is_hopper()) return;
  invoke(concat(registers.increase ? "tw_increase_registers<" : "tw_decrease_registers<", registers.count, '>'));
}

}  // namespace tilewright::cuda
