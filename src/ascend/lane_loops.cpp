#include "ascend/lane_loops.h"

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

Expr converted(Expr x, DType type, Rounding mode, bool saturate) {
  if (is_float(type)) {
    if (!saturate) return cast(x, type);
    x = cast(x, DType::Float32);
    const double most = largest_finite(type);
    return cast(or_zero(eq(x, x), minimum(maximum(x, real(-most, x->type)), real(most, x->type))), type);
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
  const int width = bits(type_at(x[op.operands[0] == 'p' && !op.has_result() ? 1 : 0]));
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
    case Form::Reduce:
    case Form::Extreme: return reduce(op, x);
    case Form::Convert: return convert(x);
    default: return lanewise(op, x);
  }
}

}  // namespace tilewright::ascend
