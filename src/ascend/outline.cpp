#include <algorithm>

#include "analysis/guards.h"
#include "analysis/simplify.h"
#include "ascend/passes.h"
#include "gpu/lower.h"
#include "ir/traverse.h"
#include "language/ascend/lanes.h"
#include "language/ascend/relocation.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

// Finds the variables and memory that the body takes from outside, in the order of their first use.
void find_captures(const Block& body, Routine& routine) {
  ExprSet bound = {routine.thread};
  analysis::StorageSet seen;
  walk(body, [&](const Stmt& statement) {
    if (const Var var = result_of(statement); var.defined()) bound.insert(var);
    if (const auto* loop = statement->as<For>()) bound.insert(loop->var);
    if (const auto* loop = statement->as<Parallel>()) bound.insert(loop->vars.begin(), loop->vars.end());
    if (const auto* allocation = statement->as<Allocate>()) seen.insert(allocation->buffer->storage);
  });
  const auto capture = [&](const Expr& part) {
    if (part.is(Op::Variable) && bound.insert(part).second) routine.scalars.push_back(part);
  };
  walk_exprs(body, capture);
  walk(body, [&](const Stmt& statement) {
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      const Buffer& buffer = access.element.buffer;
      for (const Expr& extent : buffer->shape) walk(extent, capture);
      for (const Expr& stride : buffer->strides) walk(stride, capture);
      if (seen.contains(buffer->storage)) return;
      seen.insert(buffer->storage);
      routine.pointers.push_back({buffer->storage, buffer->storage});
    });
  });
}

Block multiply_add(const Gemm& gemm, const Location& where) {
  const Var i = variable("i"), j = variable("j"), k = variable("k");
  const auto at = [](const Region& region, const Expr& row, const Expr& column, bool transposed) {
    Element element = region.corner;
    element.indices.end()[-2] = element.indices.end()[-2] + (transposed ? column : row);
    element.indices.back() = element.indices.back() + (transposed ? row : column);
    return element;
  };
  const Element c = at(gemm.c, i, j, false);
  const DType type = is_float(c.buffer->type) ? DType::Float32 : c.buffer->type;
  const Element sum{make_buffer("sum", Memory::Local, type, {1}, where), {0}};
  const Expr term =
      cast(load(at(gemm.a, i, k, gemm.transpose_a)), type) * cast(load(at(gemm.b, k, j, gemm.transpose_b)), type);
  const Block body = {stmt(Allocate{sum.buffer}, where),
                      stmt(Store{sum, select(gemm.clear, integer(0, type), cast(load(c), type))}, where),
                      stmt(For{k, 0, gemm.k(), {stmt(Store{sum, load(sum) + term}, where)}}, where),
                      stmt(Store{c, cast(load(sum), c.buffer->type)}, where)};
  return {stmt(Parallel{{i, j}, {gemm.m(), gemm.n()}, body}, where)};
}

// Leaves out whatever would lead to an NVIDIA instruction.
Block plain_tile_code(const Stmt& statement) {
  const Location& where = statement->where;
  if (const auto* gemm = statement->as<Gemm>()) return multiply_add(*gemm, where);
  if (const auto* loop = statement->as<For>(); loop && loop->kind == LoopKind::Pipelined) {
    return {stmt(For{loop->var, loop->begin, loop->end, loop->body}, where)};
  }
  if (const auto* loop = statement->as<Parallel>(); loop && loop->asynchronous) {
    return {stmt(Parallel{loop->vars, loop->extents, loop->body, loop->placement}, where)};
  }
  return statement->is<Commit, Await>() ? Block{} : Block{statement};
}

Block plain_thread_code(const Stmt& statement) {
  const auto* move = statement->as<Move>();
  if (!move) return {statement};
  const Var i = variable("v");
  const Element to{move->to.buffer, {move->to.indices[0] + i}};
  const Expr value = load({move->from.buffer, {move->from.indices[0] + i}});
  const Stmt one = move->add ? stmt(Atomic{Atomic::Kind::Update, Combiner::Sum, to, value}, statement->where)
                             : stmt(Store{to, value}, statement->where);
  return {stmt(For{i, 0, move->bytes * 8 / bits(value->type), {one}}, statement->where)};
}

// A stray access to global memory is quietly dropped, so mark those to the core's tiles for the model to report.
Block check_tile_indices(const Block& body, const analysis::Facts& facts) {
  analysis::StorageSet own;
  for (const Tile& tile : tiles_of(body)) own.insert(tile.storage);
  return analysis::rewrite_with_facts(body, facts, [&](const Stmt& original, const analysis::Facts& here) {
    const auto checked = [&](Element element) {
      if (element.buffer->memory() != Memory::Shared || own.contains(element.storage())) return element;
      for (size_t axis = 0; axis < element.indices.size(); ++axis) {
        Expr& index = element.indices[axis];
        const Expr wide = analysis::is_index_type(index->type) ? index : cast(index, DType::Int64);
        const Expr& extent = element.buffer->shape[axis];
        if (!here.proves(wide >= 0 && wide < extent)) index = make(Op::InBounds, {wide, extent});
      }
      return element;
    };
    const Stmt statement = map_exprs(original, [&](const Expr& expr) {
      return rewrite(expr, [&](const Expr& part) { return part.is(Op::Load) ? load(checked(part->element())) : part; });
    });
    return Block{statement->is<Store, Atomic>() ? map_elements(statement, checked) : statement};
  });
}

// A SIMT function is a GPU's block of threads, to which the core's tiles are global memory.
void distribute(const Block& body, const Function& owner, const Kernel& kernel, Routine& routine) {
  Function function{.name = owner.name, .where = owner.where, .options = owner.options};
  function.options.compile_flags.clear();
  for (const Var& scalar : routine.scalars) {
    const bool is_size =
        std::any_of(owner.sizes.begin(), owner.sizes.end(), [&](const Var& s) { return same(s, scalar); });
    is_size ? function.sizes.push_back(scalar)
            : function.parameters.push_back({.name = scalar->name, .scalar = scalar});
  }
  Relocation tiles;
  for (auto& [outside, inside] : routine.pointers) {
    const Buffer tensor = outside->memory == Memory::Global ? make_view(outside->name, outside, outside->type, {1})
                                                            : make_buffer(outside->name, Memory::Global, outside->type,
                                                                          outside->shape, outside->declared);
    inside = tensor->storage;
    if (outside->memory == Memory::Shared) tiles.add(outside, inside);
    const auto aliases = [&](const Parameter& p) {
      return p.may_alias && p.tensor && p.tensor->storage == tensor->storage;
    };
    function.parameters.push_back(
        {.name = outside->name,
         .tensor = tensor,
         .may_alias = std::any_of(owner.parameters.begin(), owner.parameters.end(), aliases)});
  }
  Kernel block = kernel;
  block.grid = {1, 1, 1};
  block.block = {variable("block"), variable("block"), variable("block")};
  block.threads = {routine.threads, 1, 1};
  block.body = tiles.redirect(rewrite(body, plain_tile_code));
  const analysis::Effects effects = analysis::effects_of(body);
  std::erase_if(block.placements, [&](const auto& placement) { return !effects.touches(placement.first->storage); });
  function.kernels = {block};

  // Of the chips without a copy engine, this one has the most shared memory.
  const gpu::Program program = gpu::lower(function, gpu::Chip{80}, {.aligned = false, .small = false});
  if (!program.function.scratch.empty())
    fail(routine.where, "this function's fragments do not fit in UB\nhelp: use smaller tiles");
  const gpu::Kernel& lowered = program.kernels.front();
  for (const gpu::SharedTile& tile : lowered.shared) routine.scratch.push_back({tile.storage, tile.offset, tile.bytes});
  routine.scalars = lowered.scalars;
  routine.body = rewrite(lowered.body, plain_thread_code);
}

}  // namespace

Routine outline(const Stmt& statement, const Function& owner, const Kernel& kernel, const analysis::Facts& facts) {
  const VectorFunction function = *vector_function(statement);
  Routine routine{.where = statement->where, .threads = function.threads, .thread = kernel.thread};
  find_captures(function.body, routine);
  if (routine.threads > 0) {
    analysis::Facts inside = facts;
    inside.bound(routine.thread, 0, routine.threads);
    distribute(check_tile_indices(function.body, inside), owner, kernel, routine);
    return routine;
  }
  int64_t offset = 0;
  for (const Tile& tile : tiles_of(function.body)) {
    routine.scratch.push_back({tile.storage, offset, tile.bytes});
    offset += tile.bytes;
  }
  routine.body = analysis::remove_dead_code(flatten(function.body, kernel, facts));
  return routine;
}

}  // namespace tilewright::ascend
