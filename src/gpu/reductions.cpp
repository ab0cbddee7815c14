#include "gpu/reductions.h"

#include <numeric>

#include "gpu/tiles.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

// A number made of some of the thread index's digits.
struct Number {
  Expr value = 0;
  int64_t count = 1;

  void add_digit(const Expr& thread, int64_t weight, int64_t radix) {
    value = value + thread / weight % radix * count;
    count *= radix;
  }
};

Block each_slot(const Buffer& registers, const Location& where, FunctionRef<Block(const Expr&)> body) {
  const Var slot = variable("s");
  return repeat(slot, registers->shape[0], loop_over_slots(known(registers->shape[0])), body(slot), where);
}

}  // namespace

Block combine_across_threads(const Buffer& values, Combiner combiner, const FragmentHome& home,
                             FunctionRef<bool(const layout::Digit&)> folds, const Location& where, Lowering& lowering) {
  const Expr thread = lowering.rank_in(home.threads);
  const auto fold = [&](const Expr& slot, const Expr& value) {
    return stmt(Store{{values, {slot}}, combine(combiner, load({values, {slot}}), value)}, where);
  };

  std::vector<int64_t> distances;
  Number part;   // which of the results to combine this thread has, after its shuffles
  Number group;  // which threads it combines with
  Number copy;   // which of the threads that have that result it is
  int64_t weight = 1;
  for (const layout::Digit& digit : home.layout.thread_digits()) {
    if (folds(digit)) {
      const bool in_warp = home.threads.count % warp_size == 0 && is_power_of_two(weight) && weight < warp_size;
      const int64_t lanes = in_warp ? std::gcd(digit.radix, warp_size / weight) : 1;
      for (int64_t distance = weight; distance < weight * lanes; distance *= 2) distances.push_back(distance);
      copy.add_digit(thread, weight, lanes);
      part.add_digit(thread, weight * lanes, digit.radix / lanes);
    } else {
      group.add_digit(thread, weight, digit.radix);
    }
    weight *= digit.radix;
  }

  Block result = each_slot(values, where, [&](const Expr& slot) {
    Block body;
    for (const int64_t distance : distances) {
      const Var other = variable("other", values->type);
      append(body, {stmt(WarpOp{WarpOp::Kind::ShuffleXor, other, load({values, {slot}}), distance}, where),
                    fold(slot, other)});
    }
    return body;
  });
  lowering.remark(Remark::Kind::Choice, where,
                  concat(distances.size(), " shuffles",
                         part.count > 1 ? concat(", then ", part.count, " parts through shared memory") : ""));
  if (part.count == 1) return result;

  const Buffer parts = allocate(result, "parts", Memory::Shared, values->type,
                                {known(values->shape[0]), part.count, group.count}, where);
  lowering.overflow.insert(parts->storage);
  const Block publish = each_slot(values, where, [&](const Expr& slot) {
    return Block{stmt(Store{{parts, {slot, part.value, group.value}}, load({values, {slot}})}, where)};
  });
  const Block gather = each_slot(values, where, [&](const Expr& slot) {
    const Var next = variable("part");
    return Block{stmt(Store{{values, {slot}}, load({parts, {slot, 0, group.value}})}, where),
                 stmt(For{next,
                          1,
                          part.count,
                          {fold(slot, load({parts, {slot, next, group.value}}))},
                          part.count <= warp_size ? LoopKind::Unrolled : LoopKind::Serial},
                      where)};
  });
  append(result, {stmt(Distributed{when(eq(copy.value, 0), publish, where)}, where), stmt(Distributed{gather}, where)});
  return result;
}

Block lower_reduce(const Reduce& reduce, const Buffer& source, const Buffer& target, const Location& where,
                   Lowering& lowering) {
  FragmentHome from = lowering.fragments.at(reduce.source.storage());
  from.layout = from.layout.reshaped(reduce.source.extents).value();
  const layout::Fragment& to = lowering.fragments.at(reduce.target.storage()).layout;
  const bool padded = from.layout.padded_extent(reduce.axis) > reduce.source.extents[reduce.axis];

  const auto start = [&](const Expr& slot) {
    return Block{stmt(Store{{target, {slot}}, identity_of(reduce.combiner, target->type)}, where)};
  };
  Block result = each_slot(target, where, start);
  append(result, each_slot(source, where, [&](const Expr& slot) {
           const Exprs element = from.layout.element(lowering.rank_in(from.threads), slot);
           const Element sum{target, {to.slot_of(from.layout.element(0, slot))}};
           Expr value = cast(load({source, {slot}}), target->type);
           if (reduce.absolute) value = make(Op::Abs, {value});
           const Expr real = padded ? element[reduce.axis] < reduce.source.extents[reduce.axis] : boolean(true);
           return when(real, {stmt(Store{sum, combine(reduce.combiner, load(sum), value)}, where)}, where);
         }));
  const auto along_axis = [&](const layout::Digit& digit) { return digit.axis == reduce.axis; };
  append(result, combine_across_threads(target, reduce.combiner, from, along_axis, where, lowering));
  return result;
}

}  // namespace tilewright::gpu
