#include "ascend/schedule/footprints.h"

#include <algorithm>
#include <utility>

#include "analysis/simplify.h"
#include "ir/traverse.h"
#include "language/ascend/lanes.h"
#include "language/ascend/program.h"
#include "support/numbers.h"

namespace tilewright::ascend {

using namespace ir;
using analysis::Facts;

namespace {

constexpr int64_t largest_definition = 400;  // in nodes

Expr rounded_up(const Expr& count, int unit) { return ceil_divide(count, unit) * unit; }
int elements_in_block(const Buffer& buffer) { return block_bytes * 8 / bits(buffer->type); }

Span bytes_from(const Element& start, const Expr& elements) {
  const int size = bits(start.buffer->type) / 8;
  if (start.buffer->memory() == Memory::Global || size == 0) return {};
  return {offset_of(start) * size, elements * size};
}

// A copy skips what lies before its tensor. The span that it was asked for is wider, but simpler.
Span unclipped(Span span, const Facts& facts) {
  for (const analysis::Linear::Term& term : analysis::Linear::of(span.extent).terms) {
    const Expr& skipped = term.atom;
    const bool moves_start = contains(span.start, [&](const Expr& part) { return same(part, skipped); });
    if (term.factor == -1 && moves_start && skipped.is(Op::Max) && facts.range(skipped).min >= 0)
      span = {span.start - skipped, span.extent + skipped};
  }
  return {span.start, facts.simplify(span.extent)};
}

Footprint of_element(const Element& element, bool writes) {
  Footprint footprint{element.buffer, writes, {}, bytes_from(element, 1)};
  for (const Expr& index : element.indices) footprint.axes.push_back({index, 1});
  return footprint;
}

// Rows of consecutive elements, which were a slice of the buffer. One of them may cover several axes.
Footprint of_rows(const Expr& address, const Expr& rows, const Expr& length, const Expr& stride, bool writes,
                  const Facts& facts) {
  const Buffer& buffer = address->buffer;
  Footprint footprint{buffer, writes, {}, bytes_from(address->element(), (rows - 1) * stride + length)};
  const auto is_row_stride = [&](const Expr& step) { return same(step, stride); };
  if (!facts.proves(rows <= 1) && std::none_of(buffer->strides.begin(), buffer->strides.end(), is_row_stride))
    return footprint;

  const Exprs& corner = address->operands;
  const bool wraps = buffer->rank() > 1 && !facts.proves(corner.back() + length <= buffer->shape.back());
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    const Expr& step = buffer->strides[axis];
    Expr extent =
        wraps || axis + 1 == corner.size() ? ceil_divide(length, std::max<int64_t>(facts.range(step).min, 1)) : 1;
    if (is_row_stride(step)) extent = extent * rows;
    footprint.axes.push_back({corner[axis], wraps ? minimum(extent, buffer->shape[axis]) : extent});
  }
  return footprint;
}

// Part of one of the cube's matrices, or without extents all of it.
Footprint of_matrix(const Expr& address, bool writes, const Expr& rows = {}, const Expr& columns = {}) {
  Footprint footprint{address->buffer, writes, of_element(address->element(), writes).axes};
  for (const auto& [axis, extent] : {std::pair(-2, rows), {-1, columns}})
    footprint.axes.end()[axis] = extent.defined() ? Span{address->operands.end()[axis], extent} : Span{};
  return footprint;
}

std::vector<Footprint> of_transfer(const Transfer& transfer, bool loads, const Facts& facts) {
  // A load writes on to the next 32 bytes, which may lie in the next row if the tile's rows are packed.
  const Buffer& tile = transfer.tile->buffer;
  const int unit = elements_in_block(tile);
  const bool runs_on = loads && !facts.divides(unit, transfer.length);
  Footprint near = of_rows(transfer.tile, transfer.rows, runs_on ? rounded_up(transfer.length, unit) : transfer.length,
                           transfer.tile_stride, loads, facts);
  if (runs_on && !facts.divides(unit, tile->shape.back())) near.axes.clear();
  const Footprint far = of_rows(transfer.tensor, transfer.rows, transfer.length, transfer.tensor_stride, !loads, facts);
  return loads ? std::vector{far, near} : std::vector{near, far};
}

std::vector<Footprint> of_copy(const MatrixCopy& copy, const Facts& facts) {
  const auto side = [&](const Expr& address, Space space, const Expr& rows, const Expr& columns, bool writes) {
    if (!is_cubes(space)) return of_rows(address, rows, columns, copy.stride, writes, facts);
    if (space != Space::L1) return of_matrix(address, writes);
    const int unit = granule(address->buffer->type);
    return writes ? of_matrix(address, true, rows, rounded_up(columns, elements_in_block(address->buffer)))
                  : of_matrix(address, false, rounded_up(rows, unit), rounded_up(columns, unit));
  };
  const auto [rows, columns] =
      copy.transposed ? std::pair(copy.given_columns, copy.given_rows) : std::pair(copy.given_rows, copy.given_columns);
  return {side(copy.from, copy.from_space, rows, columns, false),
          side(copy.to, copy.to_space, copy.rows / (copy.split == MatrixCopy::Split::Rows ? 2 : 1),
               copy.columns / (copy.split == MatrixCopy::Split::Columns ? 2 : 1), true)};
}

std::vector<Footprint> of_one_statement(const Stmt& statement, const Facts& facts) {
  const std::optional<Command> command = command_of(statement);
  if (command == Command::Load || command == Command::Store)
    return of_transfer(Transfer::of(statement), command == Command::Load, facts);
  if (command == Command::CopyMatrix) return of_copy(MatrixCopy::of(statement), facts);
  if (command == Command::Multiply) {
    const Product product = Product::of(statement);
    return {of_matrix(product.a, false), of_matrix(product.b, false), of_matrix(product.c, true)};
  }
  std::vector<Footprint> footprints;
  const LaneOp* op = lane_op_of(statement);
  analysis::for_each_access(statement, [&](const analysis::Access& access) {
    const Buffer& buffer = access.element.buffer;
    if (buffer->memory() != Memory::Global && buffer->memory() != Memory::Shared) return;
    if (access.single) return footprints.push_back(of_element(access.element, access.writes()));
    footprints.push_back({buffer, op ? op->stores() : access.writes()});
    if (const int reach = op ? op->reach(buffer->type) : 0)
      footprints.back().bytes = {bytes_from(access.element, 1).start, reach};
  });
  return footprints;
}

}  // namespace

Footprints::Footprints(const Block& body, analysis::StorageSet constants) : constants_(std::move(constants)) {
  walk(body, [&](const Stmt& statement) {
    const auto* let = statement->as<Let>();
    if (!let || !analysis::is_index_type(let->var->type) || !is_steady(let->value)) return;
    const Expr value = substitute(let->value, definitions_);
    if (value->size <= largest_definition) definitions_[let->var] = value;
  });
}

bool Footprints::is_steady(const Expr& expr) const {
  return !contains(expr,
                   [&](const Expr& part) { return part.is(Op::Load) && !constants_.contains(part->buffer->storage); });
}

Stmt Footprints::spelled_out(const Stmt& statement) const { return substitute(Block{statement}, definitions_).front(); }

std::vector<Footprint> Footprints::of(const Stmt& statement, const Facts& facts) const {
  std::vector<Footprint> footprints;
  const auto settle = [&](Span& span, const Facts& here) {
    const bool is_known = span.start.defined() && is_steady(span.start) && is_steady(span.extent);
    span = is_known ? unclipped(span, here) : Span{};
  };
  analysis::walk_with_facts({statement}, facts, [&](const Stmt& inner, const Facts& here) {
    for (Footprint& footprint : of_one_statement(inner, here)) {
      for (Span& axis : footprint.axes) settle(axis, here);
      settle(footprint.bytes, here);
      footprint.facts = here;
      footprints.push_back(std::move(footprint));
    }
  });
  return footprints;
}

}  // namespace tilewright::ascend
