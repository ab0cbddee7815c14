#pragma once

#include "cuda/launch.h"
#include "cuda/scratch.h"
#include "runtime/repeats.h"

namespace tilewright::cuda {

// A program loaded on one GPU, which must be current. For one thread at a time.
//
// A call only queues its work, unless the program prints or asserts: then it waits, so that lines come in order and a
// failed assertion is a KernelFault of this very call. Nothing waits while a graph is being captured.
class Module {
 public:
  Module(const gpu::Program& program, const std::string& cubin, const Device& device);

  void run(const runtime::Frame& frame);

 private:
  struct Unload {
    int device;
    void operator()(Handle module) const;
  };

  Module(const gpu::Program& program, const std::string& cubin, int device, const HostFormulas& formulas);

  void launch_all(const runtime::Frame& frame, bool capturing);
  void check_assertions(const runtime::Frame& frame) const;

  const gpu::Program& program_;
  std::unique_ptr<void, Unload> handle_;
  std::vector<Launch> launches_;
  Scratch scratch_;
  runtime::Repeats repeats_;
  std::vector<Address> addresses_;  // of parameters, then scratch

  bool reports_ = false;  // it prints or asserts
  std::vector<ir::Stmt> assertions_;
  Address failed_assertion_ = 0;  // where a kernel leaves the number, from 1, of the first that failed
};

}  // namespace tilewright::cuda
