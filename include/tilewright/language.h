// The tile language, embedded in C++. docs/cpp.md teaches it.
//
//   namespace T = tilewright::tile;
//   tilewright::Program twice = T::program("twice", [] {
//     auto x = T::tensor("x", 1000, T::float32);
//     T::kernel(4, 128, [&](T::Value block) {
//       T::parallel(256, [&](T::Value i) { x(block * 256 + i) *= 2; });
//     });
//   });
//
// The C++ runs once, and records a program. Each name means what it does in Python, and a mistake throws CompileError
// with the file and line. Threads may each record their own program at the same time.
#pragma once

#include "tilewright/errors.h"
#include "tilewright/tile/buffer.h"
#include "tilewright/tile/control.h"
#include "tilewright/tile/math.h"
#include "tilewright/tile/operations.h"
#include "tilewright/tile/value.h"
