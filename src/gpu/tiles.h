// Building and recognising the common shapes of tile code.
#pragma once

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "layout/fragment.h"

namespace tilewright::gpu {

using analysis::accesses_in;

inline bool is_fragment(const ir::Element& element) { return element.buffer->memory() == ir::Memory::Fragment; }
inline bool is_shared(const ir::Element& element) { return element.buffer->memory() == ir::Memory::Shared; }
inline bool is_global(const ir::Element& element) { return element.buffer->memory() == ir::Memory::Global; }

// A relaxed sum whose old value nobody asks for.
inline bool is_plain_sum(const ir::Atomic& atomic) {
  return atomic.kind == ir::Atomic::Kind::Update && atomic.combiner == ir::Combiner::Sum && !atomic.result.defined() &&
         atomic.order == ir::MemoryOrder::Relaxed;
}

// Whether the region is all of its storage, under the storage's own shape and type.
bool is_whole(const ir::Region& region);

// A new buffer, whose Allocate is appended to `block`.
ir::Buffer allocate(ir::Block& block, std::string name, ir::Memory memory, DType type, const layout::Shape& shape,
                    const Location& where);

// The same view of another storage, with `leading` as further outer axes.
ir::Buffer moved_to(const ir::Buffer& view, const ir::Storage& storage, const ir::Exprs& leading = {},
                    const ir::Exprs& leading_strides = {});
// Makes all views of one storage views of another, at `leading` indices along further outer axes.
ir::Block move_storage(const ir::Block& block, const ir::Storage& from, const ir::Buffer& to,
                       const ir::Exprs& leading = {});

// The element at `point` within a region, where `point` has an index for each extent other than 1.
ir::Element element_at(const ir::Region& region, const ir::Exprs& point);

// A parallel loop over the extents other than 1.
ir::Stmt parallel_over(const layout::Shape& extents, const Location& where,
                       FunctionRef<ir::Block(const ir::Exprs&)> body);
ir::Stmt copy_tile(const ir::Region& from, const ir::Region& to, const Location& where);

// A loop from zero, or its body alone if it would run once.
ir::Block repeat(const ir::Var& var, const ir::Expr& count, ir::LoopKind kind, ir::Block body, const Location& where);
ir::Block unrolled(std::string name, int64_t count, const Location& where,
                   FunctionRef<ir::Block(const ir::Expr&)> body);

// The same code with new Lets, results and locals, so that a second copy may stand beside the first.
ir::Block with_new_names(const ir::Block& block);

// Whether the loop's iterations and the buffer's elements match one to one through this access.
bool covers(const ir::Parallel& loop, const ir::Element& element);

// The store by which a parallel loop overwrites a whole tile without reading it, if that is all that the loop does.
const ir::Store* overwrite_in(const ir::Stmt& statement);

// The largest power of two, up to `limit`, that divides the element's offset.
int64_t alignment_of(const ir::Element& element, int64_t limit, const analysis::Facts& facts);

}  // namespace tilewright::gpu
