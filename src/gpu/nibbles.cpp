#include "gpu/nibbles.h"

#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

bool is_packed(const Buffer& buffer) { return buffer && bits(buffer->type) == 4 && buffer->memory() != Memory::Local; }

// The byte that holds the element, and the element's first bit in it.
std::pair<Element, Expr> holder(const Element& element) {
  const Buffer& buffer = element.buffer;
  const Buffer view = make_view(buffer->name, buffer->storage, DType::UInt8, {ceil_divide(buffer->shape[0], 2)});
  return {{view, {element.indices[0] / 2}}, cast(element.indices[0] % 2 * 4, DType::UInt8)};
}

}  // namespace

Block split_nibbles(const Block& body) {
  const Block loads_split = rewrite_exprs(body, [](const Expr& expr) {
    if (!is_packed(expr->buffer)) return expr;
    const auto [byte, shift] = holder(expr->element());
    if (expr.is(Op::Address)) return address_of(byte);
    return bitcast(cast(make(Op::Shr, {load(byte), shift}), DType::Int4), expr->type);
  });
  return rewrite(loads_split, [](const Stmt& statement) -> Block {
    const auto* store = statement->as<Store>();
    if (!store || !is_packed(store->target.buffer)) return {statement};
    const auto [byte, shift] = holder(store->target);
    const Expr mask = integer(0xF, DType::UInt8);
    const Var code = variable("code", DType::UInt8);
    const auto update = [&, &byte = byte](Combiner combiner, const Expr& value) {
      return stmt(Atomic{Atomic::Kind::Update, combiner, byte, value}, statement->where);
    };
    return {stmt(Let{code, make(Op::BitAnd, {cast(bitcast(store->value, DType::Int4), DType::UInt8), mask})},
                 statement->where),
            update(Combiner::BitAnd, make(Op::BitNot, {make(Op::Shl, {code ^ mask, shift})})),
            update(Combiner::BitOr, make(Op::Shl, {code, shift}))};
  });
}

}  // namespace tilewright::gpu
