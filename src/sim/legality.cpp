#include "sim/legality.h"

#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::sim {
namespace {

using namespace ir;

struct Rules {
  const Location& where;
  gpu::Chip chip;

  void rule(bool kept, std::string_view text) const {
    if (!kept) internal_error(describe(where, "error", concat("illegal on ", chip.name(), ": ", text)));
  }

  static bool in(const Element& element, Memory memory) { return element.buffer->memory() == memory; }
  static bool is_swizzle(int bytes) { return bytes == 0 || bytes == 32 || bytes == 64 || bytes == 128; }
  static bool is_float8(DType type) { return type == DType::Float8E4M3 || type == DType::Float8E5M2; }
  static bool is_byte(DType type) { return type == DType::Int8 || type == DType::UInt8; }
  static bool is_summable(DType type) {
    return type == DType::Float16 || type == DType::BFloat16 || type == DType::Float32;
  }

  void check_product(const Element& left, const Element& right, const Element& sum) const {
    const DType a = left.buffer->type;
    const DType b = right.buffer->type;
    rule(
        (a == b && is_summable(a)) || (is_byte(a) && is_byte(b)) || (is_float8(a) && is_float8(b) && chip.has_float8()),
        concat("tensor cores do not multiply ", a, " by ", b));
    rule(sum.buffer->type == (is_byte(a) ? DType::Int32 : DType::Float32) && in(sum, Memory::Local),
         "an accumulator is float32 registers, or int32 for integers");
  }

  void check_operand(const MatrixOperand& operand) const {
    rule(!operand.transposed || (bits(operand.start.buffer->type) == 16 && in(operand.start, Memory::Shared)),
         "wgmma transposes only 16-bit operands in shared memory");
    for (const int bytes : {operand.leading_bytes, operand.stride_bytes}) {
      rule(bytes >= 0 && bytes < 1 << 18 && bytes % 16 == 0, "a descriptor's offsets are multiples of 16 below 2^18");
    }
    rule(is_swizzle(operand.swizzle_bytes), "a swizzle spans 32, 64 or 128 bytes");
  }

  void operator()(const gpu::TensorMap& map) const {
    rule(!map.box.empty() && map.box.size() <= 5 && map.box.size() == map.buffer->rank(),
         "a tensor map has one to five axes");
    for (const int64_t extent : map.box) rule(extent >= 1 && extent <= 256, "a box has extents from 1 to 256");
    rule(bits(map.buffer->type) >= 8, "a tensor map's elements are whole bytes");
    const int64_t row = map.box.back() * bits(map.buffer->type) / 8;
    rule(row % 16 == 0, "a box's rows are multiples of 16 bytes");
    rule(is_swizzle(map.swizzle_bytes), "a swizzle spans 32, 64 or 128 bytes");
    // The driver also takes shorter rows, but the manual does not say where they land.
    rule(map.swizzle_bytes == 0 || row == map.swizzle_bytes, "a swizzled box's rows are as long as the swizzle's span");
  }

  void operator()(const Move& move) const {
    rule(is_power_of_two(move.bytes) && move.bytes <= 16, "an access has 1, 2, 4, 8 or 16 bytes");
    rule(!move.add || (in(move.to, Memory::Global) && is_summable(move.to.buffer->type)),
         "a vector sum goes to float32, float16 or bfloat16 in global memory");
  }

  void operator()(const AsyncCopy& copy) const {
    rule(copy.bytes == 4 || copy.bytes == 8 || copy.bytes == 16, "cp.async copies 4, 8 or 16 bytes");
    rule(in(copy.from, Memory::Global) && in(copy.to, Memory::Shared), "cp.async copies from global to shared memory");
  }

  void operator()(const MoveMatrix& move) const {
    rule(move.count == 1 || move.count == 2 || move.count == 4, "ldmatrix and stmatrix move 1, 2 or 4 matrices");
    rule(in(move.registers, Memory::Local) && in(move.row, Memory::Shared), "matrices move to or from shared memory");
    rule(!move.store || chip.architecture >= 90, "stmatrix");
  }

  void operator()(const Mma& mma) const {
    check_product(mma.a, mma.b, mma.c);
    rule(in(mma.a, Memory::Local) && in(mma.b, Memory::Local), "mma multiplies registers");
  }

  void operator()(const Wgmma& wgmma) const {
    rule(chip.is_hopper(), "wgmma");
    check_product(wgmma.a.start, wgmma.b.start, wgmma.c);
    check_operand(wgmma.a);
    check_operand(wgmma.b);
    rule(!in(wgmma.a.start, Memory::Global) && in(wgmma.b.start, Memory::Shared), "wgmma reads B from shared memory");
    const int step = is_byte(wgmma.a.start.buffer->type) && wgmma.n > 32 ? 16 : 8;
    rule(wgmma.n >= 8 && wgmma.n <= 256 && wgmma.n % step == 0, concat("wgmma with N = ", wgmma.n));
  }

  void operator()(const BulkCopy& copy) const {
    rule(chip.architecture >= 90, "a bulk copy");
    rule(in(copy.shared, Memory::Shared) && in(copy.global, Memory::Global),
         "a bulk copy joins global and shared memory");
    rule(!copy.add || !copy.barrier, "only a bulk store can add");
  }

  void operator()(const Mbarrier& operation) const {
    const bool counts_bytes =
        operation.kind == Mbarrier::Kind::Expect || operation.kind == Mbarrier::Kind::ArriveExpecting;
    rule(!counts_bytes || chip.architecture >= 90, "an mbarrier that counts bytes");
    rule(in(operation.barrier, Memory::Shared), "an mbarrier lies in shared memory");
  }

  void operator()(const SetRegisters& registers) const {
    rule(chip.is_hopper(), "setmaxnreg");
    rule(registers.count >= 24 && registers.count <= 256 && registers.count % 8 == 0,
         "setmaxnreg takes a multiple of 8 from 24 to 256");
  }

  void operator()(const WarpOp& op) const {
    rule(is_power_of_two(op.width) && op.width <= 32, "a shuffle's width is a power of two up to 32");
  }

  template <class Other>
  void operator()(const Other& /*statement*/) const {}
};

}  // namespace

void require_legal(const gpu::Kernel& kernel, gpu::Chip chip) {
  const Rules rules{kernel.where, chip};
  rules.rule(kernel.threads >= 1 && kernel.threads <= 1024, concat("a block of ", kernel.threads, " threads"));
  rules.rule(kernel.shared_bytes <= chip.shared_bytes(), concat(kernel.shared_bytes, " bytes of shared memory"));
  for (const gpu::SharedTile& tile : kernel.shared) {
    rules.rule(tile.offset >= 0 && tile.offset + tile.bytes <= kernel.shared_bytes,
               concat(tile.storage->name, " lies outside the block's shared memory"));
  }
  for (const gpu::TensorMap& map : kernel.maps) rules(map);
}

void require_legal(const StmtNode& statement, gpu::Chip chip) {
  std::visit(Rules{statement.where, chip}, statement.what);
}

}  // namespace tilewright::sim
