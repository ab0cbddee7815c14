// What each instruction does. The comments give its places, then its operands.
#pragma once

#include "sim/code.h"

namespace tilewright::sim::actions {

// control.cpp
Outcome let(const Step& step);         // ; value
Outcome branch(const Step& step);      // ; condition, which jumps if false
Outcome jump(const Step& step);        //
Outcome advance(const Step& step);     // the back edge of a For
Outcome begin_turn(const Step& step);  // ; the turn of a persistent block
Outcome repeat(const Step& step);      // the back edge of a Loop
Outcome leave(const Step& step);       // a Return, or the end of the kernel
Outcome print(const Step& step);       // ; values
Outcome check(const Step& step);       // ; condition

// stores.cpp
Outcome allocate(const Step& step);     // the local buffer
Outcome store(const Step& step);        // target; value
Outcome store_half(const Step& step);   // the byte; the bits to keep, the bits to set
Outcome move(const Step& step);         // to, from
Outcome move_matrix(const Step& step);  // registers, row
Outcome atomic(const Step& step);       // target; value

// barriers.cpp
Outcome exchange(const Step& step);       // a site with no buffer; value, lane, mask
Outcome warp_barrier(const Step& step);   // ; unused, mask
Outcome barrier(const Step& step);        // ; id, threads
Outcome set_registers(const Step& step);  //

// mbarrier.cpp
Outcome mbarrier(const Step& step);  // barrier; value

// copies.cpp
Outcome async_copy(const Step& step);  // to, from; valid
Outcome bulk_copy(const Step& step);   // shared, global, a load's barrier; the corner's indices
Outcome commit(const Step& step);      //
Outcome await(const Step& step);       //
Outcome fence(const Step& step);       // the buffers of registers that it names

// tensor_cores.cpp
Outcome mma(const Step& step);    // a, b, c
Outcome wgmma(const Step& step);  // a, b, c; accumulate

}  // namespace tilewright::sim::actions
