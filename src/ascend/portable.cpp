#include "ascend/portable.h"

#include "analysis/effects.h"
#include "ascend/native/core_turns.h"
#include "ascend/native/lane_loops.h"
#include "ascend/native/program_order.h"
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

// The element this far on from an address in GM.
Element in_tensor(const Expr& address, const Expr& distance) {
  const Buffer& tensor = address->buffer;
  Expr span = integer(1, DType::Int64);
  for (size_t axis = 0; axis < tensor->rank(); ++axis)
    span = span + cast(tensor->shape[axis] - 1, DType::Int64) * tensor->strides[axis];
  return {make_view(tensor->name, tensor->storage, tensor->type, {span}),
          {offset_of(address->element(), DType::Int64) + distance}};
}

Stmt put(std::optional<Combiner> combiner, const Element& target, const Expr& value, const Location& where) {
  return combiner ? stmt(Atomic{Atomic::Kind::Update, *combiner, target, value}, where)
                  : stmt(Store{target, value}, where);
}

Block copy_loops(const Transfer& transfer, bool loads, LaneLoops& lanes, const Location& where) {
  const DType type = transfer.tensor->buffer->type;
  const Var row = variable("row"), column = variable("column");
  const Expr length = cast(transfer.length, DType::Int32);
  const Element far = in_tensor(transfer.tensor, cast(row, DType::Int64) * transfer.tensor_stride + column);
  const auto near = [&](const Expr& index) {
    return lanes.at(transfer.tile, row * cast(transfer.tile_stride, DType::Int32) + index, type);
  };
  const auto each = [&](const Expr& count, const Element& target, const Expr& value) {
    return stmt(Parallel{{column}, {count}, {put(transfer.combiner, target, value, where)}}, where);
  };

  Block body = {loads ? each(length, near(column), load(far)) : each(length, far, load(near(column)))};
  if (transfer.pad.defined())
    body.push_back(each((0 - length) % (block_bytes * 8 / bits(type)), near(length + column), transfer.pad));
  return {stmt(For{row, 0, cast(transfer.rows, DType::Int32), body}, where)};
}

Block copy_loops(const MatrixCopy& copy, LaneLoops& lanes, const Location& where) {
  const Var i = variable("row"), j = variable("column");
  const auto at = [&](const Expr& address, Space space, const Expr& row, const Expr& column) {
    if (is_cubes(space)) return moved(address, row, column);
    if (space == Space::GM) return in_tensor(address, cast(row, DType::Int64) * copy.stride + column);
    return lanes.at(address, row * cast(copy.stride, DType::Int32) + column, address->buffer->type);
  };
  const Element to = at(copy.to, copy.to_space, i, j);
  const Element from = copy.transposed ? at(copy.from, copy.from_space, j, i) : at(copy.from, copy.from_space, i, j);
  const auto each = [&](const Expr& rows, const Expr& columns, const Expr& value) {
    return stmt(Parallel{{i, j}, {rows, columns}, {put(copy.combiner, to, cast(value, to.buffer->type), where)}},
                where);
  };
  if (copy.from_space != Space::GM) return {each(copy.rows, copy.columns, load(from))};
  Block result =
      when(copy.given_rows < copy.rows || copy.given_columns < copy.columns, {each(copy.rows, copy.columns, 0)}, where);
  result.push_back(each(copy.given_rows, copy.given_columns, load(from)));
  return result;
}

// Where M or N is known only at run time, it covers as much as all the tiles have.
Gemm as_gemm(const Product& product) {
  const auto extent = [&](const Expr& given, const Expr& operand, bool is_last, int axis) {
    return as_integer(given).value_or(
        known(minimum(operand->buffer->shape.end()[is_last ? -1 : -2], product.c->buffer->shape.end()[axis])));
  };
  const int64_t m = extent(product.m, product.a, product.transpose_a, -2),
                n = extent(product.n, product.b, !product.transpose_b, -1);
  const auto region = [](const Expr& address, int64_t rows, int64_t columns, bool transposed) {
    ir::Region box{address->element(), std::vector<int64_t>(address->operands.size(), 1)};
    box.extents.end()[-2] = transposed ? columns : rows;
    box.extents.back() = transposed ? rows : columns;
    return box;
  };
  const int64_t k = known(product.k);
  return {region(product.a, m, k, product.transpose_a),
          region(product.b, k, n, product.transpose_b),
          region(product.c, m, n, false),
          product.transpose_a,
          product.transpose_b,
          product.clear};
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
  LaneLoops lanes;
  return rewrite(reallocate(print_once(body)), [&](const Stmt& statement) -> Block {
    const Location& where = statement->where;
    if (const LaneOp* op = lane_op_of(statement)) return lanes.lower(*op, arguments_of(statement), where);
    if (const auto function = vector_function(statement)) {
      return function->threads > 0 ? Block{stmt(ThreadScope{0, function->threads, function->body}, where)}
                                   : function->body;
    }
    if (is_cube_side(statement)) return statement->as<If>()->then_body;
    const std::optional<Command> command = command_of(statement);
    if (command == Command::Load || command == Command::Store) {
      return copy_loops(Transfer::of(statement), command == Command::Load, lanes, where);
    }
    if (command == Command::CopyMatrix) return copy_loops(MatrixCopy::of(statement), lanes, where);
    if (command == Command::Multiply) return {stmt(as_gemm(Product::of(statement)), where)};
    if (awaits_all_blocks(statement)) return {stmt(Barrier{Barrier::Kind::Grid}, where)};
    return command ? Block{} : Block{statement};
  });
}

}  // namespace

Function to_common_language(Function function) {
  for (Kernel& kernel : function.kernels) {
    if (!is_dialect(kernel)) continue;
    kernel.body =
        spell_out(runs_in_program_order(kernel) ? for_each_vector_core(kernel) : run_cores_by_turns(kernel, function));
    kernel.grid[1] = 1;
  }
  verify(function, "ascend");
  return function;
}

}  // namespace tilewright::ascend
