#include "ascend/native/lane_loops.h"

#include <algorithm>

#include "language/ascend/program.h"
#include "support/numbers.h"

namespace tilewright::ascend {

using namespace ir;
using Form = LaneOp::Form;

namespace {

DType type_at(const Expr& address) { return address->buffer->type; }
DType word(int bits) { return integer_type(bits, false); }
int lanes_of(int lane_bits) { return register_bytes * 8 / lane_bits; }
Expr or_zero(const Expr& condition, const Expr& value) { return select(condition, value, integer(0, value->type)); }

Expr rounded(const Expr& x, Rounding mode) {
  switch (mode) {
    case Rounding::Even: return make(Op::Round, {x});
    case Rounding::Floor: return make(Op::Floor, {x});
    case Rounding::Ceiling: return make(Op::Ceil, {x});
    case Rounding::Zero: return x;
    default: break;
  }
  const Expr whole = make(Op::Trunc, {x});
  return select(make(Op::Abs, {x - whole}) >= real(0.5, x->type), whole + make(Op::Copysign, {real(1, x->type), x}),
                whole);
}

// Picks between the two values of `type` that lie around x, whose bits are consecutive.
Expr to_float(const Expr& x, DType type, Rounding mode) {
  const Expr nearest = cast(x, type);
  if (mode == Rounding::Even) return nearest;
  const Expr exact = cast(x, DType::Float64), one = integer(1, word(bits(type))), held = bitcast(nearest, one->type);
  const auto size = [](const Expr& value) { return make(Op::Abs, {cast(value, DType::Float64)}); };
  const Expr inner = select(size(nearest) > size(x), held - one, held), outer = inner + one;
  const Expr zero = real(0, DType::Float64);
  const Expr is_tie = eq(size(x) - size(bitcast(inner, type)), size(bitcast(outer, type)) - size(x));
  const Expr chosen = mode == Rounding::Zero  ? inner
                      : mode == Rounding::Odd ? make(Op::BitOr, {inner, one})
                      : mode == Rounding::Away
                          ? select(is_tie, outer, held)
                          : select(mode == Rounding::Floor ? exact < zero : exact > zero, outer, inner);
  return select(size(nearest) < size(x) || size(nearest) > size(x), bitcast(chosen, type), nearest);
}

Expr converted(Expr x, DType type, Rounding mode, bool saturate) {
  if (is_float(type)) {
    if (!saturate) return to_float(x, type, mode);
    x = cast(x, DType::Float32);
    const double most = largest_finite(type);
    return to_float(or_zero(eq(x, x), minimum(maximum(x, real(-most, x->type)), real(most, x->type))), type, mode);
  }
  if (is_float(x->type)) {
    x = cast(rounded(cast(x, DType::Float32), mode),
             saturate || x->type == DType::Float16 ? DType::Int32 : DType::Int64);
  }
  if (!saturate || bits(type) == 32) return cast(x, type);
  const int64_t most = (int64_t{1} << (bits(type) - is_signed(type))) - 1;
  x = minimum(x, integer(most, x->type));
  return cast(is_signed(x->type) ? maximum(x, integer(is_signed(type) ? -most - 1 : 0, x->type)) : x, type);
}

}  // namespace

Element LaneLoops::at(const Expr& address, const Expr& index, DType type) {
  const Storage& storage = address->buffer->storage;
  Buffer& view = views_[{storage.get(), type}];
  if (!view) view = make_view(storage->name, storage, type, {bytes_of(storage) * 8 / bits(type)});
  Exprs indices;
  for (const Expr& each : address->operands) indices.push_back(cast(each, DType::Int32));
  const Expr start = offset_of({address->buffer, indices});
  const int from = bits(type_at(address)), to = bits(type);
  return {view, {(from >= to ? start * (from / to) : start / (to / from)) + index}};
}

Expr LaneLoops::read(const Expr& operand, const Expr& lane) {
  return operand.is(Op::Address) ? load(at(operand, lane, type_at(operand))) : operand;
}

Expr LaneLoops::active(const Expr& mask, const Expr& lane, int lane_bits) {
  const auto found = known_.find(mask->buffer->storage);
  if (found == known_.end()) {
    const DType type = word(lane_bits);
    return ne(make(Op::BitAnd, {load(at(mask, lane, type)), integer(1, type)}), integer(0, type));
  }
  const auto& [width, count, step] = found->second;
  const Expr byte = lane * (lane_bits / 8);
  const Expr on_step = lane_bits / 8 % (width * step) == 0 ? boolean(true) : eq(byte % (width * step), 0);
  return as_integer(count) >= register_bytes / width ? on_step : on_step && byte < count * width;
}

Stmt LaneLoops::write(const Expr& address, const Expr& lane, const Expr& value) {
  return stmt(Store{at(address, lane, value->type), value}, where_);
}

Block LaneLoops::each_lane(int lane_bits, const Block& body) const {
  return {stmt(Parallel{{lane_}, {lanes_of(lane_bits)}, body}, where_)};
}

Block LaneLoops::lanewise(const LaneOp& op, const Exprs& x) {
  const bool on_masks = op.types == LaneOp::Types::Mask;
  const int width = bits(type_at(op.form == Form::Compare ? x[1] : x[0]));
  Block body;
  Exprs operands;
  for (size_t i = op.form == Form::InPlace ? 0 : 1; i + 1 < x.size(); ++i) {
    const Expr value = on_masks ? active(x[i], lane_, width) : read(x[i], lane_);
    operands.push_back(variable("operand", value->type));
    body.push_back(stmt(Let{operands.back(), value}, where_));
  }
  const Expr on = active(x.back(), lane_, width);
  const Expr value = op.form == Form::Select ? select(on, operands[0], operands[1]) : or_zero(on, op.meaning(operands));
  body.push_back(write(x[0], lane_, value->type == DType::Bool ? cast(value, word(width)) : value));
  return each_lane(width, body);
}

// The tree lies in one array, level after level.
Block LaneLoops::reduce(const LaneOp& op, const Exprs& x) {
  const DType type = type_at(x[0]);
  const int width = bits(type_at(x[1])), lanes = lanes_of(width), results = op.number > 0 ? op.number : lanes / 2;
  const Buffer tree = make_buffer("tree", Memory::Fragment, type, {2 * lanes}, where_);
  const auto node = [&](const Expr& index) { return load({tree, {index}}); };
  const Combiner kind = op.name.ends_with("max")   ? Combiner::Max
                        : op.name.ends_with("min") ? Combiner::Min
                                                   : Combiner::Sum;
  const Expr leaf = select(active(x[2], lane_, width), cast(read(x[1], lane_), type), identity_of(kind, type));
  const Var i = variable("i");
  const int top = 2 * (lanes - results);

  Block result = {stmt(Allocate{tree}, where_)};
  append(result, each_lane(width, {stmt(Store{{tree, {lane_}}, leaf}, where_)}));
  const Stmt fold = stmt(Store{{tree, {lanes + i}}, op.meaning({node(2 * i), node(2 * i + 1)})}, where_);
  result.push_back(stmt(For{i, 0, lanes - results, {fold}}, where_));
  append(result, each_lane(bits(type), {write(x[0], lane_, integer(0, type))}));
  result.push_back(stmt(For{i, 0, results, {write(x[0], i, node(top + i))}}, where_));
  if (op.form != Form::Extreme) return result;

  const Expr place = lanes - 1 - i, value = node(place);
  const Expr matches = active(x[2], place, width) && (eq(value, node(top)) || ne(value, value));
  result.push_back(stmt(For{i, 0, lanes, when(matches, {write(x[0], 1, cast(place, word(width)))}, where_)}, where_));
  return result;
}

Block LaneLoops::double_width(const LaneOp& op, const Exprs& x) {
  Exprs operands = {read(x[2], lane_), read(x[3], lane_)};
  if (x.size() == 6) operands.push_back(active(x[4], lane_, 32));
  const Expr value = or_zero(active(x.back(), lane_, 32), op.meaning(operands));
  const Var whole = variable("whole", value->type);
  const bool carries = op.results()[0] == 'm';
  return each_lane(
      32, {stmt(Let{whole, value}, where_), write(x[carries ? 1 : 0], lane_, cast(whole, DType::UInt32)),
           write(x[carries ? 0 : 1], lane_, cast(make(Op::Shr, {whole, integer(32, whole->type)}), DType::UInt32))});
}

Block LaneLoops::permute(const LaneOp& op, const Exprs& x) {
  const int results = static_cast<int>(op.results().size()), group = std::max(op.number, 1);
  const DType type = type_at(x[0]);
  const int lanes = lanes_of(bits(type));
  const auto source = [&](int operand, const Expr& position) {
    const Expr& address = x[results + operand];
    if (op.types == LaneOp::Types::Mask) return cast(active(address, position, 8), type);
    return cast(load(at(address, position, op.results() == "W" ? type_at(address) : type)), type);
  };
  Block body;
  for (int result = 0; result < results; ++result) {
    const Expr index = op.meaning({(result * lanes + lane_) / group, lanes / group});
    const Expr position = maximum(index, 0) * group + lane_ % group;
    const Expr value = op.operands.size() == 1
                           ? source(0, position)
                           : select(position < lanes, source(0, position % lanes), source(1, position % lanes));
    body.push_back(write(x[result], lane_, or_zero(index >= 0, value)));
  }
  return each_lane(bits(type), body);
}

// Squeeze and Rank both go through the lanes in order, counting the active ones.
Block LaneLoops::count_active(const LaneOp& op, const Exprs& x) {
  const DType type = type_at(x[0]);
  const Element count{make_buffer("count", Memory::Fragment, DType::Int32, {1}, where_), {0}};
  const Var i = variable("i"), before = variable("before");
  const Expr on = active(x.back(), i, bits(type));
  Block body = {stmt(Let{before, load(count)}, where_), stmt(Store{count, before + cast(on, DType::Int32)}, where_)};
  append(body, op.form == Form::Rank ? Block{write(x[0], i, cast(before, type))}
                                     : when(on, {write(x[0], before, read(x[1], i))}, where_));
  Block result = each_lane(bits(type), {write(x[0], lane_, integer(0, type))});
  append(result, {stmt(Allocate{count.buffer}, where_), stmt(Store{count, 0}, where_),
                  stmt(For{i, 0, lanes_of(bits(type)), body}, where_)});
  return result;
}

Block LaneLoops::tally(const LaneOp& op, const Exprs& x) {
  const Var i = variable("i"), byte = variable("byte");
  const Expr sum = read(x[0], lane_) + cast(op.meaning({byte, lane_ + op.number}), DType::UInt16);
  Block body = {stmt(Let{byte, cast(read(x[1], i), DType::Int32)}, where_)};
  append(body, each_lane(16, {write(x[0], lane_, sum)}));
  return {stmt(For{i, 0, register_bytes, when(active(x[2], i, 8), body, where_)}, where_)};
}

Block LaneLoops::store_mask(const LaneOp& op, const Exprs& x) {
  Expr byte = 0;
  for (int bit = 0; bit < 8; ++bit) byte = byte + or_zero(active(x[1], (lane_ * 8 + bit) * op.number, 8), 1 << bit);
  return {stmt(Parallel{{lane_}, {block_bytes / op.number}, {write(x[0], lane_, cast(byte, DType::UInt8))}}, where_)};
}

// A block is written whole if any of its bits in the mask is set.
Block LaneLoops::scatter_blocks(const Exprs& x) {
  const int length = block_bytes * 8 / bits(type_at(x[1]));
  const Var block = variable("block");
  Expr any = boolean(false);
  for (int bit = 0; bit < block_bytes; ++bit) any = any || active(x[4], block * block_bytes + bit, 8);
  const Expr start = (block * cast(x[2], DType::Int32) + cast(x[3], DType::Int32)) * length;
  const Stmt copy =
      stmt(Parallel{{lane_}, {length}, {write(x[0], start + lane_, read(x[1], block * length + lane_))}}, where_);
  return {stmt(For{block, 0, register_bytes / block_bytes, when(any, {copy}, where_)}, where_)};
}

// Goes by the wider type's lanes, within each of which the narrower value is one part.
Block LaneLoops::convert(const Exprs& x) {
  const DType from = type_at(x[1]), to = type_at(x[0]);
  const int wide = std::max(bits(from), bits(to)), part = static_cast<int>(known(x[5]));
  const Expr distance = integer(part * std::min(bits(from), bits(to)), word(wide));
  const bool widens = bits(from) < wide;
  const Var source = variable("source", from);
  const Expr held =
      widens ? bitcast(cast(make(Op::Shr, {load(at(x[1], lane_, word(wide))), distance}), word(bits(from))), from)
             : read(x[1], lane_);
  const Expr on = active(x[2], widens ? lane_ * (wide / bits(from)) + part : lane_, bits(from));
  Expr value = or_zero(on, converted(source, to, static_cast<Rounding>(known(x[3])), known(x[4]) != 0));
  if (bits(to) < wide) value = make(Op::Shl, {cast(bitcast(value, word(bits(to))), word(wide)), distance});
  return each_lane(wide, {stmt(Let{source, held}, where_), write(x[0], lane_, value)});
}

Block LaneLoops::lower(const LaneOp& op, const Exprs& x, const Location& where) {
  where_ = where;
  lane_ = variable("lane");
  if (op.form == Form::Fence) return {};
  const int width = bits(type_at(x[op.operands[0] == 'p' && op.results().empty() ? 1 : 0]));
  const auto each = [&](const Expr& value) { return each_lane(bits(value->type), {write(x[0], lane_, value)}); };
  const auto index_in = [&](const Expr& indices) { return cast(read(indices, lane_), DType::Int32); };
  switch (op.form) {
    case Form::Pattern: {
      const Pattern& pattern = patterns[known(x[2])];
      const int lane_bits = static_cast<int>(known(x[1]));
      const int count = pattern.count < 0 ? lanes_of(lane_bits) / -pattern.count : pattern.count;
      known_[x[0]->buffer->storage] = {lane_bits / 8, count, pattern.step};
      return {};
    }
    case Form::Count:
      known_[x[0]->buffer->storage] = {static_cast<int>(known(x[2]) / 8),
                                       cast(minimum(x[1], integer(register_bytes, DType::UInt32)), DType::Int32)};
      return {};
    case Form::Move:
      return each(known_.contains(x[1]->buffer->storage) ? cast(active(x[1], lane_, 8), DType::UInt8)
                                                         : read(x[1], lane_));
    case Form::Ramp: return each(op.meaning({x[1], cast(lane_, x[1]->type)}));
    case Form::Spread:
      return each(or_zero(active(x[2], lane_, width), read(x[1], op.meaning({lane_, lanes_of(width)}))));
    case Form::Load:
      if (op.number > 0) return each(cast(load(at(x[1], lane_, word(width))), word(width * op.number)));
      return each(read(x[1], op.meaning({lane_, lanes_of(width)})));
    case Form::Store: {
      const Expr value = op.number > 0 ? cast(read(x[1], lane_), word(width / op.number)) : read(x[1], lane_);
      return each_lane(width, when(active(x[2], lane_, width), {write(x[0], lane_, value)}, where));
    }
    case Form::StoreOne: return {write(x[0], 0, read(x[1], 0))};
    case Form::Gather:
      if (x.size() == 3) return each(read(x[1], index_in(x[2]) % lanes_of(width)));
      return each(or_zero(active(x[3], lane_, width), read(x[1], index_in(x[2]))));
    case Form::Scatter: {
      const Block body = when(active(x[3], lane_, width), {write(x[0], index_in(x[2]), read(x[1], lane_))}, where);
      return {stmt(For{lane_, 0, lanes_of(width), body}, where)};
    }
    case Form::GatherBlocks: {
      const int length = block_bytes * 8 / width;
      const Expr start = cast(read(x[2], lane_ / length), DType::Int32) / (width / 8);
      return each(or_zero(active(x[3], lane_ / length, 32), read(x[1], start + lane_ % length)));
    }
    case Form::ScatterBlocks: return scatter_blocks(x);
    case Form::LoadMask: {
      const Expr bit = op.meaning({lane_}), byte = cast(load(at(x[1], bit / 8, DType::UInt8)), DType::Int32);
      return each(cast(make(Op::BitAnd, {make(Op::Shr, {byte, bit % 8}), 1}), DType::UInt8));
    }
    case Form::StoreMask: return store_mask(op, x);
    case Form::Double: return double_width(op, x);
    case Form::Permute: return permute(op, x);
    case Form::Squeeze:
    case Form::Rank: return count_active(op, x);
    case Form::Tally: return tally(op, x);
    case Form::Reduce:
    case Form::Extreme: return reduce(op, x);
    case Form::Convert: return convert(x);
    default: return lanewise(op, x);
  }
}

}  // namespace tilewright::ascend
