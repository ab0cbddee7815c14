#include "ascend/scalar_printer.h"

#include <algorithm>

#include "analysis/facts.h"
#include "codegen/builtins.h"
#include "language/ascend/lanes.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;
using codegen::call;
using codegen::Code;
using codegen::is_narrow_float;

namespace {

bool is_variable(const Storage& storage) {
  return storage->memory == Memory::Local && is_constant(product(storage->shape), 1);
}

bool lies_within(const Expr& integer, int64_t least, int64_t most) {
  const analysis::Range values = analysis::Facts().range(integer);
  return values.min >= least && values.max <= most;
}

}  // namespace

void ScalarPrinter::refuse(std::string_view what) const {
  fail(where, concat("the `ascend` target does not support ", what, "\nhelp: use the `cpu` target"));
}

std::string ScalarPrinter::type_name(DType type) const {
  if (is_integer(type) && bits(type) >= 8) return concat(type, "_t");
  if (type == DType::Float16) return "half";
  if (type == DType::BFloat16) return "bfloat16_t";
  if (type != DType::Bool && type != DType::Float32) refuse(name(type));
  return Printer::type_name(type);
}

Space ScalarPrinter::home_of(const Storage& storage) const {
  const auto found = homes.find(storage);
  return found != homes.end() ? found->second : storage->memory == Memory::Global ? Space::GM : Space::UB;
}

Code ScalarPrinter::foreign_call(const std::string& name, const Exprs& arguments) {
  if (!name.starts_with(vendor_prefix)) refuse(concat("calls of ", name));
  const std::string spelling = name.substr(vendor_prefix.size());
  return arguments.empty() ? Code{spelling} : call(spelling, expressions(arguments));
}

std::string ScalarPrinter::pointer_type(const Storage& storage, DType type) const {
  if (storage->memory == Memory::Local) return type_name(type) + '*';
  return concat(about(home_of(storage)).qualifier, ' ', type_name(type), '*');
}

Code ScalarPrinter::pointer(const Element& element, DType type) {
  const Storage& storage = element.storage();
  const auto as = [&](DType wanted, const Code& code) {
    return codegen::prefix(concat('(', pointer_type(storage, wanted), ')'), code);
  };
  Code code{names.of(storage.get())};
  if (is_variable(storage)) code = codegen::prefix("&", code);
  if (element.buffer->type != storage->type) code = as(element.buffer->type, code);
  if (!is_constant(element.indices[0], 0)) code = codegen::infix(code, "+", expression(element.indices[0]));
  return type == element.buffer->type ? code : as(type, code);
}

Code ScalarPrinter::element(const Element& element) {
  if (is_variable(element.storage()) && element.buffer->type == element.storage()->type)
    return {names.of(element.storage().get())};
  return codegen::subscript(pointer({element.buffer, {0}}, element.buffer->type), expression(element.indices[0]));
}

Code ScalarPrinter::read(const Element& source) {
  if (watched.contains(source.storage())) return call("tw_read_local", {element(source)});
  if (source.buffer->memory() == Memory::Local) return element(source);
  if (!uncached.contains(source.storage())) return call("tw_read", {element(source)});
  const DType type = source.buffer->type;
  return call("__builtin_bit_cast",
              {{type_name(type)}, call("asc_load_dev", {pointer(source, integer_type(bits(type), false))})});
}

void ScalarPrinter::write(const Store& store) {
  const Element& target = store.target;
  const Code value = expression(store.value);
  if (watched.contains(target.storage())) return line(concat("tw_write_local(", element(target), ") = ", value, ';'));
  if (!uncached.contains(target.storage())) return line(concat("tw_write(", element(target), ") = ", value, ';'));
  const DType word = integer_type(bits(store.value->type), false);
  const Code held = call("__builtin_bit_cast", {{type_name(word)}, converted(value, store.value->type)});
  define({}, call("asc_store_dev", {pointer(target, word), held}));
}

Code ScalarPrinter::constant(const Scalar& value) {
  const Code code = codegen::any_literal(value);
  return is_float(value.type) && value.type != DType::Float32 ? converted(code, value.type) : code;
}

Code ScalarPrinter::conversion(const Expr& expr) {
  const DType from = expr[0]->type, to = expr->type;
  Code value = expression(expr[0]);
  if (expr.is(Op::Bitcast)) return call("__builtin_bit_cast", {{type_name(to)}, converted(value, from)});
  if (to == DType::BFloat16 && is_integer(from) && !lies_within(expr[0], -(1 << 24), 1 << 24))
    value = call("tw_round_to_odd", {value});
  if (from != DType::Float32 && to != DType::Float32 && (is_float(from) || is_float(to)))
    value = converted(value, DType::Float32);
  if (is_float(from) && is_integer(to)) {
    const DType wide = integer_type(std::max(bits(to), 32), is_signed(to));
    value = call("tw_truncate", {{type_name(wide)}, value});
    if (wide == to) return value;
  }
  return converted(value, to);
}

Code ScalarPrinter::arithmetic(const Expr& expr) {
  const bool on_floats = is_float(expr[0]->type);
  const auto helper = [&](std::string_view function) { return call(function, expressions(expr->operands)); };
  switch (expr->op) {
    case Op::InBounds: return helper("tw_within");
    case Op::Min: return on_floats ? helper("fminf") : wrapped(helper("tw_min"), expr->type);
    case Op::Max: return on_floats ? helper("fmaxf") : wrapped(helper("tw_max"), expr->type);
    case Op::Abs: return on_floats ? helper("fabsf") : wrapped(helper("tw_abs"), expr->type);
    case Op::Round: return helper("rintf");
    case Op::MulUnfused:
      return call("fmaf", {expression(expr[0]), expression(expr[1]), {"-0.0f", codegen::Binding::Prefix}});
    case Op::IsNan: return helper("isnan");
    case Op::IsInf: return helper("isinf");
    case Op::Popcount:
    case Op::Clz: refuse(concat("T.", info(expr->op).name));
    case Op::Shl:
    case Op::Shr: {
      const int width = bits(expr->type);
      if (lies_within(expr[1], 0, width - 1)) break;
      return wrapped(call(expr.is(Op::Shl) ? "tw_shift_left" : "tw_shift_right",
                          {expression(expr[0]), expression(expr[1]), {to_text(width)}}),
                     expr->type);
    }
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::TruncDiv:
    case Op::TruncMod: {
      const Code a = expression(expr[0]);
      const Code b = as_integer(expr[1]) > 0 ? expression(expr[1]) : call("tw_divisor", {expression(expr[1])});
      const std::string_view symbol = info(expr->op).infix;
      return wrapped(symbol.empty() ? call(concat("tw_", info(expr->op).name), {a, b}) : codegen::infix(a, symbol, b),
                     expr->type);
    }
    default: break;
  }
  const bool is_library = info(expr->op).domain == Domain::Floats && info(expr->op).infix.empty();
  return is_library ? helper(concat(info(expr->op).name, 'f')) : Printer::expression(expr);
}

Code ScalarPrinter::expression(const Expr& expr) {
  switch (expr->op) {
    case Op::Constant: return constant(expr->value);
    case Op::Load: return read(expr->element());
    case Op::Address: return pointer(expr->element(), expr->buffer->type);
    case Op::Cast:
    case Op::Bitcast: return conversion(expr);
    case Op::Foreign: return foreign_call(expr->name, expr->operands);
    case Op::Variable:
    case Op::Select: return Printer::expression(expr);
    default: break;
  }
  if (!is_narrow_float(expr[0]->type)) return arithmetic(expr);
  Exprs operands;
  for (const Expr& operand : expr->operands) operands.push_back(cast(operand, DType::Float32));
  return expression(cast(make(expr->op, operands), expr->type));
}

void ScalarPrinter::exchange(const WarpOp& op) {
  constexpr std::string_view functions[] = {"asc_shfl",   "asc_shfl_xor", "asc_shfl_up", "asc_shfl_down",
                                            "asc_ballot", "asc_any",      "asc_all"};
  if (op.kind > WarpOp::Kind::All) refuse("T.match_any_sync and T.activemask");
  if (op.mask.defined() && !is_constant(op.mask, 0xFFFFFFFF)) refuse("a warp operation with a mask");
  const DType type = op.value->type;
  const DType wide = bits(type) >= 32 ? type : is_float(type) ? DType::Float32 : DType::Int32;
  std::vector<Code> arguments = {op.value.is(Op::Constant) ? converted(expression(op.value), wide)
                                                           : expression(cast(op.value, wide))};
  if (op.lane.defined()) arguments.insert(arguments.end(), {expression(op.lane), {to_text(op.width)}});
  const Code result = call(functions[static_cast<int>(op.kind)], arguments);
  define(op.result, op.result->type == wide ? result : converted(result, op.result->type));
}

void ScalarPrinter::atomic(const Atomic& atomic) {
  constexpr std::string_view updates[] = {"add", "max", "min", "and", "or", "xor"};
  const DType type = atomic.target.buffer->type;
  if (atomic.kind != Atomic::Kind::Update || atomic.order != MemoryOrder::Relaxed)
    refuse("atomic loads, stores and memory orders");
  if (atomic.combiner > Combiner::BitXor || (bits(type) < 32 && !is_float(type)))
    refuse(concat("this atomic on ", type));
  define(atomic.result, call(concat("asc_atomic_", updates[static_cast<int>(atomic.combiner)]),
                             {pointer(atomic.target, type), expression(atomic.value)}));
}

void ScalarPrinter::print(const Print& print) {
  const auto widened = [&](const Expr& value) {
    const DType type = value->type;
    if (!is_integer(type)) return expression(is_float(type) ? cast(value, DType::Float32) : value);
    return codegen::prefix(is_signed(type) ? "(long long)" : "(unsigned long long)", expression(value));
  };
  define({}, call("printf", codegen::printf_arguments(print, widened)));
}

void ScalarPrinter::statement(const Stmt& statement) {
  if (const auto* allocation = statement->as<Allocate>()) {
    const Storage& storage = allocation->buffer->storage;
    if (storage->memory == Memory::Global) refuse("T.make_tensor");
    if (storage->memory == Memory::Shared) return;
    const std::string size = is_variable(storage) ? "" : concat('[', known(product(storage->shape)), ']');
    return line(concat(type_name(storage->type), ' ', names.declare(storage.get(), storage->name), size, ';'));
  }
  const auto* store = statement->as<Store>();
  if (store && (store->target.buffer->memory() != Memory::Local || watched.contains(store->target.storage())))
    return write(*store);
  if (const auto* op = statement->as<WarpOp>()) return exchange(*op);
  if (const auto* update = statement->as<Atomic>()) return atomic(*update);
  if (const auto* output = statement->as<Print>()) return print(*output);
  if (const auto* check = statement->as<Assert>()) {
    return define({}, call("tw_check", {expression(check->condition), {codegen::string_literal(check->message)}}));
  }
  if (const auto* barrier = statement->as<Barrier>()) {
    if (barrier->kind == Barrier::Kind::Grid) refuse("T.sync_grid");
    if (barrier->kind == Barrier::Kind::Named || barrier->threads.defined())
      refuse("a barrier among only some threads");
    return line(barrier->kind == Barrier::Kind::Warp ? "tw_sync_warp();" : "asc_syncthreads();");
  }
  if (const auto* loop = statement->as<Loop>()) {
    open("while (tw_forever())");
    block(loop->body);
    return close();
  }
  if (const auto* foreign = statement->as<Call>()) return define({}, foreign_call(foreign->name, foreign->arguments));
  if (!statement->is<Let, Store, If, For, Jump, Assume>()) refuse("mbarriers, or NVIDIA's other instructions");
  Printer::statement(statement);
}

}  // namespace tilewright::ascend
