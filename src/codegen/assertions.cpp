#include "codegen/assertions.h"

#include "support/text.h"

namespace tilewright::codegen {

std::string printed_failure(const ir::Assert& assertion, const Location& where) {
  std::string stack;
  for (Location frame = assertion.with_stack ? where : nullptr; frame; frame = frame->caller) {
    stack.insert(0, concat("\n  at ", frame->file, ':', frame->line, " in ", frame->function));
  }
  return concat("Device assert failed: ", assertion.message, stack);
}

std::string reported_failure(const ir::Assert& assertion) {
  return concat("assertion failed", assertion.message.empty() ? "" : ": ", assertion.message);
}

}  // namespace tilewright::codegen
