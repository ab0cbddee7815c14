#include "cuda/device_output.h"

#include <unistd.h>

#include <cstdio>
#include <exception>
#include <mutex>
#include <string>

#include "cuda/api.h"
#include "runtime/backend.h"

namespace tilewright::cuda {

void enlarge_print_buffer() {
  // This fails once any kernel has printed, which leaves the size as it is.
  api().cuCtxSetLimit(printf_fifo_bytes, size_t{64} << 20);
}

void forward_output_of(FunctionRef<void()> work) {
  static std::mutex redirecting;
  static std::FILE* const lines = std::tmpfile();
  if (!lines) return work();

  const std::scoped_lock lock(redirecting);
  std::fflush(stdout);
  const int original = dup(STDOUT_FILENO);
  if (original < 0) return work();
  const int file = fileno(lines);
  dup2(file, STDOUT_FILENO);
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  std::fflush(stdout);
  dup2(original, STDOUT_FILENO);
  close(original);

  std::string text(lseek(file, 0, SEEK_CUR), '\0');
  const ssize_t count = pread(file, text.data(), text.size(), 0);
  lseek(file, 0, SEEK_SET);
  if (count > 0) runtime::write_output(std::string_view(text).substr(0, count));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tilewright::cuda
