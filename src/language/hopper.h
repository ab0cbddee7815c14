// Explicit asynchrony: mbarriers, and copies that signal them.
#pragma once

#include "language/memory.h"

namespace tilewright::language {

// One mbarrier for each count of arrivals.
ir::Buffer alloc_barrier(const Values& arrivals);
// `value` is the parity or byte count, where the operation takes one.
void mbarrier(ir::Mbarrier::Kind kind, const Slice& barrier, const Value& value = {});

// A load that is complete by the end of the barrier's current phase.
void copy_signalling(const Slice& source, const Slice& target, const Slice& barrier);
// One thread's copy of `count` neighbours. It writes zeros unless `valid`.
void copy_run(const Slice& source, const Slice& target, const Value& count, const Value& valid = true);

void set_register_limit(int count, bool increase);
void fence_async_proxy();

}  // namespace tilewright::language
