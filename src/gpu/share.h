// How a layout deals a loop or a fragment out to threads. The checker proves what `distribute` then relies on.
#pragma once

#include "gpu/lowering.h"

namespace tilewright::gpu {

// One thread's part in a parallel loop, in terms of Lowering::slot and Lowering::lane.
struct Share {
  Share(const layout::Fragment& layout, Threads threads, const Lowering& lowering, const analysis::Facts& here);

  int64_t lanes;
  int64_t runs;
  analysis::Facts facts;
  ir::Exprs point;
};

// The element under the shape that its fragment's layout has.
ir::Exprs in_layout(const ir::Element& element, const layout::Fragment& layout);

}  // namespace tilewright::gpu
