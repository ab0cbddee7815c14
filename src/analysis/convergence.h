// Brings all of a scope's threads to each place where they must wait for each other. Threads that take another path
// sleep through the statements, and are woken where the paths meet.
//
//   if tx < n:              if !(tx < n): asleep = 1
//     S[tx] = x       =>    if asleep == 0: S[tx] = x
//     y[0] = S[tx ^ 1]      if asleep == 0: y[0] = S[tx ^ 1]
//                           if asleep == 1: asleep = 0
//
// Threads agree on when a loop ends through a flag in shared memory, with barriers left implicit.
#pragma once

#include "analysis/uniformity.h"

namespace tilewright::analysis {

struct Meetings {
  // Whether threads must meet inside the statement. For a Jump: whether those that take it must stay for later ones.
  FunctionRef<bool(const ir::Stmt&)> within;
  // Whether a thread that is asleep must not run the statement.
  FunctionRef<bool(const ir::Stmt&)> per_thread;
};

ir::Block converge(const ir::Block& body, const Uniformity& uniformity, const Meetings& meetings);

}  // namespace tilewright::analysis
