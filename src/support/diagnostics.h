#pragma once

#include <memory>
#include <source_location>
#include <string>
#include <string_view>

#include "tilewright/errors.h"

namespace tilewright {

// A line of the user's program.
struct SourceLine {
  std::string file;
  int line = 0;
  std::string function;
  std::string text;                          // the line as written, without its indentation
  std::shared_ptr<const SourceLine> caller;  // where the macro that holds this line was called
};

// Null for code that stands for no line.
using Location = std::shared_ptr<const SourceLine>;

// "attn.py:41: error: message", the source text, then any further lines of `message`, indented.
std::string describe(const Location& where, std::string_view severity, std::string_view message);

// Throws CompileError. By convention the last line of a long message starts with "help:".
[[noreturn]] void fail(const Location& where, std::string_view message);

// Throws InternalError.
[[noreturn]] void internal_error(std::string_view message, std::source_location = std::source_location::current());

inline void require(bool invariant, std::string_view message,
                    std::source_location where = std::source_location::current()) {
  if (!invariant) internal_error(message, where);
}

}  // namespace tilewright
