#include "driver/explain.h"

#include <algorithm>

#include "cuda/backend.h"
#include "cuda/printer.h"

namespace tilewright::driver {
namespace {

constexpr int64_t most_rows = 128;
constexpr int64_t most_columns = 256;

class Canvas {
 public:
  explicit Canvas(const ir::Storage& storage)
      : width_(storage->shape.empty() ? 1 : std::max<int64_t>(ir::known(storage->shape.back()), 1)) {
    picture.rows = std::min(ir::known(ir::product(storage->shape)) / width_, most_rows);
    picture.columns = std::min(width_, most_columns);
    picture.cells.resize(picture.rows * picture.columns);
  }

  // `element` is a row-major position.
  void mark(int64_t element, int holder, int64_t place) {
    if (element < 0 || element / width_ >= picture.rows || element % width_ >= picture.columns) return;
    Picture::Cell& cell = picture.cells[element / width_ * picture.columns + element % width_];
    if (cell.copies++ > 0) return;
    cell.holder = holder;
    cell.place = place;
  }

  Picture picture;

 private:
  int64_t width_;
};

}  // namespace

Explanation explain(const CompiledFunction& compiled, std::optional<gpu::Chip> chip) {
  const CompiledFunction::Built& latest = compiled.latest();
  const gpu::Chip own = chip_of(compiled.target(), latest.variant);
  Explanation explanation{.program = lower(compiled.function(), chip.value_or(own), latest.variant)};
  const gpu::Program& program = explanation.program;
  if (program.chip.architecture == own.architecture) explanation.traffic = sim::traffic_of(*latest.executable);
  try {
    const cuda::Binary binary = cuda::compile(program, program.chip);
    explanation.source = binary.source;
    for (const gpu::Kernel& kernel : program.kernels) {
      explanation.resources.push_back(cuda::read_resources(binary.artifact.log, kernel.name));
    }
  } catch (const TargetError&) {
    explanation.source = cuda::print(program);
  }
  return explanation;
}

Picture draw(const gpu::FragmentMap& fragment) {
  const std::vector<int64_t> shape = ir::known(fragment.storage->shape);
  const auto indices = runtime::formulas(fragment.indices, {{fragment.thread, 0}, {fragment.slot, 1}}, {});
  Canvas canvas(fragment.storage);
  for (int thread = 0; thread < fragment.threads; ++thread) {
    for (int64_t slot = 0; slot < fragment.slots; ++slot) {
      const std::array<ir::Scalar, 2> values{{{.integer = thread}, {.integer = slot}}};
      int64_t element = 0;
      for (size_t axis = 0; axis < shape.size() && element >= 0; ++axis) {
        const int64_t index = indices[axis](values);
        element = index < shape[axis] ? element * shape[axis] + index : -1;
      }
      canvas.mark(element, fragment.first_thread + thread, slot);
    }
  }
  return std::move(canvas.picture);
}

Picture draw(const gpu::SharedTile& tile) {
  constexpr int banks = 32;
  constexpr int bank_bytes = 4;
  if (!tile.element.defined()) return {};
  const runtime::Formula element(tile.element, {{tile.position, 0}}, {});
  const int element_bits = bits(tile.storage->type);
  Canvas canvas(tile.storage);
  for (int64_t position = 0; position < tile.bytes * 8 / element_bits; ++position) {
    const int64_t byte = tile.offset + position * element_bits / 8;
    canvas.mark(element(std::array{ir::Scalar{.integer = position}}), static_cast<int>(byte / bank_bytes % banks),
                byte);
  }
  return std::move(canvas.picture);
}

}  // namespace tilewright::driver
