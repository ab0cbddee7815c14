#include "analysis/guards.h"
#include "cpu/passes.h"
#include "ir/traverse.h"

namespace tilewright::cpu {

using namespace ir;

namespace {

// Memory that was never written, or was written through another view, may hold a byte that is no valid C++ bool.
Element as_byte(const Element& element) {
  const Buffer& view = element.buffer;
  return {make_view(view->name, view->storage, DType::UInt8, view->shape), element.indices};
}

}  // namespace

Block flatten_accesses(const Block& body, const Context& context) {
  std::unordered_map<Buffer, Buffer> flat_views;
  const Block flat = rewrite_elements(body, [&](const Element& element) {
    const Buffer& view = element.buffer;
    Buffer& flat_view = flat_views[view];
    if (!flat_view) flat_view = make_view(view->name, view->storage, view->type, {1});
    return Element{flat_view, {offset_of(element, analysis::offset_type(view, context.function, context.assumptions))}};
  });
  const Block loads_changed = rewrite_exprs(flat, [](const Expr& expr) {
    return expr.is(Op::Load) && expr->type == DType::Bool ? cast(load(as_byte(expr->element())), DType::Bool) : expr;
  });
  return rewrite(loads_changed, [](const Stmt& statement) {
    const auto* store = statement->as<Store>();
    if (!store || store->value->type != DType::Bool) return Block{statement};
    return Block{stmt(Store{as_byte(store->target), cast(store->value, DType::UInt8)}, statement->where)};
  });
}

}  // namespace tilewright::cpu
