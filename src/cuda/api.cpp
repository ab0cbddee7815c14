#include "cuda/api.h"

#include <string>

#include "support/shared_library.h"
#include "support/text.h"
#include "tilewright/errors.h"

namespace tilewright::cuda {
namespace {

constexpr int oldest_driver = 12000;

// Never closed: kernels may be dropped while the process exits.
const SharedLibrary& library() {
  static const auto* opened = new SharedLibrary("libcuda.so.1");
  return *opened;
}

std::string describe(const Api& functions, Result result) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (functions.cuGetErrorName(result, &name) != 0 || functions.cuGetErrorString(result, &meaning) != 0) {
    return concat("CUDA error ", result);
  }
  return concat(meaning, " (", name, ')');
}

Api start() {
  const int version = driver_version();
  if (version == 0) throw TargetError("this machine has no NVIDIA driver (libcuda.so.1)");
  if (version < oldest_driver) throw TargetError("this machine's NVIDIA driver is older than CUDA 12");
  Api functions;
#define TILEWRIGHT_LOAD(name, version, ...) functions.name = library().symbol<Result(__VA_ARGS__)>(#name #version);
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_LOAD)
#undef TILEWRIGHT_LOAD
  if (const Result result = functions.cuInit(0)) {
    throw TargetError("the NVIDIA driver did not start: " + describe(functions, result));
  }
  return functions;
}

}  // namespace

const Api& api() {
  static const Api functions = [] {
    try {
      return start();
    } catch (const TargetError& error) {
      throw TargetError(concat("cannot run on `cuda`: ", error.what(),
                               "\nhelp: use target=\"cpu\", or run the program with `tilewright run --device cpu`"));
    }
  }();
  return functions;
}

int driver_version() {
  static const int version = [] {
    int found = 0;
    try {
      library().symbol<Result(int*)>("cuDriverGetVersion")(&found);
    } catch (const TargetError&) {
      return 0;
    }
    return found;
  }();
  return version;
}

void raise(Result result, std::string_view action, std::string_view subject) {
  throw TargetError(concat("cannot ", action, subject.empty() ? "" : " ", subject, ": ", describe(api(), result)));
}

}  // namespace tilewright::cuda
