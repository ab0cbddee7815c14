// One run of one kernel in the model, and how its faults are worded.
#pragma once

#include <map>

#include "ascend/kernel.h"
#include "ascend/model/history.h"
#include "ascend/prelude/host.h"

namespace tilewright::ascend {

// What is known of a byte.
constexpr char holds_value = 0;
constexpr char holds_junk = 1;
constexpr char holds_stale = 2;  // junk, in place of what an earlier iteration wrote to a tile that rotates

struct TensorSpan {
  ir::Storage storage;
  uintptr_t begin;
  uintptr_t end;
  char* undefined = nullptr;  // one of those for each byte; absent for a tensor that nothing writes
};

// When a piece of work runs, of all the times that its flags allow.
enum class Pace : uint8_t { Early, Late };

struct UndefinedRead {
  const ir::StorageNode* storage;  // null outside all tiles
  bool is_stale = false;
};

// How a function's kernels are run, and what they are seen to do. Lines are those of the emitted source.
struct Trial {
  Pace pace;
  char junk;  // what each undefined byte holds
  std::string output;
  std::vector<uint64_t> traces;                  // for each line, a hash of the bytes that it touched
  std::map<int, UndefinedRead> undefined_reads;  // but for a transfer's of mere junk
  std::vector<History> histories;                // of GM, for each kernel
};

struct Launch {
  const CoreKernel& kernel;
  const Source& source;
  tw_entry* entry;
  const unsigned long long* arguments;
  std::vector<TensorSpan> tensors;
  int blocks;
  Trial& trial;
};

// "file:line: error: message", for a line of the emitted source.
[[noreturn]] void fault(const Launch& launch, CoreId core, int line, std::string_view message);
std::string line_name(const Launch& launch, int line);
std::string core_name(const Launch& launch, CoreId core);
// Lines to add to a message, if there were any such reads.
std::string note_on_undefined_reads(const Trial& trial, const std::vector<Location>& origins);
std::string help_for_undefined_reads(const Trial& trial);

}  // namespace tilewright::ascend
