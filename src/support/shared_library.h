#pragma once

#include <string>
#include <string_view>

namespace tilewright {

// A library opened at run time, and closed with this object. Every failure is a TargetError.
class SharedLibrary {
 public:
  // A path, or a bare name for the loader to search for.
  explicit SharedLibrary(std::string path);
  // The library whose file would hold `bytes`.
  static SharedLibrary from_bytes(std::string_view bytes);

  SharedLibrary(SharedLibrary&& other) noexcept;
  SharedLibrary& operator=(SharedLibrary&&) = delete;
  ~SharedLibrary();

  const std::string& path() const { return path_; }

  template <class Symbol>
  Symbol* symbol(const char* name) const {
    return reinterpret_cast<Symbol*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  std::string path_;
  void* handle_;
};

}  // namespace tilewright
