#include "analysis/guards.h"
#include "analysis/simplify.h"
#include "ascend/passes.h"
#include "ir/traverse.h"
#include "language/ascend/lanes.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;
using analysis::Facts;

namespace {

Expr size_of(const Buffer& view, DType type) { return integer(bytes_of(view->storage) * 8 / bits(view->type), type); }

// The model checks what cannot be proved of an access to a tile or an array. An address is checked where it is used.
Element flat(const Element& element, bool is_access, const Facts& facts) {
  const bool is_global = element.buffer->memory() == Memory::Global;
  Expr offset = facts.simplify(offset_of(element, is_global ? DType::Int64 : DType::Int32));
  if (is_access && !is_global) {
    const Expr size = size_of(element.buffer, offset->type);
    if (!facts.proves(offset >= 0 && offset < size)) offset = make(Op::InBounds, {offset, size});
  }
  return {make_view(element.buffer->name, element.storage(), element.buffer->type, {1}), {offset}};
}

Expr flat(const Expr& expr, const Facts& facts) {
  return rewrite(expr, [&](const Expr& part) {
    if (part.is(Op::Load)) return load(flat(part->element(), true, facts));
    return part.is(Op::Address) ? address_of(flat(part->element(), false, facts)) : part;
  });
}

// A register may start outside its tile, as long as its lanes there are unused. The model must not take that for an
// access to another tile.
Expr marking_strays(const Expr& operand, const Facts& facts) {
  if (!operand.is(Op::Address) || operand->buffer->memory() != Memory::Shared) return operand;
  const Expr &offset = operand[0], size = size_of(operand->buffer, offset->type);
  if (facts.proves(offset >= 0 && offset < size)) return operand;
  return address_of({operand->buffer, {foreign(concat(vendor_prefix, "tw_start"), offset->type, {offset, size})}});
}

// C's division is the same where nothing is negative.
Expr truncating(const Expr& expr, const Facts& facts) {
  return rewrite(expr, [&](const Expr& part) {
    if ((!part.is(Op::FloorDiv) && !part.is(Op::FloorMod)) || !facts.proves(part[0] >= 0 && part[1] >= 0)) return part;
    return make(part.is(Op::FloorDiv) ? Op::TruncDiv : Op::TruncMod, part->operands);
  });
}

}  // namespace

Block flatten(const Block& body, const Kernel& kernel, const Facts& facts) {
  const Block guarded = analysis::make_guards_explicit(body, kernel, facts);
  return analysis::rewrite_with_facts(guarded, facts, [](const Stmt& original, const Facts& here) {
    Stmt statement = map_exprs(original, [&](const Expr& expr) { return flat(expr, here); });
    statement = map_elements(statement, [&](const Element& element) { return flat(element, true, here); });
    if (lane_op_of(statement))
      statement = map_exprs(statement, [&](const Expr& operand) { return marking_strays(operand, here); });
    return Block{map_exprs(statement, [&](const Expr& expr) { return truncating(expr, here); })};
  });
}

}  // namespace tilewright::ascend
