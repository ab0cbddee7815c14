// The arguments of a call, as one trial sees them.
#pragma once

#include "ascend/formulas.h"
#include "ascend/model/launch.h"
#include "runtime/backend.h"

namespace tilewright::ascend {

class Tensors {
 public:
  // Works on the caller's own memory, and keeps what the kernels may overwrite.
  Tensors(const Program& program, const Formulas& formulas, const runtime::Frame& frame, char junk);
  // Works on copies of that.
  Tensors(const Tensors& original, char junk);
  Tensors(const Tensors&) = delete;
  Tensors& operator=(const Tensors&) = delete;

  const unsigned long long* arguments() const { return arguments_.data(); }
  std::vector<TensorSpan> spans();

  // A byte of ours that a copy ends with otherwise, unless a transfer has carried mere junk to it.
  struct Difference {
    ir::Storage tensor;
    uintptr_t address;
  };
  std::optional<Difference> difference_from(const Tensors& copy) const;

 private:
  struct Member {
    size_t slot;
    TensorSpan span;
  };
  // The memory of tensors that overlap.
  struct Region {
    uintptr_t begin;
    uintptr_t end;
    std::vector<Member> members;
    bool is_written = false;
    bool is_scratch = false;
    std::vector<char> initial;
    std::vector<char> own;        // unless it lies in the caller's memory
    std::vector<char> undefined;  // for each byte, if it is written
  };
  void start(Region& region, bool on_copy, char junk);

  std::vector<unsigned long long> arguments_;
  std::vector<Region> regions_;
};

}  // namespace tilewright::ascend
