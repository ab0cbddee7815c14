#include "ascend/portable.h"

#include "analysis/effects.h"
#include "ascend/lane_loops.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "language/ascend/program.h"
#include "support/numbers.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

// Makes each register a fragment, and rounds each tile up to what a transfer may write.
Block reallocate(const Block& body) {
  const analysis::StorageSet registers = registers_in(body);
  std::unordered_map<Storage, Buffer> moved;
  const Block allocated = rewrite(body, [&](const Stmt& statement) -> Block {
    const Storage old = statement->is<Allocate>() ? statement->as<Allocate>()->buffer->storage : nullptr;
    if (!old) return {statement};
    const bool is_register = registers.contains(old);
    if (!is_register && (old->memory != Memory::Shared || bytes_of(old) % block_bytes == 0)) return {statement};
    const DType type = is_register && old->type == DType::Bool ? DType::UInt8 : old->type;
    const Expr size = round_up(bytes_of(old), block_bytes) * 8 / bits(type);
    moved[old] = make_buffer(old->name, is_register ? Memory::Fragment : Memory::Shared, type, {size}, old->declared);
    return {stmt(Allocate{moved[old]}, statement->where)};
  });
  std::unordered_map<Buffer, Buffer> views;
  return rewrite_elements(allocated, [&](const Element& element) -> Element {
    const Buffer& old = element.buffer;
    if (!moved.contains(old->storage)) return element;
    const bool is_mask = registers.contains(old->storage) && old->type == DType::Bool;
    Buffer& view = views[old];
    if (!view)
      view = make_view(old->name, moved[old->storage]->storage, is_mask ? DType::UInt8 : old->type, old->shape);
    return {view, element.indices};
  });
}

Block copy_loops(const Transfer& transfer, bool loads, LaneLoops& lanes, const Location& where) {
  const Buffer& tensor = transfer.tensor->buffer;
  const DType type = tensor->type;
  Expr span = integer(1, DType::Int64);
  for (size_t axis = 0; axis < tensor->rank(); ++axis)
    span = span + cast(tensor->shape[axis] - 1, DType::Int64) * tensor->strides[axis];
  const Var row = variable("row"), column = variable("column");
  const Expr length = cast(transfer.length, DType::Int32);
  const Expr position =
      offset_of(transfer.tensor->element(), DType::Int64) + cast(row, DType::Int64) * transfer.tensor_stride + column;
  const Element far{make_view(tensor->name, tensor->storage, type, {span}), {position}};
  const auto near = [&](const Expr& index) {
    return lanes.at(transfer.tile, row * cast(transfer.tile_stride, DType::Int32) + index, type);
  };
  const auto each = [&](const Expr& count, Store store) {
    return stmt(Parallel{{column}, {count}, {stmt(std::move(store), where)}}, where);
  };

  Block body = {each(length, loads ? Store{near(column), load(far)} : Store{far, load(near(column))})};
  if (transfer.pad.defined())
    body.push_back(each((0 - length) % (block_bytes * 8 / bits(type)), {near(length + column), transfer.pad}));
  return {stmt(For{row, 0, cast(transfer.rows, DType::Int32), body}, where)};
}

// A wait becomes a grid barrier, which is the same as long as cores cannot wait at different places.
void check_meetings(const Block& body) {
  int waits = 0;
  walk(body, [&](const Stmt& statement) { waits += command_of(statement) == Command::AwaitCores; });
  walk(body, [&](const Stmt& statement) {
    const auto is_wait = [](const Stmt& inner) { return command_of(inner) == Command::AwaitCores; };
    if (waits < 2 || !statement->is<If>() || !contains({statement}, is_wait)) return;
    fail(statement->where,
         "the CPU cannot run several cross-core waits of which one is under a branch\n"
         "help: use the `ascend` target, or `tilewright run --device sim`");
  });
}

// Every thread would run a statement of the core's own, which shows if it prints.
Block print_once(const Block& block) {
  Block result;
  for (const Stmt& statement : block) {
    const auto function = vector_function(statement);
    if (function && function->threads > 0) {
      result.push_back(statement);
    } else if (statement->is<Print>()) {
      result.push_back(stmt(ThreadScope{0, 1, {statement}}, statement->where));
    } else {
      result.push_back(statement->is<Parallel>() ? statement : map_blocks(statement, print_once));
    }
  }
  return result;
}

Block spell_out(const Block& body) {
  check_meetings(body);
  LaneLoops lanes;
  return rewrite(reallocate(print_once(body)), [&](const Stmt& statement) -> Block {
    const Location& where = statement->where;
    if (const LaneOp* op = lane_op_of(statement)) return lanes.lower(*op, arguments_of(statement), where);
    if (const auto function = vector_function(statement)) {
      return function->threads > 0 ? Block{stmt(ThreadScope{0, function->threads, function->body}, where)}
                                   : function->body;
    }
    const std::optional<Command> command = command_of(statement);
    if (command == Command::Load || command == Command::Store) {
      return copy_loops(Transfer::of(statement), command == Command::Load, lanes, where);
    }
    if (command == Command::AwaitCores) return {stmt(Barrier{Barrier::Kind::Grid}, where)};
    return command ? Block{} : Block{statement};
  });
}

}  // namespace

Function to_common_language(Function function) {
  for (Kernel& kernel : function.kernels) {
    if (is_dialect(kernel)) kernel.body = spell_out(kernel.body);
  }
  verify(function, "ascend");
  return function;
}

}  // namespace tilewright::ascend
