#pragma once

#include <stdexcept>

namespace tilewright {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The program is wrong, or asks for what its target cannot do. The message gives the user's line.
struct CompileError : Error {
  using Error::Error;
};

// A call has the wrong number of arguments, or one of the wrong kind or element type.
struct ArgumentTypeError : Error {
  using Error::Error;
};

// A call has an argument with the wrong device, rank, size, stride or value.
struct ArgumentValueError : Error {
  using Error::Error;
};

// A kernel failed an assertion, or the simulator found a fault in it.
struct KernelFault : Error {
  using Error::Error;
};

// The machine lacks a driver, compiler or device that the target needs, or one of them failed.
struct TargetError : Error {
  using Error::Error;
};

// A bug in tilewright.
struct InternalError : Error {
  using Error::Error;
};

}  // namespace tilewright
