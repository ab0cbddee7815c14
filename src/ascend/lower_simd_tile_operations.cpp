#include <utility>

#include "ascend/passes.h"
#include "ir/traverse.h"
#include "language/ascend/lanes.h"
#include "language/ascend/relocation.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

constexpr int default_threads = 256;

// For a function that threads run: what stands outside its tile operations must still happen once.
Block once_outside_tile_operations(const Block& block) {
  Block result;
  for (const Stmt& each : block) {
    const bool is_shared_store = each->is<Store>() && each->as<Store>()->target.buffer->memory() != Memory::Local;
    result.push_back(is_shared_store || each->is<Print>() ? stmt(Parallel{.body = {each}}, each->where)
                     : is_tile_operation(each)            ? each
                                                          : map_blocks(each, once_outside_tile_operations));
  }
  return result;
}

Element element_in(const Region& region, const Exprs& offsets) {
  Element element = region.corner;
  for (size_t axis = 0; axis < offsets.size(); ++axis) element.indices[axis] = element.indices[axis] + offsets[axis];
  return element;
}

// The results gather in a tile of their own, as the target may overlap the source.
Block scalar_loops(const Reduce& reduce, const Location& where) {
  const Exprs results(reduce.target.extents.begin(), reduce.target.extents.end());
  Exprs others(reduce.source.extents.begin(), reduce.source.extents.end());
  const Expr length = std::exchange(others[reduce.axis], 1);
  const Var i = variable("i"), k = variable("k");
  Exprs offsets = unflatten(i, others);
  offsets[reduce.axis] = k;

  const DType type = reduce.target.buffer()->type, running = is_float(type) ? DType::Float32 : type;
  const Element total{make_buffer("total", Memory::Shared, running, {product(results)}, where), {i}};
  const Element target = element_in(reduce.target, unflatten(i, results));
  const Expr value = cast(cast(load(element_in(reduce.source, offsets)), type), running);
  const Expr next = combine(reduce.combiner, load(total), reduce.absolute ? make(Op::Abs, {value}) : value);
  const Block gather = {
      stmt(Store{total, reduce.clear ? identity_of(reduce.combiner, running) : cast(load(target), running)}, where),
      stmt(For{k, 0, length, {stmt(Store{total, next}, where)}}, where)};
  return {stmt(Allocate{total.buffer}, where), stmt(For{i, 0, product(results), gather}, where),
          stmt(For{i, 0, product(results), {stmt(Store{target, cast(load(total), type)}, where)}}, where)};
}

Block scalar_loops(const Parallel& loop, const Location& where) {
  Block body = loop.body;
  for (size_t axis = loop.vars.size(); axis-- > 0;)
    body = {stmt(For{loop.vars[axis], 0, loop.extents[axis], body}, where)};
  return body;
}

Block without_threads(const Stmt& statement) {
  const Location& where = statement->where;
  if (!is_tile_operation(statement)) return {statement};
  if (!statement->is<Parallel, Reduce>()) {
    fail(where,
         "beside T.simd, Ascend C can have only loops, fills, copies and reductions\nhelp: put this under `with "
         "T.SimtVF()`");
  }
  Block result = {stmt(fence_call("VS_ALL"), where)};
  append(result, statement->is<Reduce>() ? scalar_loops(*statement->as<Reduce>(), where)
                                         : scalar_loops(*statement->as<Parallel>(), where));
  result.push_back(stmt(fence_call("SV_ALL"), where));
  return result;
}

}  // namespace

Block lower_simd_tile_operations(const Stmt& statement) {
  const auto function = vector_function(statement);
  if (!function || function->threads > 0 || !contains(function->body, is_tile_operation)) return {statement};
  if (!contains(function->body, [](const Stmt& inner) { return lane_op_of(inner) != nullptr; }))
    return {stmt(If{simt_mark(default_threads), once_outside_tile_operations(function->body)}, statement->where)};
  const Block in_ub =
      moved_to(Memory::Shared, function->body, [](const Storage& each) { return each->memory == Memory::Fragment; });
  return {stmt(If{simd_mark(), rewrite(in_ub, without_threads)}, statement->where)};
}

}  // namespace tilewright::ascend
