// Threads that help whoever launches a kernel. They sleep between launches, and a forked child starts its own.
#pragma once

#include "support/function_ref.h"

namespace tilewright::cpu {

// The cores that the calling thread may run on, or OMP_NUM_THREADS if that is fewer.
int usable_cores();

// Calls `work` on this thread, and on up to `helpers` others if they wake before it has returned here. So each call
// should take pieces of the job until none is left. `work` must not throw. The pool serves one caller at a time, and
// any other works alone.
void share_work(int helpers, FunctionRef<void()> work);

}  // namespace tilewright::cpu
