#include "cpu/passes.h"
#include "ir/traverse.h"

namespace tilewright::cpu {

using namespace ir;

namespace {

// A loop over a region's axes, leaving out one, and those of extent 1.
struct Across {
  std::vector<Var> vars;
  Exprs extents;

  Across(const Region& region, int skipped) {
    for (size_t axis = 0; axis < region.extents.size(); ++axis) {
      if (axis == skipped || region.extents[axis] == 1) continue;
      vars.push_back(variable("i"));
      extents.emplace_back(region.extents[axis]);
    }
  }

  // The loop's element of a region, which is `position` along axis `skipped`.
  Element element(const Region& region, int skipped = -1, const Expr& position = {}) const {
    Element element = region.corner;
    auto var = vars.begin();
    for (size_t axis = 0; axis < region.extents.size(); ++axis) {
      if (axis != skipped && region.extents[axis] == 1) continue;
      element.indices[axis] = element.indices[axis] + (axis == skipped ? position : *var++);
    }
    return element;
  }
};

// Narrow floats are summed as float32, since a long serial sum would lose far more than a GPU's tree does.
DType running_type(DType type) { return is_float(type) ? computed_as(type) : type; }

// The results gather in a tile of their own, as the target may overlap the source.
Block lower(const Reduce& reduce, const Location& where) {
  const Across rest(reduce.source, reduce.axis);
  const DType type = reduce.target.buffer()->type;
  const DType running = running_type(type);
  const Element total{make_buffer("total", Memory::Fragment, running, rest.extents, where), rest.vars};

  const Var k = variable("k");
  Expr value = cast(cast(load(rest.element(reduce.source, reduce.axis, k)), type), running);
  if (reduce.absolute) value = make(Op::Abs, {value});
  Parallel gather{rest.vars, rest.extents, {stmt(Accumulate{reduce.combiner, total, value}, where)}};
  int position = 0;
  for (int axis = 0; axis < reduce.axis; ++axis) position += reduce.source.extents[axis] != 1 ? 1 : 0;
  gather.vars.insert(gather.vars.begin() + position, k);
  gather.extents.insert(gather.extents.begin() + position, reduce.source.extents[reduce.axis]);

  const Element target = rest.element(reduce.target);
  const Expr result = reduce.clear ? load(total) : combine(reduce.combiner, cast(load(target), running), load(total));
  const auto assign = [&](const Element& to, const Expr& from) {
    return stmt(Parallel{rest.vars, rest.extents, {stmt(Store{to, from}, where)}}, where);
  };
  return {stmt(Allocate{total.buffer}, where), assign(total, identity_of(reduce.combiner, running)),
          stmt(gather, where), assign(target, cast(result, type))};
}

Block lower(const Scan& scan, const Location& where) {
  const Across rest(scan.region, scan.axis);
  const DType type = scan.region.buffer()->type;
  const int64_t length = scan.region.extents[scan.axis];
  const auto at = [&](const Expr& k) {
    return rest.element(scan.region, scan.axis, scan.reverse ? length - 1 - k : k);
  };
  const Element carry{make_buffer("carry", Memory::Local, running_type(type), {1}, where), {0}};
  const auto term = [&](const Expr& k) { return cast(load(at(k)), carry.buffer->type); };
  const Var k = variable("k");
  const Block step = {stmt(Store{carry, combine(scan.combiner, load(carry), term(k))}, where),
                      stmt(Store{at(k), cast(load(carry), type)}, where)};
  const Block line = {stmt(Allocate{carry.buffer}, where),
                      stmt(Store{carry, identity_of(scan.combiner, carry.buffer->type)}, where),
                      stmt(For{k, 0, length, step}, where)};
  return {stmt(Parallel{rest.vars, rest.extents, line}, where)};
}

}  // namespace

Block lower_reductions(const Block& body, const Context& /*context*/) {
  return rewrite(body, [](const Stmt& statement) {
    if (const auto* reduce = statement->as<Reduce>()) return lower(*reduce, statement->where);
    if (const auto* scan = statement->as<Scan>()) return lower(*scan, statement->where);
    return statement->is<FinalizeReducer>() ? Block{} : Block{statement};
  });
}

}  // namespace tilewright::cpu
