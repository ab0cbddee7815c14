#include "support/diagnostics.h"

#include "support/text.h"

namespace tilewright {

std::string describe(const Location& where, std::string_view severity, std::string_view message) {
  const std::string_view headline = message.substr(0, message.find('\n'));
  std::string text = concat(where ? concat(where->file, ':', where->line, ": ") : "", severity, ": ", headline);
  if (where && !where->text.empty()) text += concat("\n    ", where->text);
  for (Location call = where ? where->caller : nullptr; call; call = call->caller) {
    text += concat("\n  called from ", call->file, ':', call->line);
  }
  for (const char letter : message.substr(headline.size())) {
    text += letter;
    if (letter == '\n') text += "  ";
  }
  return text;
}

void fail(const Location& where, std::string_view message) { throw CompileError(describe(where, "error", message)); }

void internal_error(std::string_view message, std::source_location where) {
  const std::string_view path = where.file_name();
  throw InternalError(
      concat("a bug in tilewright (", path.substr(path.rfind('/') + 1), ':', where.line(), "): ", message));
}

}  // namespace tilewright
