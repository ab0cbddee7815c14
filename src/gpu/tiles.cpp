#include "gpu/tiles.h"

#include <algorithm>
#include <numeric>

#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

bool is_whole(const Region& region) {
  const Storage& storage = region.storage();
  return region.buffer()->type == storage->type && region.extents == known(storage->shape) &&
         same(region.buffer()->shape, storage->shape) && same(region.corner.indices, Exprs(region.extents.size(), 0));
}

Buffer allocate(Block& block, std::string name, Memory memory, DType type, const layout::Shape& shape,
                const Location& where) {
  Buffer buffer = make_buffer(std::move(name), memory, type, Exprs(shape.begin(), shape.end()), where);
  block.push_back(stmt(Allocate{buffer}, where));
  return buffer;
}

Buffer moved_to(const Buffer& view, const Storage& storage, const Exprs& leading, const Exprs& leading_strides) {
  Exprs shape = leading;
  Exprs strides = leading_strides;
  shape.insert(shape.end(), view->shape.begin(), view->shape.end());
  strides.insert(strides.end(), view->strides.begin(), view->strides.end());
  return make_view(view->name, storage, view->type, shape, strides);
}

Block move_storage(const Block& block, const Storage& from, const Buffer& to, const Exprs& leading) {
  std::unordered_map<Buffer, Buffer> views;
  return rewrite_elements(block, [&](const Element& element) -> Element {
    if (element.storage() != from) return element;
    Buffer& view = views[element.buffer];
    if (!view) {
      Exprs strides;
      for (size_t axis = 0; axis < leading.size(); ++axis) {
        strides.push_back(known(to->strides[axis]) * bits(to->type) / bits(element.buffer->type));
      }
      view = moved_to(element.buffer, to->storage, Exprs(to->shape.begin(), to->shape.begin() + std::ssize(leading)),
                      strides);
    }
    Exprs indices = leading;
    indices.insert(indices.end(), element.indices.begin(), element.indices.end());
    return {view, indices};
  });
}

Element element_at(const Region& region, const Exprs& point) {
  Element element = region.corner;
  auto next = point.begin();
  for (size_t axis = 0; axis < region.extents.size(); ++axis) {
    if (region.extents[axis] != 1) element.indices[axis] = element.indices[axis] + *next++;
  }
  return element;
}

Stmt parallel_over(const layout::Shape& extents, const Location& where, FunctionRef<Block(const Exprs&)> body) {
  Parallel loop;
  for (const int64_t extent : extents) {
    if (extent == 1) continue;
    loop.vars.push_back(variable("i"));
    loop.extents.emplace_back(extent);
  }
  loop.body = body(loop.vars);
  return stmt(loop, where);
}

Stmt copy_tile(const Region& from, const Region& to, const Location& where) {
  const auto body = [&](const Exprs& point) {
    return Block{stmt(Store{element_at(to, point), cast(load(element_at(from, point)), to.buffer()->type)}, where)};
  };
  return parallel_over(from.extents, where, body);
}

Block repeat(const Var& var, const Expr& count, LoopKind kind, Block body, const Location& where) {
  if (is_constant(count, 1)) return substitute(body, {{var, 0}});
  return {stmt(For{var, integer(0, var->type), count, std::move(body), kind}, where)};
}

Block unrolled(std::string name, int64_t count, const Location& where, FunctionRef<Block(const Expr&)> body) {
  if (count == 1) return body(0);
  const Var var = variable(std::move(name));
  return {stmt(For{var, 0, count, body(var), LoopKind::Unrolled}, where)};
}

Block with_new_names(const Block& block) {
  ExprMap<Expr> names;
  std::vector<std::pair<Storage, Buffer>> locals;
  Block renamed = rewrite(block, [&](const Stmt& statement) -> Block {
    if (const Storage old = allocated_by(statement); old && old->memory == Memory::Local) {
      locals.emplace_back(old, make_buffer(old->name, Memory::Local, old->type, old->shape, old->declared));
      return {stmt(Allocate{locals.back().second}, statement->where)};
    }
    if (!result_of(statement).defined()) return {statement};
    auto copy = std::make_shared<StmtNode>(*statement);
    const auto rename = [&](Var& var) { var = names.emplace(var, variable(var->name, var->type)).first->second; };
    std::visit(Overloaded{[&](Let& s) { rename(s.var); }, [&](Atomic& s) { rename(s.result); },
                          [&](WarpOp& s) { rename(s.result); }, [&](Call& s) { rename(s.result); }, [](auto&) {}},
               copy->what);
    return {copy};
  });
  for (const auto& [old, local] : locals) renamed = move_storage(renamed, old, local);
  return substitute(renamed, names);
}

bool covers(const Parallel& loop, const Element& element) {
  std::vector<bool> matched(element.indices.size());
  for (size_t i = 0; i < loop.vars.size(); ++i) {
    if (is_constant(loop.extents[i], 1)) continue;
    const auto found = std::find_if(element.indices.begin(), element.indices.end(),
                                    [&](const Expr& index) { return same(index, loop.vars[i]); });
    const auto axis = found - element.indices.begin();
    if (found == element.indices.end() || !same(element.buffer->shape[axis], loop.extents[i])) return false;
    matched[axis] = true;
  }
  for (size_t axis = 0; axis < matched.size(); ++axis) {
    if (!matched[axis] && !is_constant(element.buffer->shape[axis], 1)) return false;
  }
  return true;
}

const Store* overwrite_in(const Stmt& statement) {
  const auto* loop = statement->as<Parallel>();
  if (!loop || loop->body.empty()) return nullptr;
  const auto* store = loop->body.back()->as<Store>();
  if (!store || is_global(store->target) || !covers(*loop, store->target)) return nullptr;
  const Buffer& tile = store->target.buffer;
  const bool only_names =
      std::all_of(loop->body.begin(), loop->body.end() - 1, [](const Stmt& s) { return s->is<Let>(); });
  const bool whole = known(product(tile->shape)) * bits(tile->type) == bytes_of(tile->storage) * 8;
  return only_names && whole && !analysis::effects_of(statement).reads.contains(tile->storage) ? store : nullptr;
}

int64_t alignment_of(const Element& element, int64_t limit, const analysis::Facts& facts) {
  return std::gcd(facts.divisor(offset_of(element, DType::Int64)), limit);
}

}  // namespace tilewright::gpu
