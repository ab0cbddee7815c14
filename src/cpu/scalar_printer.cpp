#include "cpu/scalar_printer.h"

#include <algorithm>

#include "codegen/assertions.h"
#include "codegen/builtins.h"
#include "cpu/passes.h"
#include "support/text.h"

namespace tilewright::cpu {

using namespace ir;
using codegen::call;
using codegen::Code;
using codegen::is_narrow_float;

namespace {

constexpr int64_t widest_register_bytes = 64;

// The integer type whose value stands for one of this type.
DType holder_of(DType type) {
  if (type == DType::Int4) return DType::Int8;
  return !is_narrow_float(type) ? type : bits(type) == 16 ? DType::UInt16 : DType::UInt8;
}

// Whether C's operator is defined for all operands that this operation may get.
bool has_safe_operator(const Expr& expr) {
  const std::optional<int64_t> right = as_integer(expr->operands.back());
  switch (expr->op) {
    case Op::TruncDiv:
    case Op::TruncMod: return right > 0;
    case Op::Shl:
    case Op::Shr: return right >= 0 && right < bits(expr->type);
    default: return !info(expr->op).infix.empty();
  }
}

bool is_float_product(const Expr& expr) { return expr.is(Op::Mul) && is_float(expr->type); }

std::string_view order_name(MemoryOrder order) {
  constexpr std::string_view names[] = {"__ATOMIC_RELAXED", "__ATOMIC_ACQUIRE", "__ATOMIC_RELEASE", "__ATOMIC_ACQ_REL",
                                        "__ATOMIC_SEQ_CST"};
  return names[static_cast<int>(order)];
}

}  // namespace

bool ScalarPrinter::is_vector_math(const Expr& expr) {
  const Op op = expr->op;
  const bool is_written = (op >= Op::Exp && op <= Op::Log1p) || op == Op::Pow || op == Op::Sin || op == Op::Cos ||
                          op == Op::Tanh || op == Op::Erf;
  return is_written && expr->type == DType::Float32;
}

bool ScalarPrinter::is_library_math(const Expr& expr) {
  const bool is_helper = expr.is(Op::Div) || expr.is(Op::Fma) || expr.is(Op::MulUnfused) || expr.is(Op::Copysign);
  return info(expr->op).domain == Domain::Floats && !is_helper && !is_vector_math(expr);
}

std::string ScalarPrinter::math_function(const Expr& expr) const {
  if (is_vector_math(expr)) {
    return concat(fast_math && (expr.is(Op::Exp) || expr.is(Op::Exp2)) ? "tw_fast_" : "tw_", info(expr->op).name);
  }
  const std::string_view name = expr.is(Op::Round) ? "nearbyint" : info(expr->op).name;
  return concat("__builtin_", name, expr->type == DType::Float32 ? "f" : "");
}

std::string ScalarPrinter::type_name(DType type) const { return Printer::type_name(holder_of(type)); }

std::string ScalarPrinter::loop_hint(const For& loop) const {
  return loop.kind == LoopKind::Unrolled ? "#pragma GCC unroll 4" : "";
}

Code ScalarPrinter::element(const Element& element) {
  Code array{names.of(element.storage().get())};
  const std::string type = type_name(element.buffer->type);
  if (type != stored_name(element.storage()->type)) array = codegen::prefix(concat('(', type, "*)"), array);
  return codegen::subscript(array, expression(element.indices[0]));
}

Code ScalarPrinter::constant(const Scalar& value) const {
  return is_narrow_float(value.type) ? Code{concat(value.to_bits())} : codegen::any_literal(value);
}

Code ScalarPrinter::conversion(const Expr& expr) {
  const DType from = expr[0]->type;
  const DType to = expr->type;
  const auto helper = [&](std::string_view name) { return call(name, {expression(expr[0])}); };
  const auto typed = [&](std::string_view name) { return helper(concat(name, '<', type_name(to), '>')); };
  if (to == DType::Int4) return helper("tw_to_int4");
  if (expr.is(Op::Bitcast)) return typed(bits(to) < 32 ? "tw_convert" : "tw_bitcast");
  if (is_narrow_float(from)) return helper(concat("tw_from_", from));
  if (is_narrow_float(to)) return helper(concat("tw_to_", to));
  return typed(is_float(from) && !is_float(to) ? "tw_truncate" : "tw_convert");
}

// Left to itself, the C++ compiler would fuse by what it happens to unroll or keep in a register, and the same formula
// would round differently from one loop to the next. So a product is fused just where it is an operand of a sum.
Code ScalarPrinter::fused(const Expr& sum) {
  const bool is_first = is_float_product(sum[0]);
  const Expr& product = sum[is_first ? 0 : 1];
  std::vector<Code> operands = expressions({product[0], product[1], sum[is_first ? 1 : 0]});
  Code& subtracted = operands[is_first ? 2 : 0];
  if (sum.is(Op::Sub)) subtracted = codegen::prefix("-", subtracted);
  return call("tw_multiply_add", operands);
}

Code ScalarPrinter::expression(const Expr& expr) {
  if (is_float_product(expr)) return call("tw_fmul", expressions(expr->operands));
  if ((expr.is(Op::Add) || expr.is(Op::Sub)) && (is_float_product(expr[0]) || is_float_product(expr[1])))
    return fused(expr);
  if (expr.is(Op::Constant)) return constant(expr->value);
  if (expr.is(Op::Cast) || expr.is(Op::Bitcast)) return conversion(expr);
  if (expr.is(Op::Load) && bits(expr->type) == 4) {
    const Code nibble = call("tw_load_nibble", {{names.of(expr->buffer->storage.get())}, expression(expr[0])});
    return expr->type == DType::Int4 ? call("tw_to_int4", {nibble}) : nibble;
  }
  if (info(expr->op).domain == Domain::Special || has_safe_operator(expr)) return Printer::expression(expr);

  const std::vector<Code> operands = expressions(expr->operands);
  if (is_vector_math(expr)) return call(concat("tw_single<", math_function(expr), '>'), operands);
  return call(is_library_math(expr) ? math_function(expr) : concat("tw_", info(expr->op).name), operands);
}

void ScalarPrinter::statement(const Stmt& statement) {
  if (const auto* allocation = statement->as<Allocate>()) return allocate(*allocation);
  if (const auto* update = statement->as<Atomic>()) return atomic(*update);
  if (const auto* output = statement->as<Print>()) return print(*output);
  if (const auto* assertion = statement->as<Assert>()) return check(*assertion, statement->where);
  if (const auto* loop = statement->as<Loop>()) return endless_loop(*loop);
  if (statement->is<Barrier>())
    return line(concat("if (", host, "->sync_grid(", host, "), ", host, "->stopped) return;"));
  const auto* store = statement->as<Store>();
  if (!store) return Printer::statement(statement);
  const Element& target = store->target;
  if (bits(store->value->type) != 4) return line(concat(element(target), " = ", expression(store->value), ';'));
  define({}, call(target.buffer->memory() == Memory::Global ? "tw_store_nibble<true>" : "tw_store_nibble<false>",
                  {{names.of(target.storage().get())}, expression(target.indices[0]), expression(store->value)}));
}

void ScalarPrinter::allocate(const Allocate& allocation) {
  const Storage& storage = allocation.buffer->storage;
  const std::string type = stored_name(storage->type);
  const std::string name = names.declare(storage.get(), storage->name);
  if (allocation.address.defined()) {
    return line(concat(type, "* const ", name, " = ",
                       codegen::prefix(concat('(', type, "*)"), expression(allocation.address)), ';'));
  }
  const int64_t size = std::max<int64_t>(bytes_of(storage) * 8 / bits(holder_of(storage->type)), 1);
  // C++ may assume that nothing reads an unset array. Zeros cost nothing in a register, but would in a longer one.
  if (bytes_of(storage) <= widest_register_bytes) return line(concat(type, ' ', name, '[', size, "] = {};"));
  line(concat(type, ' ', name, '[', size, "];"));
  define({}, call("tw_leave_unset", {{name}}));
}

void ScalarPrinter::atomic(const Atomic& atomic) {
  const Code at = codegen::prefix("&", element(atomic.target));
  const auto ordered = [&](std::string_view helper) { return concat(helper, '<', order_name(atomic.order), '>'); };
  if (atomic.kind == Atomic::Kind::Load) return define(atomic.result, call(ordered("tw_atomic_load"), {at}));
  if (atomic.kind == Atomic::Kind::Store) {
    return define(atomic.result, call(ordered("tw_atomic_store"), {at, expression(atomic.value)}));
  }
  const Var operand = variable("operand", atomic.value->type);
  const Var old = variable("old", operand->type);
  define(operand, expression(atomic.value));
  names.open_scope();
  const std::string parameter = concat(type_name(old->type), ' ', names.declare(old.get(), old->name));
  const Code next = expression(widen_arithmetic(combine(atomic.combiner, old, operand)));
  names.close_scope();
  const bool is_global = atomic.target.buffer->memory() == Memory::Global;
  define(atomic.result, call(is_global ? ordered("tw_atomic_update") : "tw_update",
                             {at, {concat("[&](", parameter, ") { return ", next, "; }")}}));
}

void ScalarPrinter::print(const Print& print) {
  std::vector<Code> arguments = codegen::printf_arguments(print, [&](const Expr& value) { return expression(value); });
  arguments.insert(arguments.begin(), {host});
  define({}, call(host + "->print", arguments));
}

void ScalarPrinter::check(const Assert& assertion, const Location& where) {
  open(concat("if (", expression(!assertion.condition), ')'));
  define({}, call(host + "->print",
                  {{host}, {"\"%s\\n\""}, {codegen::string_literal(codegen::printed_failure(assertion, where))}}));
  line(concat("return ", host, "->fail(", host, ", ",
              codegen::string_literal(describe(where, "error", codegen::reported_failure(assertion))), ");"));
  close();
}

void ScalarPrinter::endless_loop(const Loop& loop) {
  names.open_scope();
  const std::string round = names.fresh("round");
  open(concat("for (unsigned ", round, " = 1;; ++", round, ')'));
  line(concat("if (", round, " % 4096 == 0 && (", host, "->poll(", host, "), ", host, "->stopped)) return;"));
  block(loop.body);
  close();
  names.close_scope();
}

}  // namespace tilewright::cpu
