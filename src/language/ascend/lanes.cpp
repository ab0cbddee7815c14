#include "language/ascend/lanes.h"

#include <algorithm>

#include "ir/traverse.h"
#include "language/ascend/hardware.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

using enum LaneOp::Form;
using Types = LaneOp::Types;
using X = const Exprs&;

constexpr std::string_view prefix = "ascend.";

Expr zero_like(const Expr& x) { return integer(0, x->type); }
Expr times(const Expr& a, const Expr& b) { return make(is_float(a->type) ? Op::MulUnfused : Op::Mul, {a, b}); }
Expr times_plus(const Expr& a, const Expr& b, const Expr& c) {
  return is_float(a->type) ? make(Op::Fma, {a, b, c}) : a * b + c;
}

Expr flushed(const Expr& x) {
  const Expr smallest = real(x->type == DType::Float16 ? 0x1p-14 : 0x1p-126, x->type);
  return select(make(Op::Abs, {x}) < smallest, make(Op::Copysign, {zero_like(x), x}), x);
}

// A NaN wins, and +0 lies above -0.
template <bool Greatest>
Expr extreme(X x) {
  const Expr &a = x[0], &b = x[1];
  if (!is_float(a->type)) return Greatest ? maximum(a, b) : minimum(a, b);
  const DType word = integer_type(bits(a->type), false);
  const Expr tie = bitcast(make(Greatest ? Op::BitAnd : Op::BitOr, {bitcast(a, word), bitcast(b, word)}), a->type);
  return select(Greatest ? a > b : a < b, a, select(eq(a, b), tie, select(ne(a, a), a, b)));
}

template <Op op>
Expr plain(X x) {
  return make(op, x);
}
template <Op op>
Expr flushing(X x) {
  return make(op, {flushed(x[0])});
}
// e^x is subnormal just where x is below this, so the power need not be computed twice.
Expr exponential(const Expr& x) {
  const double least = x->type == DType::Float16 ? -9.703125 : -87.33654022216797;
  return select(x < real(least, x->type), zero_like(x), make(Op::Exp, {x}));
}
// A negative distance shifts the other way.
template <bool Left>
Expr shift(X x) {
  const Expr distance = Left ? cast(x[1], DType::Int32) : 0 - cast(x[1], DType::Int32);
  const int width = bits(x[0]->type);
  const auto by = [&](Op op, const Expr& count) {
    return make(op, {x[0], cast(minimum(count, width - 1), x[0]->type)});
  };
  const Expr gone = is_signed(x[0]->type) ? distance >= width : make(Op::Abs, {distance}) >= width;
  return select(gone, zero_like(x[0]), select(distance >= 0, by(Op::Shl, distance), by(Op::Shr, 0 - distance)));
}
Expr product_of(X x) { return times(x[0], x[1]); }
Expr leaky(X x) { return select(x[0] >= zero_like(x[0]), x[0], times(x[0], x[1])); }
Expr greater(X x) { return x[0] > x[1]; }
Expr not_less(X x) { return x[0] >= x[1]; }
Expr first(X x) { return x[0]; }
Expr lowest(X /*x*/) { return 0; }

Expr unsigned_long(const Expr& x) { return cast(cast(x, DType::UInt32), DType::UInt64); }
// A difference adds the complement, so its carry says that nothing was borrowed.
template <bool Subtracts>
Expr with_carry(X x) {
  const Expr carry = x.size() > 2 ? x[2] : boolean(Subtracts);
  return unsigned_long(x[0]) + unsigned_long(Subtracts ? make(Op::BitNot, {x[1]}) : x[1]) + unsigned_long(carry);
}
Expr long_product(X x) {
  const DType type = integer_type(64, is_signed(x[0]->type));
  return cast(x[0], type) * cast(x[1], type);
}

Expr interleaved(X x) { return x[0] / 2 + x[0] % 2 * x[1]; }
Expr separated(X x) { return x[0] % x[1] * 2 + x[0] / x[1]; }
Expr packed_low(X x) { return select(x[0] * 2 < x[1], x[0] * 2, -1); }
Expr packed_high(X x) { return x[0] * 2 - x[1]; }
template <int Half>
Expr spaced(X x) {
  return select(eq(x[0] % 2, 0), (x[0] + Half * x[1]) / 2, -1);
}
Expr halved(X x) { return x[0] / 2; }
Expr doubled(X x) { return x[0] * 2; }

// clang-format off
constexpr LaneOp table[] = {
    {"vadd",    "asc_add",        Lanewise, "vvm", Types::Any,      plain<Op::Add>},
    {"vadds",   "asc_add_scalar", Lanewise, "vsm", Types::Any,      plain<Op::Add>},
    {"vsub",    "asc_sub",        Lanewise, "vvm", Types::Any,      plain<Op::Sub>},
    {"vmul",    "asc_mul",        Lanewise, "vvm", Types::Any,      product_of},
    {"vmuls",   "asc_mul_scalar", Lanewise, "vsm", Types::Any,      product_of},
    {"vdiv",    "asc_div",        Lanewise, "vvm", Types::Floats,   [](X x) { return flushed(flushed(x[0]) / flushed(x[1])); }},
    {"vmax",    "asc_max",        Lanewise, "vvm", Types::Any,      extreme<true>},
    {"vmaxs",   "asc_max_scalar", Lanewise, "vsm", Types::Any,      extreme<true>},
    {"vmin",    "asc_min",        Lanewise, "vvm", Types::Any,      extreme<false>},
    {"vmins",   "asc_min_scalar", Lanewise, "vsm", Types::Any,      extreme<false>},
    {"vand",    "asc_and",        Lanewise, "vvm", Types::Integers, plain<Op::BitAnd>},
    {"vor",     "asc_or",         Lanewise, "vvm", Types::Integers, plain<Op::BitOr>},
    {"vxor",    "asc_xor",        Lanewise, "vvm", Types::Integers, plain<Op::BitXor>},
    {"vnot",    "asc_not",        Lanewise, "vm",  Types::Integers, plain<Op::BitNot>},
    {"vshl",    "asc_shiftleft",  Lanewise, "vwm", Types::Integers, shift<true>},
    {"vshr",    "asc_shiftright", Lanewise, "vwm", Types::Integers, shift<false>},
    {"vshls",   "asc_shiftleft_scalar",  Lanewise, "vhm", Types::Integers, shift<true>},
    {"vshrs",   "asc_shiftright_scalar", Lanewise, "vhm", Types::Integers, shift<false>},
    {"vabs",    "asc_abs",        Lanewise, "vm",  Types::Signed,   plain<Op::Abs>},
    {"vneg",    "asc_neg",        Lanewise, "vm",  Types::Signed,   plain<Op::Neg>},
    {"vabsdif", "asc_abs_sub",    Lanewise, "vvm", Types::Floats,   [](X x) { return make(Op::Abs, {x[0] - x[1]}); }},
    {"vrelu",   "asc_relu",       Lanewise, "vm",  Types::Signed,   [](X x) { return extreme<true>({x[0], zero_like(x[0])}); }},
    {"vlrelu",  "asc_leakyrelu",  Lanewise, "vsm", Types::Floats,   leaky},
    {"vprelu",  "asc_prelu",      Lanewise, "vvm", Types::Floats,   leaky},
    {"vexp",    "asc_exp",        Lanewise, "vm",  Types::Floats,   [](X x) { return exponential(x[0]); }},
    {"vexpdif", "asc_exp_sub",    Lanewise, "vvm", Types::Float32,  [](X x) { return exponential(x[0] - x[1]); }},
    {"vln",     "asc_ln",         Lanewise, "vm",  Types::Floats,   flushing<Op::Log>},
    {"vsqrt",   "asc_sqrt",       Lanewise, "vm",  Types::Floats,   flushing<Op::Sqrt>},
    {"vdup",    "asc_duplicate_scalar", Lanewise, "sm", Types::Any, first},
    {"vmula",   "asc_mula",       InPlace,  "vvvm", Types::Any,     [](X x) { return times_plus(x[1], x[2], x[0]); }},
    {"vmadd",   "asc_madd",       InPlace,  "vvvm", Types::Floats,  [](X x) { return times_plus(x[0], x[1], x[2]); }},
    {"vaxpy",   "asc_axpy",       InPlace,  "vvsm", Types::Floats,  [](X x) { return times_plus(x[1], x[2], x[0]); }},
    {"vaddc",   "asc_add",        Double,   "vvm",  Types::Words,   with_carry<false>, 0, "mv"},
    {"vaddcs",  "asc_addc",       Double,   "vvmm", Types::Words,   with_carry<false>, 0, "mv"},
    {"vsubc",   "asc_sub",        Double,   "vvm",  Types::Words,   with_carry<true>,  0, "mv"},
    {"vsubcs",  "asc_subc",       Double,   "vvmm", Types::Words,   with_carry<true>,  0, "mv"},
    {"vmull",   "asc_mull",       Double,   "vvm",  Types::Words,   long_product,      0, "vv"},

    {"vcmp.eq", "asc_eq", Compare, "vvm", Types::Any, plain<Op::Eq>}, {"vcmps.eq", "asc_eq_scalar", Compare, "vsm", Types::Any, plain<Op::Eq>},
    {"vcmp.ne", "asc_ne", Compare, "vvm", Types::Any, plain<Op::Ne>}, {"vcmps.ne", "asc_ne_scalar", Compare, "vsm", Types::Any, plain<Op::Ne>},
    {"vcmp.lt", "asc_lt", Compare, "vvm", Types::Any, plain<Op::Lt>}, {"vcmps.lt", "asc_lt_scalar", Compare, "vsm", Types::Any, plain<Op::Lt>},
    {"vcmp.le", "asc_le", Compare, "vvm", Types::Any, plain<Op::Le>}, {"vcmps.le", "asc_le_scalar", Compare, "vsm", Types::Any, plain<Op::Le>},
    {"vcmp.gt", "asc_gt", Compare, "vvm", Types::Any, greater},       {"vcmps.gt", "asc_gt_scalar", Compare, "vsm", Types::Any, greater},
    {"vcmp.ge", "asc_ge", Compare, "vvm", Types::Any, not_less},      {"vcmps.ge", "asc_ge_scalar", Compare, "vsm", Types::Any, not_less},
    {"vsel",    "asc_select", Select, "vvm"},

    {"pset",        "asc_create_mask_b", LaneOp::Form::Pattern, "cc", Types::Mask},
    {"update_mask", "tw_first_lanes",    Count,    "nc",  Types::Mask},
    {"pand",        "asc_and",           Lanewise, "vvm", Types::Mask, plain<Op::BitAnd>},
    {"por",         "asc_or",            Lanewise, "vvm", Types::Mask, plain<Op::BitOr>},
    {"pxor",        "asc_xor",           Lanewise, "vvm", Types::Mask, plain<Op::BitXor>},
    {"pnot",        "asc_not",           Lanewise, "vm",  Types::Mask, plain<Op::Not>},
    {"psel",        "asc_select",        Select,   "vvm", Types::Mask},
    {"ppack.LOWER",    "asc_pack_to_low",  Permute, "v",  Types::Mask, packed_low},
    {"ppack.HIGHER",   "asc_pack_to_high", Permute, "v",  Types::Mask, packed_high},
    {"punpack.LOWER",  "asc_unpack_lower", Permute, "v",  Types::Mask, spaced<0>},
    {"punpack.HIGHER", "asc_unpack_upper", Permute, "v",  Types::Mask, spaced<1>},
    {"pintlv.8",       "asc_intlv_b8",     Permute, "vv", Types::Mask, interleaved, 1, "vv"},
    {"pintlv.16",      "asc_intlv_b16",    Permute, "vv", Types::Mask, interleaved, 2, "vv"},
    {"pintlv.32",      "asc_intlv_b32",    Permute, "vv", Types::Mask, interleaved, 4, "vv"},
    {"pdintlv.8",      "asc_deintlv_b8",   Permute, "vv", Types::Mask, separated,   1, "vv"},
    {"pdintlv.16",     "asc_deintlv_b16",  Permute, "vv", Types::Mask, separated,   2, "vv"},
    {"pdintlv.32",     "asc_deintlv_b32",  Permute, "vv", Types::Mask, separated,   4, "vv"},

    {"vintlv",         "asc_intlv",        Permute, "vv", Types::Any,      interleaved, 0, "vv"},
    {"vdintlv",        "asc_deintlv",      Permute, "vv", Types::Any,      separated,   0, "vv"},
    {"vpack.LOWER",    "asc_pack_to_low",  Permute, "v",  Types::Integers, packed_low,  0, "N"},
    {"vpack.HIGHER",   "asc_pack_to_high", Permute, "v",  Types::Integers, packed_high, 0, "N"},
    {"vunpack.LOWER",  "asc_unpack_lower", Permute, "v",  Types::Integers, first,       0, "W"},
    {"vunpack.HIGHER", "asc_unpack_upper", Permute, "v",  Types::Integers, plain<Op::Add>, 0, "W"},
    {"vsqz",           "asc_squeeze",      Squeeze, "vm"},
    {"vusqz",          "asc_unsqueeze",    Rank,    "vm", Types::Integers},
    {"dhistv2.0", "asc_frequency_histogram_bin0",  Tally, "vbm", Types::Histogram, plain<Op::Eq>, 0},
    {"dhistv2.1", "asc_frequency_histogram_bin1",  Tally, "vbm", Types::Histogram, plain<Op::Eq>, 128},
    {"chistv2.0", "asc_cumulative_histogram_bin0", Tally, "vbm", Types::Histogram, plain<Op::Le>, 0},
    {"chistv2.1", "asc_cumulative_histogram_bin1", Tally, "vbm", Types::Histogram, plain<Op::Le>, 128},

    {"vci.INC_ORDER",     "asc_arange",               Ramp,    "s",  Types::Signed, plain<Op::Add>},
    {"vci.DEC_ORDER",     "asc_arange_descend",       Ramp,    "s",  Types::Signed, plain<Op::Sub>},
    {"vdupv.POS_LOWEST",  "asc_duplicate",            Spread,  "vm", Types::Any,    lowest},
    {"vdupv.POS_HIGHEST", "asc_duplicate_highest",    Spread,  "vm", Types::Any,    [](X x) { return x[1] - 1; }},
    {"vselr",             "asc_gather",               Gather,  "vi"},
    {"vcadd",             "asc_reduce_sum",           LaneOp::Form::Reduce, "vm", Types::Any,    plain<Op::Add>, 1},
    {"vcgadd",            "asc_reduce_sum_datablock", LaneOp::Form::Reduce, "vm", Types::Any,    plain<Op::Add>, 8},
    {"vcgmax",            "asc_reduce_max_datablock", LaneOp::Form::Reduce, "vm", Types::Any,    extreme<true>,  8},
    {"vcgmin",            "asc_reduce_min_datablock", LaneOp::Form::Reduce, "vm", Types::Any,    extreme<false>, 8},
    {"vcpadd",            "asc_pair_reduce_sum",      LaneOp::Form::Reduce, "vm", Types::Floats, plain<Op::Add>},
    {"vcmax",             "asc_reduce_max",           Extreme, "vm", Types::Any,    extreme<true>,  1},
    {"vcmin",             "asc_reduce_min",           Extreme, "vm", Types::Any,    extreme<false>, 1},
    {"vcvt",              "vcvt",                     Convert, "vmccc"},

    {"vld.NORM",   "asc_loadalign",               Load, "p", Types::Any, first},
    {"vld.BRC",    "asc_loadalign_brc_elem",      Load, "p", Types::Any, lowest},
    {"vld.UNPK",   "asc_loadalign_unpack",        Load, "p", Types::Any, first, 2},
    {"vld.UNPK4",  "asc_loadalign_unpack4",       Load, "p", Types::Any, first, 4},
    {"vld.US",     "asc_loadalign_upsample",      Load, "p", Types::Any, halved},
    {"vld.DS",     "asc_loadalign_downsample",    Load, "p", Types::Any, doubled},
    {"vld.BLK",    "asc_loadalign_brc_datablock", Load, "p", Types::Any, [](X x) { return x[0] % (x[1] / 8); }},
    {"vld.E2B",    "asc_loadalign_brc_elem2datablock", Load, "p", Types::Any, [](X x) { return x[0] / (x[1] / 8); }},
    {"vld2.DINTLV", "asc_loadalign_deintlv",      Permute,  "p", Types::Any, separated, 0, "vv"},
    {"pld.NORM",   "asc_loadalign",               LoadMask, "p", Types::Any, first,   0, "m"},
    {"pld.US",     "asc_loadalign_upsample",      LoadMask, "p", Types::Any, halved,  0, "m"},
    {"pld.DS",     "asc_loadalign_downsample",    LoadMask, "p", Types::Any, doubled, 0, "m"},
    {"pst.NORM",   "asc_storealign",              StoreMask, "pv", Types::Mask, nullptr, 1},
    {"pst.PK",     "asc_storealign_pack",         StoreMask, "pv", Types::Mask, nullptr, 2},
    {"vsts.NORM",  "asc_storealign",              LaneOp::Form::Store, "pvm"},
    {"vsts.PK",    "asc_storealign_pack",         LaneOp::Form::Store, "pvm", Types::Any, nullptr, 2},
    {"vsts.PK4",   "asc_storealign_pack_quarter", LaneOp::Form::Store, "pvm", Types::Any, nullptr, 4},
    {"vsts.ONEPT", "asc_storealign_1st",          StoreOne, "pv"},
    {"vgather2",   "asc_gather",                  Gather,   "pim"},
    {"vscatter",   "asc_scatter",                 Scatter,  "pvim"},
    {"vgatherb",   "asc_gather_datablock",        GatherBlocks,  "pxm"},
    {"vsstb",      "asc_storealign",              ScatterBlocks, "pvuum"},
    {"mem_bar",    "asc_mem_bar",                 LaneOp::Form::Fence, "c", Types::Mask},
    {"move",       "",                            LaneOp::Form::Move,  "vv"},
};
// clang-format on

struct Conversion {
  DType from;
  DType to;
  std::string_view options;
};
using enum DType;
constexpr Conversion conversions[] = {
    {Float32, Int32, "rs"},   {Float32, Int16, "rsp"}, {Float32, Float16, "rsp"}, {Float32, BFloat16, "rsp"},
    {Float16, Int32, "rp"},   {Float16, Int16, "rs"},  {Float16, Int8, "rsp"},    {Float16, UInt8, "rsp"},
    {Float16, BFloat16, "r"}, {Float16, Float32, "p"}, {BFloat16, Int32, "rsp"},  {BFloat16, Float16, "sr"},
    {BFloat16, Float32, "p"}, {Int8, Float16, "p"},    {UInt8, Float16, "p"},     {Int16, Float16, "r"},
    {Int16, Float32, "p"},    {Int32, Float32, "r"},   {Int32, Int16, "sp"},      {Int32, UInt16, "sp"},
    {Int32, UInt8, "sp"},     {UInt32, Int16, "sp"},   {UInt32, UInt16, "sp"},    {UInt32, UInt8, "sp"},
    {Int16, Int32, "p"},      {Int16, UInt32, "p"},    {Int16, UInt8, "sp"},      {UInt16, UInt32, "p"},
    {UInt16, UInt8, "sp"},    {Int8, Int16, "p"},      {Int8, Int32, "p"},        {UInt8, UInt16, "p"},
    {UInt8, UInt32, "p"}};

}  // namespace

std::string_view LaneOp::results() const {
  constexpr Form without[] = {InPlace, Rank,          Tally,     Form::Store, StoreOne,
                              Scatter, ScatterBlocks, StoreMask, Form::Move,  Form::Fence};
  if (std::find(std::begin(without), std::end(without), form) != std::end(without)) return "";
  return !unusual_results.empty() ? unusual_results : form == Compare ? "m" : "v";
}

int LaneOp::alignment(DType type) const {
  const int element = bits(type) / 8;
  if (form == StoreOne || name == "vld.BRC") return element;
  return name == "vld.E2B" ? 8 * element : name == "pld.US" || name == "pst.PK" ? 16 : 32;
}

int LaneOp::reach(DType type) const {
  if (form == Gather || form == Scatter || form == GatherBlocks || form == ScatterBlocks) return 0;
  if (form == StoreOne || name == "vld.BRC") return bits(type) / 8;
  if (form == Permute || name == "vld.DS") return 2 * register_bytes;
  return register_bytes / std::max(number, 1);
}

const LaneOp* lane_op_named(std::string_view name) {
  for (const LaneOp& op : table) {
    if (op.name == name) return &op;
  }
  return nullptr;
}

const LaneOp* lane_op_of(const Stmt& statement) {
  const auto* call = statement->as<Call>();
  return call && call->name.starts_with(prefix) ? lane_op_named(call->name.substr(prefix.size())) : nullptr;
}

Call call_of(const LaneOp& op, Exprs arguments) { return {concat(prefix, op.name), std::move(arguments)}; }

Call fence_call(std::string_view name) {
  const int64_t kind = std::find(std::begin(fence_names), std::end(fence_names), name) - fence_names;
  return call_of(*lane_op_named("mem_bar"), {kind});
}

analysis::StorageSet registers_in(const Block& block) {
  analysis::StorageSet registers;
  walk(block, [&](const Stmt& statement) {
    if (!lane_op_of(statement)) return;
    for (const Expr& argument : statement->as<Call>()->arguments) {
      const bool is_register = argument.is(Op::Address) && argument->buffer->memory() == Memory::Local;
      if (is_register) registers.insert(argument->buffer->storage);
    }
  });
  return registers;
}

std::optional<std::string_view> conversion_options(DType from, DType to) {
  for (const Conversion& each : conversions) {
    if (each.from == from && each.to == to) return each.options;
  }
  return std::nullopt;
}

DType integer_type(int bits, bool is_signed) { return *dtype_named(concat(is_signed ? "int" : "uint", bits)); }

}  // namespace tilewright::ascend
