#include <algorithm>

#include "ir/traverse.h"
#include "language/builder.h"
#include "language/control.h"
#include "language/memory.h"

namespace tilewright::language {
namespace {

using ir::Op;

// Opens the arm that runs where `condition` holds.
void open_arm(const ir::Expr& condition, std::function<ir::Block(Scope&)> wrap) {
  Builder& b = builder();
  const ir::Expr expanded = b.expand(condition);
  if (!b.inside(Scope::Kind::Kernel)) wrap = [](Scope&) { return ir::Block(); };
  Scope& scope = b.open(Scope::Kind::Branch, std::move(wrap));
  scope.condition = condition;
  scope.facts.assume(expanded);
}

struct Arm {
  Value value;
  ir::Block statements;
};

Arm trace_arm(const ir::Expr& condition, FunctionRef<Value()> arm) {
  open_arm(condition, {});
  const Value value = arm();
  if (builder().inside(Scope::Kind::Kernel)) builder().check(value.expr);
  return {value, builder().discard().body};
}

// Runs one arm's statements, and gives its value.
Value branch_between(const ir::Expr& condition, Arm a, Arm b) {
  Builder& building = builder();
  const Type type = common_type(a.value, b.value);
  const ir::Element result{allocate(ir::Memory::Local, {1}, type, "chosen"), {0}};
  for (Arm* arm : {&a, &b})
    arm->statements.push_back(ir::stmt(ir::Store{result, convert(arm->value, type).expr}, building.where));
  building.emit(ir::If{condition, std::move(a.statements), std::move(b.statements)});
  return {building.provisional(building.let(ir::load(result), "chosen")), type};
}

Value short_circuit(Op op, const Value& a, FunctionRef<Value()> b) {
  const ir::Expr left = truth(a);
  const ir::Expr needs_right = op == Op::And ? left : !left;
  Arm right = Builder::active() ? trace_arm(needs_right, b) : Arm{b()};
  const Value otherwise = op == Op::And || a.type == Type(DType::Bool) ? Value(op == Op::Or) : a;
  if (!right.statements.empty()) return branch_between(needs_right, std::move(right), {otherwise});
  if (common_type(right.value, otherwise) == Type(DType::Bool)) return compute(op, {left, right.value});
  return select(needs_right, right.value, otherwise);
}

// Loading a barrier, or keeping an address in a variable, would lose which element it is.
bool stands_for_element(const ir::Expr& expr) {
  return expr.is(Op::Address) ||
         (expr.is(Op::Load) && builder().role(expr->buffer->storage).kind == Role::Kind::Barrier);
}

}  // namespace

void begin_if(const Value& value) {
  Builder& b = builder();
  const ir::Expr condition = truth(value);
  b.check(condition);
  if (condition->reads && !b.inside(Scope::Kind::Kernel)) {
    refuse("a branch outside T.Kernel cannot depend on the contents of a tensor\nhelp: move it into the kernel");
  }
  open_arm(condition, [](Scope& scope) { return ir::when(scope.condition, std::move(scope.body), scope.where); });
}

void begin_else() {
  if (builder().scopes.back().kind != Scope::Kind::Branch) refuse("an else arm needs an if\nhelp: put it under T.If");
  const Scope taken = builder().discard();
  open_arm(!taken.condition, [taken](Scope& scope) {
    return ir::Block{ir::stmt(ir::If{taken.condition, taken.body, std::move(scope.body)}, taken.where)};
  });
}

Value choose(const Value& value, FunctionRef<Value()> a, FunctionRef<Value()> b) {
  const ir::Expr condition = truth(value);
  if (!Builder::active()) return select(condition, a(), b());
  Arm first = trace_arm(condition, a), second = trace_arm(!condition, b);
  if (first.statements.empty() && second.statements.empty()) return select(condition, first.value, second.value);
  return branch_between(condition, std::move(first), std::move(second));
}

Value logical_and(const Value& a, FunctionRef<Value()> b) { return short_circuit(Op::And, a, b); }
Value logical_or(const Value& a, FunctionRef<Value()> b) { return short_circuit(Op::Or, a, b); }

Value bind(std::string_view name, const Value& value) {
  Builder& b = builder();
  const ir::Expr& expr = value.expr;
  if (!b.inside(Scope::Kind::Kernel)) {
    if (expr->reads) refuse("a tensor can be read only inside a kernel\nhelp: put this under `with T.Kernel(...)`");
    return value;
  }
  if (b.is_provisional(expr.get())) {
    b.rename(expr, name);
    return value;
  }
  if (expr.is(Op::Constant) && expr->type == DType::Int32) return value;
  // After `old = r[i]`, `r[i] = T.max(old, v)` must still be seen to update the reducer.
  if (ir::contains(expr, [&](const ir::Expr& part) { return part.is(Op::Load) && b.is_unreadable(part->buffer); }))
    return value;
  if (stands_for_element(expr)) return {ir::with_operands(expr, pinned(expr->element()).indices), value.type};
  return {b.let(expr, std::string(name)), value.type};
}

int scope_serial() { return builder().scopes.back().serial; }

bool is_conditional_since(int serial) {
  const auto& scopes = builder().scopes;
  return std::any_of(scopes.begin(), scopes.end(),
                     [&](const Scope& scope) { return scope.serial > serial && scope.is_conditional(); });
}

void warn(std::string_view message) { builder().warn(std::string(message)); }

}  // namespace tilewright::language
