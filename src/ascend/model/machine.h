// A model of AI cores, on which the emitted source runs.
//
// Each core's scalar program is a coroutine, which queues work on the core's other pipes. Whatever the pace, that work
// is checked by clocks that only flags and barriers advance, so luck hides no missing flag.
#pragma once

#include "ascend/model/launch.h"

namespace tilewright::ascend {

// Throws KernelFault for a race, a flag that is set twice or left set, a deadlock, or a stray or misaligned address.
void run_model(const Launch& launch);

}  // namespace tilewright::ascend
