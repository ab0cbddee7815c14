#include "sim/launch.h"

#include <algorithm>
#include <cstring>

#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::sim {
namespace {

// Few, so that a persistent kernel has to loop; or so many that it need not, and a sample can pick among its turns.
int processors(const Settings& settings) { return settings.sampled_blocks == 0 ? 3 : 1 << 24; }

Tensor measure(const ir::Buffer& buffer, const runtime::Geometry& geometry, runtime::Formula::Values values) {
  Tensor tensor{buffer, compute_all(geometry.shape, values), compute_all(geometry.strides, values)};
  int64_t span = 1;
  for (size_t axis = 0; axis < buffer->rank(); ++axis) {
    if (tensor.shape[axis] <= 0) return tensor;
    span += (tensor.shape[axis] - 1) * tensor.strides[axis];
  }
  tensor.bytes = ceil_div(span * bits(buffer->type), 8);
  return tensor;
}

BoundMap bind(const Call& call, const KernelCode& code, size_t number) {
  const Location& where = code.kernel->where;
  const gpu::TensorMap& map = code.kernel->maps[number];
  const runtime::Geometry& geometry = code.maps[number];
  BoundMap bound{map, compute_all(geometry.shape, call.values), compute_all(geometry.strides, call.values)};
  const auto rule = [&](bool kept, std::string_view text) {
    if (!kept) throw KernelFault(describe(where, "error", concat("the tensor map of ", map.buffer->name, " ", text)));
  };
  rule(bound.strides.back() == 1, "has gaps between the elements of a row");
  for (int64_t& stride : bound.strides) stride *= bits(map.buffer->type) / 8;
  if (std::count(bound.shape.begin(), bound.shape.end(), 0) != 0) return bound;

  for (const Tensor& tensor : call.tensors) {
    if (!tensor.buffer || tensor.buffer->storage != map.buffer->storage) continue;
    rule(tensor.address() % 16 == 0, "is misaligned: it must start at a multiple of 16 bytes");
  }
  for (size_t axis = 0; axis + 1 < bound.strides.size(); ++axis) {
    const int64_t stride = bound.strides[axis];
    rule(stride >= 0 && stride % 16 == 0 && stride < int64_t{1} << 40,
         concat("is misaligned: a stride of ", stride, " bytes is not a multiple of 16 below 2^40"));
  }
  return bound;
}

}  // namespace

Call::Call(const Code& code, const runtime::Frame& frame)
    : code(code), settings(Settings::from_environment()), values(frame.scalars), costs(code.sites.size()) {
  const ir::Function& function = code.program->function;
  values.push_back({DType::Int32, processors(settings)});
  // Blocks that sampling skips leave gaps that are no fault of the program's.
  const bool tracks = settings.checks(Check::Unwritten) && settings.sampled_blocks == 0;

  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const ir::Buffer& buffer = function.parameters[i].tensor;
    const bool is_given = buffer && frame.tensors[i] != nullptr;
    Tensor& tensor = tensors.emplace_back(is_given ? measure(buffer, code.tensors[i], values) : Tensor{buffer});
    tensor.memory = Bytes::borrow(frame.tensors[i]);
    const bool is_output = std::count(function.outputs.begin(), function.outputs.end(), i) != 0;
    if (is_output && tensor.bytes > 0) std::memset(frame.tensors[i], 0xff, tensor.bytes);  // so that gaps show
    if (is_output && tracks) tensor.memory.track(tensor.bytes);
  }
  for (const ir::Buffer& buffer : function.scratch) {
    Tensor& tensor = tensors.emplace_back(measure(buffer, code.tensors[tensors.size()], values));
    tensor.memory = Bytes(tensor.bytes);
    tensor.is_scratch = true;
    if (buffer->storage->zeroed) std::memset(tensor.memory.data(), 0, tensor.bytes);
    if (!tracks || buffer->storage->zeroed) tensor.memory.stop_tracking();
  }
}

Launch::Launch(Call& call, const KernelCode& code)
    : call(call), code(code), may_change(call.tensors.size() + 1), last_wanted(INT64_MAX) {
  const gpu::Kernel& kernel = *code.kernel;
  for (int axis = 0; axis < 3; ++axis) grid[axis] = std::max<int64_t>(0, code.grid[axis](call.values));
  if (blocks() == 0) return;
  if (grid[0] > INT32_MAX || grid[1] > 65535 || grid[2] > 65535) {
    throw KernelFault(
        describe(kernel.where, "error",
                 concat("the grid is (", join(grid),
                        "), but its first extent must be below 2^31, and its last two extents may be at most 65535")));
  }
  for (size_t number = 0; number < kernel.maps.size(); ++number) maps.push_back(bind(call, code, number));

  for (const Area* area : code.areas) {
    if (!area->written || area->storage->memory != ir::Memory::Global) continue;
    if (area->tensor < 0) {
      may_change.assign(may_change.size(), true);
      continue;
    }
    const Tensor& written = call.tensors[area->tensor];
    for (size_t i = 0; i < call.tensors.size(); ++i) {
      if (written.holds(call.tensors[i].address()) || call.tensors[i].holds(written.address())) may_change[i] = true;
    }
  }
}

int64_t Launch::program_blocks() const { return code.program_blocks ? (*code.program_blocks)(call.values) : blocks(); }

std::array<int64_t, 3> Launch::program_position(int64_t block) const {
  const std::optional<gpu::BlockMap>& map = code.kernel->block_map;
  if (!map) return position(block);
  ir::ExprMap<ir::Scalar> values;
  for (const auto& [argument, slot] : call.code.arguments) values[argument] = call.values[slot];
  values[map->number] = {DType::Int32, block};
  std::array<int64_t, 3> last{};
  for (const ir::Stmt& statement : map->lets) {
    const ir::Let& let = *statement->as<ir::Let>();
    const ir::Scalar value = values[let.var] = ir::evaluate(let.value, values).value_or(ir::Scalar{});
    last = {last[1], last[2], value.integer};
  }
  return last;
}

}  // namespace tilewright::sim
