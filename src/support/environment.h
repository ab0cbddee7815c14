#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace tilewright {

// An environment variable, unless it is unset or empty.
inline std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (!value || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace tilewright
