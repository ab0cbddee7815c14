// A libcuda.so.1 that hands each call to `hook`, which stand_in.py provides.
#include "cuda/prelude/driver.h"

using namespace tilewright::cuda;

using Word = uint64_t;
using Words = std::array<Word, 12>;

extern "C" {
Result (*hook)(const char* name, const Word* arguments, int count) = nullptr;

int PyGILState_Ensure();
void PyGILState_Release(int state);
void PyErr_Fetch(void** type, void** value, void** traceback);
void PyErr_Restore(void* type, void* value, void* traceback);
}

namespace {

// Every parameter is an integer or a pointer, so each arrives as one word, whose unused bytes are arbitrary.
template <class... Parameters>
Result forward(const char* name, Words words, Result (* /*declared*/)(Parameters...)) {
  constexpr Result shut_down = 4;
  int count = 0;
  ((words[count++] &= ~Word{0} >> (64 - 8 * sizeof(Parameters))), ...);
  if (!hook) return shut_down;

  // Arrays are freed while an exception is on its way up, when Python code may not run.
  const int state = PyGILState_Ensure();
  std::array<void*, 3> pending;
  PyErr_Fetch(&pending[0], &pending[1], &pending[2]);
  const Result result = hook(name, words.data(), count);
  PyErr_Restore(pending[0], pending[1], pending[2]);
  PyGILState_Release(state);
  return result;
}

}  // namespace

#define DEFINE(name, version, ...)                                                                                \
  extern "C" Result name##version(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, \
                                  Word k, Word l) {                                                               \
    return forward(#name, {a, b, c, d, e, f, g, h, i, j, k, l}, static_cast<Result (*)(__VA_ARGS__)>(nullptr));   \
  }
TILEWRIGHT_CUDA_FUNCTIONS(DEFINE)
