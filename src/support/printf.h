#pragma once

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <string>

namespace tilewright {

// What `vprintf` would print.
inline std::string printf_text(const char* format, va_list values) {
  char* text = nullptr;
  if (vasprintf(&text, format, values) < 0) throw std::bad_alloc();
  return std::unique_ptr<char, void (*)(void*)>(text, std::free).get();
}

}  // namespace tilewright
