// The operations of `T.simd`: what each takes, what it means, and what Ascend C calls it.
//
// A mask has one bit for each byte of a register, and a lane is active if the bit of its first byte is set. A call's
// arguments are the addresses of its results, if it has any, and then its operands.
#pragma once

#include "analysis/effects.h"

namespace tilewright::ascend {

struct LaneOp {
  enum class Form : uint8_t {
    Lanewise,  // `meaning` of the operands, or zero in an inactive lane
    InPlace,   // the same, where the first operand is also the result
    Double,    // `meaning` has 64 bits: a carry and a sum, or the halves of a product
    Compare,   // a mask of `meaning`
    Select,
    Pattern,        // (lane bits, pattern)
    Count,          // (count, lane bits)
    Ramp,           // `meaning` of (start, lane)
    Spread,         // each lane takes the one that `meaning` of (lane, lanes) names
    Permute,        // the same, or zero if that is negative, counting on through all results and through all operands;
                    // a lane of a mask has `number` bits
    Squeeze,        // the active lanes, and then zeros
    Rank,           // in place: how many lanes before each are active
    Tally,          // in place: adds how many active bytes stand in `meaning` to (lane + `number`)
    Reduce,         // `meaning` folds a tree of neighbours, down to `number` results, or by one level if that is 0
    Extreme,        // the same down to one, with the place of its first occurrence
    Convert,        // (source, mask, rounding, saturate, part)
    Load,           // as Spread, from UB; with a `number`, the elements lie that many lanes apart
    Store,          // with a `number`, only that fraction of each lane
    StoreOne,       //
    Gather,         // from UB or from a register
    Scatter,        //
    GatherBlocks,   // 32 bytes from each of eight offsets
    ScatterBlocks,  // (address, source, stride, start, mask), in blocks of 32 bytes
    LoadMask,       // each bit is the one in UB that `meaning` of (bit) names
    StoreMask,      // every `number`th bit
    Move,           //
    Fence,          // (kind)
  };
  enum class Types : uint8_t { Any, Floats, Float32, Integers, Words, Signed, Histogram, Mask };

  std::string_view name;  // with a variant after a dot
  std::string_view vendor;
  Form form;
  // v: a register, s: a scalar of its type, m: a mask, p: an address in UB, i and w: an unsigned and a signed register
  // of that width, b and x: a register of uint8 and of uint32, h: an int16, u: a uint16, n: a uint32, c: a constant
  std::string_view operands;
  Types types = Types::Any;
  ir::Expr (*meaning)(const ir::Exprs&) = nullptr;
  int number = 0;
  // v: a register of the operands' type, m: a mask, W and N: integers of twice and half the width
  std::string_view unusual_results = {};

  std::string_view results() const;
  // Of its address in UB, in bytes.
  int alignment(DType type) const;
  // The most bytes that it touches from that address on, or 0 if its operands decide.
  int reach(DType type) const;
  bool stores() const { return operands.starts_with("pv"); }
};

const LaneOp* lane_op_named(std::string_view name);
const LaneOp* lane_op_of(const ir::Stmt& statement);
ir::Call call_of(const LaneOp& op, ir::Exprs arguments);
analysis::StorageSet registers_in(const ir::Block& block);

// The lanes of a pattern are every `step`th of the first `count`. A negative count is a fraction of all.
struct Pattern {
  std::string_view name;
  int count;
  int step = 1;
};
constexpr Pattern patterns[] = {{"PAT_ALL", -1},   {"PAT_H", -2},    {"PAT_Q", -4},     {"PAT_M3", -1, 3},
                                {"PAT_M4", -1, 4}, {"PAT_ALLF", 0},  {"PAT_VL1", 1},    {"PAT_VL2", 2},
                                {"PAT_VL3", 3},    {"PAT_VL4", 4},   {"PAT_VL8", 8},    {"PAT_VL16", 16},
                                {"PAT_VL32", 32},  {"PAT_VL64", 64}, {"PAT_VL128", 128}};

enum class Rounding : uint8_t { Even, Away, Zero, Floor, Ceiling, Odd };
constexpr std::string_view rounding_names[] = {"ROUND_R", "ROUND_A", "ROUND_Z", "ROUND_F", "ROUND_C", "ROUND_O"};
constexpr std::string_view fence_names[] = {"VST_VLD", "VST_VST", "VLD_VST", "VV_ALL", "VS_ALL", "SV_ALL"};
ir::Call fence_call(std::string_view name);

// The options that a conversion takes, in Ascend C's order: r for rounding, s for saturation, p for the part. Nothing
// if the hardware has no such conversion.
std::optional<std::string_view> conversion_options(DType from, DType to);

DType integer_type(int bits, bool is_signed);

}  // namespace tilewright::ascend
