#include "gpu/share.h"

#include <numeric>

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

Share::Share(const layout::Fragment& layout, Threads threads, const Lowering& lowering, const Facts& here)
    : facts(here) {
  constexpr int64_t longest_run = 32;
  const layout::Digits& digits = layout.slot_digits();
  lanes = !digits.empty() && digits[0].step == 1 ? std::gcd(digits[0].radix, longest_run) : 1;
  runs = layout.slots() / lanes;
  facts.bound(lowering.slot, 0, runs);
  facts.bound(lowering.lane, 0, lanes);
  const Expr slot = (runs > 1 ? lowering.slot * lanes : 0) + (lanes > 1 ? lowering.lane : 0);
  point = facts.simplify(layout.element(lowering.rank_in(threads), slot));
}

Exprs in_layout(const Element& element, const layout::Fragment& layout) {
  if (known(element.buffer->shape) == layout.shape()) return element.indices;
  return unflatten(offset_of(element), Exprs(layout.shape().begin(), layout.shape().end()));
}

}  // namespace tilewright::gpu
