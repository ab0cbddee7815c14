// Lets a program stop at a wait, and go on from there later. Loops and branches that hold waits are cut into pieces,
// and a variable says which piece is next:
//
//   for i < n:          loop:
//     wait                if piece == 0: i = 0; piece = 1
//     f(i)         =>     if piece == 1: piece = 2 if i < n else 3
//                         if piece == 2: (break unless the wait is over); f(i); i += 1; piece = 1
//                         if piece == 3: break
#pragma once

#include "ir/stmt.h"
#include "support/function_ref.h"

namespace tilewright::ascend {

struct Resumable {
  ir::Block start;  // declares what lasts from one stop to the next
  ir::Stmt resume;
  ir::Expr has_ended;
};

// The waits are those for other cores. `attempt` gives the code of one, which must break if it has to go on waiting.
Resumable make_resumable(const ir::Block& program, FunctionRef<ir::Block(const ir::Stmt&)> attempt,
                         const Location& where);

}  // namespace tilewright::ascend
