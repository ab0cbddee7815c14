#include "language/reducers.h"

#include "ir/traverse.h"
#include "language/builder.h"
#include "language/copy.h"

namespace tilewright::language {
namespace {

using ir::Combiner;
using ir::Op;

struct Spelling {
  std::string_view name;
  Combiner combiner;
  Op op;
  std::string_view update;
};
constexpr Spelling spellings[] = {
    {"sum", Combiner::Sum, Op::Add, "r[i] += v"},
    {"max", Combiner::Max, Op::Max, "r[i] = T.max(r[i], v)"},
    {"min", Combiner::Min, Op::Min, "r[i] = T.min(r[i], v)"},
    {"bitand", Combiner::BitAnd, Op::BitAnd, "r[i] &= v"},
    {"bitor", Combiner::BitOr, Op::BitOr, "r[i] |= v"},
    {"bitxor", Combiner::BitXor, Op::BitXor, "r[i] ^= v"},
};

const Spelling& spelling_of(Combiner combiner) {
  for (const Spelling& spelling : spellings) {
    if (spelling.combiner == combiner) return spelling;
  }
  internal_error("a reducer has a combiner with no name");
}

Role& reducer_role(const ir::Buffer& buffer) {
  Role& role = builder().role(buffer->storage);
  if (role.kind != Role::Kind::Reducer)
    refuse(buffer->name, " is not a reducer\nhelp: allocate it with T.alloc_reducer");
  return role;
}

bool reads(const ir::Expr& expr, const ir::Storage& storage) {
  return ir::contains(expr,
                      [&](const ir::Expr& part) { return part.is(Op::Load) && part->buffer->storage == storage; });
}

// Gathers what `expr` combines with `old`. False unless it does nothing else with the reducer.
bool gather_terms(const ir::Expr& expr, const ir::Expr& old, Op op, Values& terms) {
  if (ir::same(expr, old)) return true;
  if (expr.is(Op::Cast)) return gather_terms(expr[0], old, op, terms);
  const bool subtracts = op == Op::Add && expr.is(Op::Sub);
  if (!expr.is(op) && !subtracts) return false;
  const bool on_left = reads(expr[0], old->buffer->storage);
  if (on_left == reads(expr[1], old->buffer->storage) || (subtracts && !on_left)) return false;
  const ir::Expr& term = expr[on_left ? 1 : 0];
  terms.push_back(subtracts ? ir::make(Op::Neg, {term}) : term);
  return gather_terms(expr[on_left ? 0 : 1], old, op, terms);
}

}  // namespace

Combiner combiner_named(std::string_view name) {
  for (const Spelling& spelling : spellings) {
    if (spelling.name == name) return spelling.combiner;
  }
  refuse("there is no reduction named '", name, "'\nhelp: use sum, max, min, bitand, bitor or bitxor");
}

void check_combinable(Combiner combiner, Type type) {
  if (type.lanes > 1) refuse("cannot reduce values of the packed type ", type);
  const bool bitwise = combiner == Combiner::BitAnd || combiner == Combiner::BitOr || combiner == Combiner::BitXor;
  if (bitwise && is_float(type.element)) refuse(spelling_of(combiner).name, " needs integers, not ", type);
}

ir::Buffer alloc_reducer(const Values& shape, Type type, std::string_view name) {
  const Combiner combiner = combiner_named(name);
  check_combinable(combiner, type);
  check_tile_context("T.alloc_reducer");
  const ir::Buffer reducer = allocate(ir::Memory::Fragment, shape, type, "reducer");
  builder().role(reducer->storage) = {Role::Kind::Reducer, combiner};
  return reducer;
}

void reducer_init(const ir::Buffer& reducer, const Value& initial) {
  const Combiner combiner = reducer_role(reducer).combiner;
  fill(reducer, initial.defined() ? initial : ir::identity_of(combiner, reducer->type));
}

void reducer_update(const Value& element, const Value& value) {
  const ir::Element target = Slice(element).corner;
  Role& role = reducer_role(target.buffer);
  if (role.phase == Role::Phase::Finalized) {
    refuse(target.buffer->name, " has been finalized\nhelp: start it again with T.reducer_init");
  }
  role.phase = Role::Phase::Accumulating;
  builder().emit(ir::Accumulate{role.combiner, target, convert(value, target.buffer->type).expr});
}

bool update_reducer(const ir::Element& target, const Value& value) {
  const Role& role = builder().role(target.storage());
  if (role.kind != Role::Kind::Reducer || role.phase == Role::Phase::Finalized) return false;
  if (!reads(value.expr, target.storage())) return false;
  const Spelling& spelling = spelling_of(role.combiner);
  Values terms;
  if (!gather_terms(value.expr, ir::load(target), spelling.op, terms)) {
    refuse(target.buffer->name, " is a ", spelling.name, " reducer, so it can be updated only as in `", spelling.update,
           "`\nhelp: after T.finalize_reducer it is an ordinary fragment");
  }
  for (const Value& term : terms) reducer_update(value_at(target), term);
  return true;
}

void finalize_reducer(const ir::Buffer& reducer) {
  Role& role = reducer_role(reducer);
  check_tile_context("T.finalize_reducer");
  role.phase = Role::Phase::Finalized;
  builder().emit(ir::FinalizeReducer{role.combiner, ir::whole(reducer)});
}

}  // namespace tilewright::language
