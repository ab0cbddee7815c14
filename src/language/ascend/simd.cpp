// Checks and records the operations of `T.simd`.
#include <algorithm>
#include <numbers>
#include <span>

#include "language/ascend/dialect.h"
#include "language/ascend/lanes.h"
#include "language/builder.h"

namespace tilewright::ascend {

using namespace ir;
using language::builder;
using language::refuse;
using Form = LaneOp::Form;

namespace {

bool is_address_in(const Value& value, Memory memory) {
  return value.defined() && value.expr.is(Op::Address) && value.expr->buffer->memory() == memory;
}
DType type_at(const Value& address) { return address.expr->buffer->type; }
std::string spelling(std::string_view name) { return concat("T.simd.", name.substr(0, name.find('.'))); }
std::string noun(DType type) { return type == DType::Bool ? "a mask" : concat("a register of ", type); }

void check_lane_type(DType type) {
  const bool is_narrow_float = is_float(type) && bits(type) < 16;
  if (bits(type) < 8 || bits(type) > 32 || is_narrow_float) refuse("registers of ", type, " are not supported");
}

bool admits(const LaneOp& op, DType type) {
  switch (op.types) {
    case LaneOp::Types::Floats: return is_float(type);
    case LaneOp::Types::Float32: return type == DType::Float32;
    case LaneOp::Types::Integers:
      return is_integer(type) && bits(type) != (op.results() == "W" ? 32 : op.results() == "N" ? 8 : 0);
    case LaneOp::Types::Words: return is_integer(type) && bits(type) == 32;
    case LaneOp::Types::Histogram: return type == DType::UInt16;
    case LaneOp::Types::Signed: return is_float(type) || is_signed(type);
    case LaneOp::Types::Mask: return type == DType::Bool;
    default: break;
  }
  const bool crosses_lanes = op.form == Form::Reduce || op.form == Form::Extreme || op.name == "vgather2" ||
                             op.form == Form::Scatter || op.name == "vld.E2B";
  return op.form == Form::Move || (type != DType::Bool && !(crosses_lanes && bits(type) == 8));
}

int position_in(std::span<const std::string_view> names, std::string_view name, std::string_view what) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) refuse(what, " '", name, "' is not supported\nhelp: use one of ", join(names));
  return static_cast<int>(found - names.begin());
}

void check_lane_bits(int64_t lane_bits) {
  if (lane_bits != 8 && lane_bits != 16 && lane_bits != 32) refuse("a lane has 8, 16 or 32 bits, not ", lane_bits);
}

Expr checked_operand(const LaneOp& op, size_t position, const Value& given, DType type) {
  const char kind = op.operands[position];
  const int mask_bits = op.form == Form::Tally ? 8 : op.form == Form::GatherBlocks ? 32 : bits(type);
  if (kind == 'm' && !given.defined()) return pattern_mask(mask_bits, "PAT_ALL").expr;
  const std::string role = concat("operand ", position + 1, " of ", spelling(op.name));
  if (kind == 'p') {
    if (is_address_in(given, Memory::Global)) {
      refuse("a SIMD function reaches only UB, but ", given.expr->buffer->name,
             " is in GM\nhelp: T.copy it to or from a T.alloc_shared tile, outside T.SimdVF");
    }
    if (!is_address_in(given, Memory::Shared)) refuse(role, " must be an element of a T.alloc_shared tile");
    const int alignment = op.alignment(type_at(given)), unit = alignment * 8 / bits(type_at(given));
    const Element start = language::pinned(given.expr->element());
    if (builder().proves(ne(offset_of(start) % unit, 0))) {
      refuse(spelling(op.name), " needs a multiple of ", alignment, " bytes, and ", start, " is not at one\n",
             "help: start at a multiple of ", unit, " elements");
    }
    return address_of(start);
  }
  if (std::string_view("shunc").find(kind) != std::string_view::npos) {
    if (!given.defined() || given.expr.is(Op::Address)) refuse(role, " must be a scalar");
    if (kind == 'c') return language::static_integer(given, role);
    const DType wanted = kind == 's' ? type : kind == 'h' ? DType::Int16 : kind == 'u' ? DType::UInt16 : DType::UInt32;
    return builder().pin(language::convert(given, wanted).expr, "value");
  }
  const DType wanted = kind == 'm'   ? DType::Bool
                       : kind == 'v' ? type
                       : kind == 'b' ? DType::UInt8
                       : kind == 'x' ? DType::UInt32
                                     : integer_type(bits(type), kind == 'w');
  if (!is_address_in(given, Memory::Local)) refuse(role, " must be ", noun(wanted));
  if (type_at(given) != wanted) {
    refuse(role, " must be ", noun(wanted), ", not ", noun(type_at(given)), "\nhelp: use T.simd.vcvt or T.reinterpret");
  }
  return given.expr;
}

DType result_type(const LaneOp& op, char kind, DType type) {
  if (kind == 'm') return DType::Bool;
  if (kind != 'v')
    return kind == 'W' ? integer_type(2 * bits(type), is_signed(type)) : integer_type(bits(type) / 2, false);
  const bool widens = op.name.ends_with("add") && op.form == Form::Reduce && is_integer(type);
  return widens ? integer_type(32, is_signed(type)) : type;
}

// "UNPK_B16" is the variant UNPK, for lanes of 16 bits.
std::pair<std::string_view, std::string_view> split_distribution(std::string_view name) {
  const size_t end = std::min(name.find("_B"), name.size());
  return {name.substr(0, end), name.substr(std::min(end + 2, name.size()))};
}

}  // namespace

Value new_register(DType type) {
  expect_region(Region::Simd, "T.simd");
  if (builder().inside(language::Scope::Kind::Parallel)) {
    refuse("T.simd works on whole registers, so it cannot be inside T.Parallel\nhelp: use T.serial");
  }
  check_lane_type(type);
  const int lanes = register_bytes * 8 / bits(type);
  return address_of({language::allocate(Memory::Local, {lanes}, type, type == DType::Bool ? "mask" : "lanes"), {0}});
}

Value reinterpret_register(const Value& source, DType type) {
  check_lane_type(type);
  if (type == DType::Bool || type_at(source) == DType::Bool) refuse("a mask cannot be reinterpreted");
  return address_of({language::alias(source.expr->buffer, {register_bytes * 8 / bits(type)}, type), {0}});
}

Values lane_operation(std::string_view name, Values operands, std::optional<DType> given_type) {
  expect_region(Region::Simd, spelling(name));
  const LaneOp* op = lane_op_named(name);
  if (!op)
    refuse(spelling(name), " does not support '", name.substr(name.find('.') + 1),
           "'\nhelp: docs/ascend.md lists what it does");
  require(operands.size() == op->operands.size(), "a lane operation has the wrong number of operands");

  DType type = given_type.value_or(DType::Bool);
  size_t leading = op->operands.find('v');
  if (leading == std::string_view::npos) leading = op->operands.find('p');
  if (leading != std::string_view::npos) {
    const Value& operand = operands[leading];
    if (!operand.defined() || !operand.expr.is(Op::Address))
      refuse("operand ", leading + 1, " of ", spelling(name), " must be a register");
    type = type_at(operand);
  }
  check_lane_type(type);
  if (!admits(*op, type)) refuse(spelling(name), " cannot work on ", noun(type));
  if (op->form == Form::Count) check_lane_bits(language::static_integer(operands[1], "a mask's width"));

  Exprs arguments;
  for (size_t i = 0; i < operands.size(); ++i) arguments.push_back(checked_operand(*op, i, operands[i], type));
  Values results;
  for (const char kind : op->results()) {
    const Value result = new_register(given_type.value_or(result_type(*op, kind, type)));
    arguments.insert(arguments.begin() + std::ssize(results), result.expr);
    results.push_back(result);
  }
  builder().emit(call_of(*op, std::move(arguments)));
  return results;
}

// The hardware flushes subnormals, so those cases are computed at another scale.
Value keeping_subnormals(std::string_view name, const Value& x, const Value& given_mask) {
  expect_region(Region::Simd, spelling(name));
  if (!is_address_in(x, Memory::Local) || type_at(x) != DType::Float32)
    refuse("precision=\"ftz_false\" needs a register of float32\nhelp: use T.simd.vcvt");
  const Value mask = given_mask.defined() ? given_mask : pattern_mask(32, "PAT_ALL");
  const auto run = [&](std::string_view op, Values operands) {
    operands.push_back(mask);
    return lane_operation(op, operands)[0];
  };
  const bool is_power = name == "vexp";
  const Value scaled = run(name, {run("vmuls", {x, is_power ? 0.5 : 0x1p24})});
  const Value small = is_power        ? run("vmul", {scaled, scaled})
                      : name == "vln" ? run("vadds", {scaled, -24 * std::numbers::ln2})
                                      : run("vmuls", {scaled, 0x1p-12});
  return lane_operation("vsel", {small, run(name, {x}), run("vcmps.lt", {x, is_power ? -87.0 : 0x1p-126})})[0];
}

Value pattern_mask(int lane_bits, std::string_view pattern) {
  check_lane_bits(lane_bits);
  std::vector<std::string_view> names;
  for (const auto& each : patterns) names.push_back(each.name);
  return lane_operation("pset", {lane_bits, position_in(names, pattern, "the pattern")})[0];
}

Value convert_lanes(const Value& source, DType type, const Value& mask, std::string_view rounding, bool saturate,
                    int part) {
  expect_region(Region::Simd, "T.simd.vcvt");
  if (!is_address_in(source, Memory::Local)) refuse("T.simd.vcvt converts a register\nhelp: for a scalar, use T.cast");
  const DType from = type_at(source);
  const auto options = conversion_options(from, type);
  if (is_float(type) && bits(type) < 16) refuse("registers of ", type, " are not supported");
  if (!options) refuse("T.simd.vcvt cannot convert ", from, " to ", type, "\nhelp: go by way of another type");
  const auto takes = [&](char option) { return options->find(option) != std::string_view::npos; };
  const int mode = takes('r') ? position_in(rounding_names, rounding, "the rounding") : 0;
  if (static_cast<Rounding>(mode) == Rounding::Odd && (from != DType::Float32 || type != DType::Float16))
    refuse("ROUND_O goes only from float32 to float16\nhelp: use ROUND_R");
  const int narrower = std::min(bits(from), bits(type)), parts = std::max(bits(from), bits(type)) / narrower;
  if (parts > 1 && (part < 0 || part >= parts)) refuse("part must be from 0 to ", parts - 1, ", not ", part);
  const Value active = mask.defined() ? mask : pattern_mask(narrower, "PAT_ALL");
  return lane_operation("vcvt", {source, active, mode, saturate && takes('s') ? 1 : 0, parts > 1 ? part : 0}, type)[0];
}

Values load_lanes(std::string_view name, const Slice& start, std::string_view distribution) {
  const auto [variant, width] = split_distribution(distribution);
  const DType type = start.buffer()->type;
  const LaneOp* op = lane_op_named(concat(name, '.', variant));
  if (op && variant != "NORM" && ((!width.empty() && width != to_text(bits(type))) || bits(type) * op->number > 32)) {
    refuse(distribution, " cannot load ", type, "\nhelp: T.view the tile as a type of that width");
  }
  return lane_operation(concat(name, '.', variant), {language::address_of(start)});
}

void store_lanes(const Slice& start, const Value& source, const Value& mask, std::string_view distribution) {
  const auto [variant, width] = split_distribution(distribution);
  const LaneOp* op = lane_op_named(concat("vsts.", variant));
  Values operands = {language::address_of(start), source, mask};
  if (op && is_address_in(source, Memory::Local)) {
    if (op->number > 0) {  // packing goes by the suffix, whatever the register holds
      if (width != "32" && (width != "16" || op->number > 2))
        refuse("T.simd.vsts does not support '", distribution, "'");
      operands[1] = reinterpret_register(source, width == "32" ? DType::UInt32 : DType::UInt16);
    } else if (bits(type_at(source)) != bits(start.buffer()->type)) {
      refuse("cannot store ", noun(type_at(source)), " in ", start.buffer()->name, ", which holds ",
             start.buffer()->type, "\nhelp: use T.simd.vcvt, or a PK distribution");
    }
    operands.resize(op->operands.size());
  } else if (op) {
    refuse("T.simd.vsts stores a register\nhelp: make one with T.simd.vdup");
  }
  lane_operation(concat("vsts.", variant), operands);
}

void memory_fence(std::string_view kind) { lane_operation("mem_bar", {position_in(fence_names, kind, "the barrier")}); }

}  // namespace tilewright::ascend
