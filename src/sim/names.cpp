// Threads, blocks and elements, as the user knows them.
#include <algorithm>
#include <numeric>

#include "sim/reports.h"
#include "support/text.h"

namespace tilewright::sim {
namespace {

// The indices of the element at `position`, or just the position if the strides skip it.
std::vector<int64_t> indices_at(int64_t position, const std::vector<int64_t>& shape,
                                const std::vector<int64_t>& strides) {
  std::vector<size_t> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::stable_sort(axes.begin(), axes.end(), [&](size_t a, size_t b) { return strides[a] > strides[b]; });
  std::vector<int64_t> indices(shape.size());
  int64_t rest = position;
  for (const size_t axis : axes) {
    if (shape[axis] <= 1 || strides[axis] <= 0) continue;
    indices[axis] = rest / strides[axis];
    rest %= strides[axis];
  }
  return rest == 0 ? indices : std::vector{position};
}

std::vector<int64_t> local_indices(const Area& area, int thread, int64_t position) {
  const gpu::FragmentMap* fragment = area.fragment;
  if (fragment == nullptr) return {};
  std::vector<int64_t> indices;
  for (const ir::Expr& index : fragment->indices) {
    const auto value = ir::evaluate(index, {{fragment->thread, {DType::Int32, thread - fragment->first_thread}},
                                            {fragment->slot, {DType::Int32, position}}});
    if (!value) return {};
    indices.push_back(value->integer);
  }
  return indices;
}

std::string element_text(std::string_view name, const std::vector<int64_t>& indices) {
  return concat(name, "[", join(indices), "]");
}

}  // namespace

std::string name_of(const Request& request) {
  const Area& area = *request.site.area;
  const ir::StorageNode& storage = *area.storage;
  const auto bit_from = [&](int64_t start) { return (request.address - start) * 8 + (request.nibbles == 2 ? 4 : 0); };
  if (storage.memory == ir::Memory::Global) {
    const Tensor* tensor = tensor_at(request.block.launch.call, request.site, request.address);
    if (tensor == nullptr) return concat(storage.name, " at address ", request.address);
    const int64_t position = bit_from(tensor->address()) / bits(tensor->buffer->type);
    return element_text(tensor->buffer->name, indices_at(position, tensor->shape, tensor->strides));
  }
  const int width = storage.memory == ir::Memory::Local ? std::max(8, bits(storage.type)) : bits(storage.type);
  int64_t position = bit_from(area.offset) / width;
  if (const auto indices = local_indices(area, request.thread, position); !indices.empty()) {
    return element_text(storage.name, indices);
  }
  if (area.tile != nullptr && area.tile->element.defined()) {
    const auto element =
        ir::evaluate(area.tile->element, {{area.tile->position, {area.tile->position->type, position}}});
    if (element) position = element->integer;
  }
  return element_text(storage.name,
                      indices_at(position, ir::known(storage.shape), ir::known(ir::row_major_strides(storage.shape))));
}

std::string block_name(const Launch& launch, int64_t block) {
  return concat("block (", join(launch.program_position(block)), ")");
}

std::string thread_names(const std::vector<int>& threads) {
  std::vector<std::string> runs;
  for (size_t begin = 0, end = 0; begin < threads.size(); begin = end) {
    for (end = begin + 1; end < threads.size() && threads[end] == threads[end - 1] + 1;) ++end;
    runs.push_back(end - begin == 1 ? to_text(threads[begin]) : concat(threads[begin], "-", threads[end - 1]));
  }
  constexpr size_t most_runs = 8;
  if (runs.size() > most_runs) {
    runs.resize(most_runs);
    runs.back() = "...";
  }
  return concat(threads.size() == 1 ? "thread " : "threads ", join(runs));
}

std::string who(const Block& block, const Warp& warp, Lanes lanes) {
  std::vector<int> threads;
  for (int lane : Each{lanes}) threads.push_back(warp.thread(lane));
  return concat(thread_names(threads), " of ", block_name(block.launch, warp.block));
}

std::string two_sided(const Location& where, std::string_view message, const Location& other, std::string_view note) {
  return concat(describe(where, "error", message), "\n", describe(other, "note", note));
}

}  // namespace tilewright::sim
