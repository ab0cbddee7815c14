#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "tilewright/dtype.h"

namespace tilewright {

inline std::string to_text(std::string_view text) { return std::string(text); }
inline std::string to_text(char letter) { return {letter}; }
inline std::string to_text(DType type) { return std::string(name(type)); }
template <class Number>
  requires std::is_arithmetic_v<Number>
std::string to_text(Number number) {
  return std::to_string(number);
}

// Joins anything that has a `to_text`: concat("tile ", 3, " is ", DType::Float16).
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  ((text += to_text(parts)), ...);
  return text;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) text += separator;
    text += to_text(part);
    first = false;
  }
  return text;
}

// Removes the prefix, and says whether it was there.
inline bool take_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

}  // namespace tilewright
