// The user's own CUDA source. It may take for granted the usual integer types and CUDA's 16-bit floats, which a file
// with no includes lacks. Those that it names are declared before it.
#pragma once

#include <string>

#include "gpu/kernel.h"

namespace tilewright::cuda {

class Imports {
 public:
  explicit Imports(const gpu::Program& program);

  const std::string& text() const { return text_; }
  // CUDA's type for values that go to the user's functions. Empty where it is ours, or the source has no name for it.
  std::string_view type_name(DType type) const;

 private:
  std::string text_;
};

// For the headers that such source includes and NVRTC lacks: TileLang's own, and a few of the C++ library's.
void write_stand_in_headers(const std::string& folder);

// A line of help if NVRTC's log shows that the source needs more of TileLang than that, and otherwise nothing.
std::string_view advice_on(std::string_view log);

}  // namespace tilewright::cuda
