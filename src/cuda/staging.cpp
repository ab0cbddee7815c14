#include "cuda/staging.h"

#include <algorithm>

#include "cuda/device.h"
#include "cuda/memory.h"

namespace tilewright::cuda {

void run_staged(const runtime::Executable& executable, const ir::Function& function, const runtime::Call& call,
                int device) {
  constexpr uintptr_t alignment = 16;
  const UsingDevice scope(device);
  runtime::Frame frame = call.frame;
  frame.device = device;

  std::vector<runtime::Span> spans = call.spans;
  std::sort(spans.begin(), spans.end(), [](const auto& a, const auto& b) { return a.begin < b.begin; });
  std::vector<Memory> blocks;
  std::vector<Address> copies;  // one for each span
  for (size_t first = 0; first < spans.size(); first = copies.size()) {
    // A run of spans that overlap becomes one block.
    const uintptr_t begin = spans[first].begin;
    uintptr_t end = spans[first].end;
    size_t next = first + 1;
    for (; next < spans.size() && spans[next].begin < end; ++next) end = std::max(end, spans[next].end);

    const size_t skew = begin % alignment;
    const Address copy = blocks.emplace_back(device, skew + end - begin, frame.stream).address() + skew;
    copy_to_device(device, copy, pointer_to(begin), end - begin, frame.stream);
    for (size_t index = first; index < next; ++index) copies.push_back(copy + spans[index].begin - begin);
  }
  for (size_t index = 0; index < spans.size(); ++index) {
    const int parameter = spans[index].parameter;
    if (function.parameters[parameter].is_pointer) {
      frame.scalars[parameter].integer = static_cast<int64_t>(copies[index]);
    } else {
      frame.tensors[parameter] = pointer_to(copies[index]);
    }
  }

  executable.run(frame);
  check(api().cuStreamSynchronize(frame.stream), "finish", function.name);
  for (size_t index = 0; index < spans.size(); ++index) {
    const runtime::Span& span = spans[index];
    if (span.written) copy_to_host(device, pointer_to(span.begin), copies[index], span.end - span.begin, frame.stream);
  }
}

}  // namespace tilewright::cuda
