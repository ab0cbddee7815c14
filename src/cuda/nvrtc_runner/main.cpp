// The program that calls NVRTC for the library:
//
//   tilewright-nvrtc LIBRARY SOURCE CUBIN [OPTION...]
//
// It prints NVRTC's log, and writes CUBIN unless the source is rejected. Any status but zero is a failure of its own.
//
// A thread would not do. NVRTC cannot be stopped while it parses, and meanwhile holds a lock that every other compile
// in its process needs.
#include <dlfcn.h>
#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>

namespace {

void* library = nullptr;

[[noreturn]] void give_up(const std::string& why) {
  std::fputs(why.c_str(), stderr);
  std::_Exit(EXIT_FAILURE);
}

template <class... Arguments>
int call(const std::string& name, Arguments... arguments) {
  void* function = dlsym(library, name.c_str());
  if (!function) give_up("it has no " + name);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

std::string fetch(void* program, const std::string& getter) {
  size_t size = 0;
  call(getter + "Size", program, &size);
  std::string bytes(size, '\0');
  if (size != 0) call(getter, program, bytes.data());
  return bytes;
}

void open_library(const std::string& path) {
  library = dlopen(path.c_str(), RTLD_LAZY);
  if (!library) give_up(dlerror());
  int major = 0;
  int minor = 0;
  call("nvrtcVersion", &major, &minor);
  // NVRTC opens this by its bare name, which the loader cannot find inside a wheel.
  const std::string builtins = "libnvrtc-builtins.so." + std::to_string(major) + '.' + std::to_string(minor);
  dlopen((path.substr(0, path.rfind('/') + 1) + builtins).c_str(), RTLD_LAZY);
}

// A parent that is killed cannot end us, but our output then loses its reader.
void end_with_parent() {
  pollfd output{.fd = STDOUT_FILENO};
  while (poll(&output, 1, -1) <= 0) continue;
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

int main(int count, char** words) {
  constexpr int first_option = 4;
  if (count < first_option) give_up("usage: tilewright-nvrtc LIBRARY SOURCE CUBIN [OPTION...]\n");
  std::thread(end_with_parent).detach();
  open_library(words[1]);

  std::ifstream input(words[2], std::ios::binary);
  if (!input) give_up(std::string("cannot read ") + words[2]);
  const std::string source(std::istreambuf_iterator<char>(input), {});
  void* program = nullptr;
  const char* const* no_headers = nullptr;
  if (call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", 0, no_headers, no_headers) != 0) {
    give_up("it cannot start a program");
  }
  const bool accepted = call("nvrtcCompileProgram", program, count - first_option, words + first_option) == 0;
  if (accepted && !(std::ofstream(words[3], std::ios::binary) << fetch(program, "nvrtcGetCUBIN")).flush()) {
    give_up(std::string("cannot write ") + words[3]);
  }
  std::fputs(fetch(program, "nvrtcGetProgramLog").c_str(), stdout);
  std::fflush(stdout);
  std::_Exit(EXIT_SUCCESS);  // spares NVRTC's destructors
}
