#include <algorithm>

#include "ir/traverse.h"
#include "language/builder.h"
#include "language/memory.h"
#include "language/reducers.h"

namespace tilewright::language {
namespace {

using ir::Op;

void check_index_count(const ir::Buffer& buffer, size_t count) {
  if (count == buffer->rank()) return;
  refuse(buffer->name, " is ", shape_text(buffer->shape), ", so it needs ", buffer->rank(),
         buffer->rank() == 1 ? " index" : " indices", ", not ", count,
         count < buffer->rank() ? "\nhelp: write : for a whole axis" : "");
}

// Under a run-time condition, a stray access may be one that never happens.
bool must_stay_within(const ir::Buffer& buffer) {
  return buffer->memory() != ir::Memory::Global && !builder().inside(Scope::Kind::Branch);
}

ir::Expr position_along(const Value& value, const ir::Expr& size, std::string_view role) {
  const ir::Expr index = as_index(value, role);
  return may_be_huge(size) ? widened(value.expr) : index;
}

ir::Expr position(const Value& value, const ir::Buffer& buffer, size_t axis) {
  const Builder& b = builder();
  const ir::Expr index = position_along(value, buffer->shape[axis], "an index");
  const bool from_end = b.scopes.back().facts.range(b.expand(index)).max < 0;
  return from_end ? index + buffer->shape[axis] : index;
}

bool is_negative_constant(const ir::Expr& expr) { return ir::as_integer(expr).value_or(0) < 0; }

// Whether the value depends on `var`. What is not known to be independent of it counts as `unknown`.
bool depends_on(const ir::Expr& expr, const ir::Var& var, bool unknown, ir::ExprSet& seen) {
  return ir::contains(expr, [&](const ir::Expr& part) {
    if (part.is(Op::Load)) return unknown;
    if (!part.is(Op::Variable) || !seen.insert(part).second) return false;
    if (ir::same(part, var)) return true;
    const ir::Expr value = builder().definition(part);
    return value.defined() && depends_on(value, var, unknown, seen);
  });
}

bool depends_on(const ir::Exprs& exprs, const ir::Var& var, bool unknown) {
  ir::ExprSet seen;
  return std::any_of(exprs.begin(), exprs.end(),
                     [&](const ir::Expr& expr) { return depends_on(expr, var, unknown, seen); });
}

// Whether `part` is in the expression, or in the definition of one of its names.
bool is_made_of(const ir::Expr& expr, const ir::Expr& part, ir::ExprSet& seen) {
  return ir::contains(expr, [&](const ir::Expr& inner) {
    if (!inner.is(Op::Variable) || !seen.insert(inner).second) return ir::same(inner, part);
    const ir::Expr value = builder().definition(inner);
    return value.defined() && is_made_of(value, part, seen);
  });
}

// Refuses `total[i] += x[i, j]` where each j is a different thread's.
void check_for_race(const ir::Element& target, const ir::Expr& value) {
  Builder& b = builder();
  if (target.buffer->memory() == ir::Memory::Local || !b.inside(Scope::Kind::Parallel)) return;
  if (ir::ExprSet seen; !is_made_of(value, ir::load(target), seen)) return;
  // After one of these, an iteration may have been skipped, or have an index of its own.
  const auto is_obscured = [](const Scope& scope) {
    return ir::contains(scope.body,
                        [](const ir::Stmt& s) { return s->is<ir::Jump, ir::Atomic, ir::WarpOp, ir::Call>(); });
  };
  for (auto scope = b.scopes.rbegin(); scope != b.scopes.rend() && scope->kind != Scope::Kind::Branch; ++scope) {
    for (size_t axis = 0; axis < scope->vars.size(); ++axis) {
      const ir::Var& var = scope->vars[axis];
      if (b.proves(scope->extents[axis] <= 1) || depends_on(target.indices, var, true) ||
          !depends_on({value}, var, false))
        continue;
      if (std::any_of(b.scopes.rbegin(), scope + 1, is_obscured)) return;
      refuse("every iteration of ", var->name, " updates ", target, " at the same time, which is a race\nhelp: ",
             target.buffer->memory() == ir::Memory::Fragment
                 ? concat("allocate ", target.buffer->name, " with T.alloc_reducer, or use T.reduce_sum")
                 : "use T.atomic_add",
             ", or loop over ", var->name, " with T.serial");
    }
  }
}

}  // namespace

Slice::Slice(Form form, ir::Element corner, ir::Exprs extents)
    : form(form), corner(std::move(corner)), extents(std::move(extents)) {}

Slice::Slice(const ir::Buffer& buffer) : Slice(Form::Whole, {buffer, ir::Exprs(buffer->rank(), 0)}, buffer->shape) {}

Slice::Slice(const Value& value) : form(Form::Element) {
  const auto element = element_behind(value);
  if (!element) refuse("a buffer, a slice or an element is needed here, not the value ", value.expr);
  corner = *element;
  extents.assign(corner.indices.size(), 1);
}

std::string to_text(const Slice& slice) {
  if (slice.form == Slice::Form::Whole) return slice.buffer()->name;
  std::vector<std::string> axes;
  for (size_t axis = 0; axis < slice.extents.size(); ++axis) {
    const ir::Expr &start = slice.corner.indices[axis], &extent = slice.extents[axis];
    axes.push_back(ir::is_constant(extent, 1) ? concat(start) : concat(start, ":", start + extent));
  }
  return concat(slice.buffer()->name, "[", join(axes), "]");
}

std::string shape_text(const ir::Exprs& shape) { return shape.empty() ? "a scalar" : join(shape, " x "); }

std::optional<ir::Element> element_behind(const Value& value) {
  for (ir::Expr expr = value.expr; expr.defined(); expr = builder().definition(expr)) {
    if (expr.is(Op::Load) || expr.is(Op::Address)) return expr->element();
  }
  return {};
}

Value value_at(const ir::Element& element) { return {ir::load(element), type_of(element.buffer)}; }

ir::Element pinned(ir::Element element) {
  for (ir::Expr& index : element.indices) index = builder().pin(index, "start");
  return element;
}

ir::Element advanced(ir::Element element, const ir::Expr& steps) {
  if (ir::is_constant(steps, 0)) return element;
  if (element.indices.empty()) refuse(element.buffer->name, " has only one element");
  element.indices.back() = element.indices.back() + steps;
  return element;
}

Value element(const ir::Buffer& buffer, const Values& indices) {
  check_index_count(buffer, indices.size());
  ir::Element element{buffer};
  for (size_t axis = 0; axis < indices.size(); ++axis) element.indices.push_back(position(indices[axis], buffer, axis));
  const Value value = value_at(element);
  check_within_buffer(value);
  return value;
}

Slice slice(const ir::Buffer& buffer, const std::vector<Subscript>& subscripts) {
  Builder& b = builder();
  check_index_count(buffer, subscripts.size());
  Slice slice(Slice::Form::Sliced, {buffer}, {});
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    const auto& [first, last, is_range] = subscripts[axis];
    if (!is_range) {
      slice.corner.indices.push_back(position(first, buffer, axis));
      slice.extents.push_back(1);
      continue;
    }
    const ir::Expr& size = buffer->shape[axis];
    ir::Expr start = first.defined() ? position_along(first, size, "a slice's start") : 0;
    ir::Expr stop = last.defined() ? position_along(last, size, "a slice's end") : size;
    // -1:63 is a tile with a halo, while -4: and -4:-1 count from the end.
    if (is_negative_constant(start) && (!last.defined() || is_negative_constant(stop))) start = start + size;
    if (is_negative_constant(stop)) stop = stop + size;
    const ir::Expr extent = b.simplify(stop - start);
    if (is_negative_constant(extent))
      refuse("the slice ", start, ":", stop, " of ", buffer->name, " ends before it starts");
    slice.corner.indices.push_back(start);
    slice.extents.push_back(extent.is(Op::Constant) ? ir::Expr(ir::known(extent)) : b.pin(extent, "extent"));
  }
  slice.corner = pinned(slice.corner);
  return slice;
}

void check_within_buffer(const Slice& slice) {
  const ir::Buffer& buffer = slice.buffer();
  if (!must_stay_within(buffer)) return;
  for (size_t axis = 0; axis < buffer->rank(); ++axis) {
    const auto start = ir::as_integer(builder().expand(slice.corner.indices[axis]));
    const auto extent = ir::as_integer(slice.extents[axis]);
    if (start && extent && (*start < 0 || *start > ir::known(buffer->shape[axis]) - *extent)) {
      refuse(slice, " is out of bounds: the shape of ", buffer->name, " is ", shape_text(buffer->shape));
    }
  }
}

Value address_of(const Slice& start, const Value& offset) {
  return ir::address_of(advanced(start.corner, as_index(offset, "an offset")));
}

void store(const Value& element, const Value& value) {
  if (!element.expr.is(Op::Load)) refuse("cannot assign to ", element.expr, ", which is not an element or a variable");
  const ir::Element target = element.expr->element();
  if (update_reducer(target, value)) return;
  const ir::Expr stored = convert(value, type_of(target.buffer)).expr;
  check_for_race(target, stored);
  builder().emit(ir::Store{target, stored});
}

}  // namespace tilewright::language
