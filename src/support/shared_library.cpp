#include "support/shared_library.h"

#include <dlfcn.h>

#include <utility>

#include "support/files.h"
#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright {

SharedLibrary::SharedLibrary(std::string path)
    : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) throw TargetError(dlerror());
}

SharedLibrary SharedLibrary::from_bytes(std::string_view bytes) {
  const TemporaryFolder folder;
  write_file(folder / "kernel.so", bytes);
  try {
    return SharedLibrary(folder / "kernel.so");
  } catch (const TargetError& error) {
    throw TargetError(concat(error.what(), "\nhelp: set TMPDIR to a folder from which programs may run"));
  }
}

SharedLibrary::SharedLibrary(SharedLibrary&& other) noexcept
    : path_(std::move(other.path_)), handle_(std::exchange(other.handle_, nullptr)) {}

SharedLibrary::~SharedLibrary() {
  if (handle_) dlclose(handle_);
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) throw TargetError(concat(path_, " has no ", name));
  return address;
}

}  // namespace tilewright
