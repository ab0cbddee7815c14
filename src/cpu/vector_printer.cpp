#include "cpu/vector_printer.h"

#include <algorithm>
#include <utility>

#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::cpu {

using namespace ir;
using codegen::call;
using codegen::Code;

namespace {

// Gives a flag a value until the end of the scope.
class Setting {
 public:
  Setting(bool& flag, bool value) : flag_(flag), old_(std::exchange(flag, value)) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { flag_ = old_; }

 private:
  bool& flag_;
  bool old_;
};

// And and Or as the selects that they are.
Exprs arms_of(const Expr& expr) {
  if (expr.is(Op::Select)) return {expr[1], expr[2]};
  return expr.is(Op::And) ? Exprs{expr[1], boolean(false)} : Exprs{boolean(true), expr[1]};
}

}  // namespace

std::string VectorPrinter::vector_name(DType type) const {
  return type == DType::Bool ? "tw_mask" : concat("tw_vector<", type_name(type), '>');
}

Code VectorPrinter::expression(const Expr& expr) {
  if (as_vectors_) return vector(expr);
  if (!lanes_ || !expr.is(Op::Variable) || !lanes_->vectors.contains(expr) || same(expr, lanes_->lane)) {
    return ScalarPrinter::expression(expr);
  }
  const Code value = codegen::subscript({names.of(expr.get())}, {names.of(lanes_->lane.get())});
  return expr->type == DType::Bool ? converted(value, DType::Bool) : value;
}

Code VectorPrinter::scalar(const Expr& expr) {
  const Setting scalars(as_vectors_, false);
  return expression(expr);
}

Code VectorPrinter::address(const Buffer& buffer, const Expr& offset) { return scalar(address_of({buffer, {offset}})); }

Code VectorPrinter::vector(const Expr& expr) {
  const Setting vectors(as_vectors_, true);
  if (!lanes_->vary(expr)) {
    if (expr->type == DType::Bool) return call("tw_splat<int>", {codegen::prefix("-", scalar(expr))});
    return call(concat("tw_splat<", type_name(expr->type), '>'), {scalar(expr)});
  }
  switch (expr->op) {
    case Op::Variable: return {same(expr, lanes_->lane) ? "tw_lane_numbers()" : names.of(expr.get())};
    case Op::Load: {
      const std::optional<Expr> start = lanes_->start_of_run(expr[0], expr->type);
      return start ? call("tw_load", {address(expr->buffer, *start)}) : lane_by_lane(expr);
    }
    case Op::Select:
    case Op::And:
    case Op::Or: return choose(expr);
    case Op::Not: return codegen::prefix("~", vector(expr[0]));
    case Op::Address:
    case Op::Foreign:
    case Op::Popcount:
    case Op::Clz: return lane_by_lane(expr);
    default: break;
  }
  if (is_vector_math(expr)) return call(math_function(expr), {vector(expr[0])});
  if (is_library_math(expr)) {
    std::vector<Code> arguments = expressions(expr->operands);
    arguments.insert(arguments.begin(), {concat("[](auto... x) { return ", math_function(expr), "(x...); }")});
    return call("tw_map", arguments);
  }
  const Code result = ScalarPrinter::expression(expr);
  return expr->type == DType::Bool && bits(expr[0]->type) == 64 ? call("tw_convert<int>", {result}) : result;
}

// An arm that reads memory may be safe only where it is taken.
Code VectorPrinter::choose(const Expr& expr) {
  const Exprs arms = arms_of(expr);
  if (!lanes_->vary(expr[0])) return codegen::choice(scalar(expr[0]), vector(arms[0]), vector(arms[1]));
  const Code mask = vector(expr[0]);
  if (arms[0]->reads) return codegen::choice(call("tw_all", {mask}), vector(arms[0]), lane_by_lane(expr));
  if (arms[1]->reads) return codegen::choice(call("tw_any", {mask}), lane_by_lane(expr), vector(arms[1]));
  if (expr.is(Op::Select)) return call("tw_select", {mask, vector(arms[0]), vector(arms[1])});
  return codegen::infix(mask, expr.is(Op::And) ? "&" : "|", vector(expr[1]));
}

Code VectorPrinter::lane_by_lane(const Expr& expr) {
  const bool is_mask = expr->type == DType::Bool;
  const Code value = is_mask ? codegen::prefix("-", scalar(expr)) : scalar(expr);
  return {concat("tw_each<", is_mask ? "int" : type_name(expr->type), ">([&](int ", names.of(lanes_->lane.get()),
                 ") { return ", value, "; })")};
}

void VectorPrinter::statement(const Stmt& statement) {
  if (as_vectors_) return vector_statement(statement);
  const auto* loop = statement->as<For>();
  if (!loop || loop->kind != LoopKind::Vectorized) {
    if (const Var result = result_of(statement); lanes_ && result.defined()) lanes_->vectors.erase(result);
    return ScalarPrinter::statement(statement);
  }
  const Setting vectors(as_vectors_, true);
  lanes_.emplace(loop->var);
  const bool declares =
      std::any_of(loop->body.begin(), loop->body.end(), [](const Stmt& s) { return !s->is<Store>(); });
  declares ? open("") : names.open_scope();
  names.declare(loop->var.get(), loop->var->name);
  block(loop->body);
  declares ? close() : names.close_scope();
  lanes_.reset();
}

void VectorPrinter::vector_statement(const Stmt& statement) {
  if (const auto* let = statement->as<Let>()) {
    if (lanes_->vary(let->value)) return define_vector(let->var, let->value);
    lanes_->vectors.erase(let->var);
    return define(let->var, scalar(let->value));
  }
  if (const auto* assignment = statement->as<Store>()) return store(*assignment, statement->where);
  if (const auto* conditional = statement->as<If>()) return branch(*conditional, statement->where);
  if (statement->is<Allocate, Call>()) {  // the only call here is a prefetch, for which one lane is enough
    const Setting scalars(as_vectors_, false);
    return ScalarPrinter::statement(substitute(Block{statement}, {{lanes_->lane, 0}}).front());
  }
  const auto* loop = statement->as<For>();
  if (!loop || lanes_->vary(loop->begin) || lanes_->vary(loop->end)) return lane_by_lane(statement);
  if (const std::string hint = loop_hint(*loop); !hint.empty()) line(hint);
  names.open_scope();
  const Code var{names.declare(loop->var.get(), loop->var->name)};
  open(concat("for (", type_name(loop->var->type), ' ', var, " = ", scalar(loop->begin), "; ",
              codegen::infix(var, "<", scalar(loop->end)), "; ++", var, ')'));
  block(loop->body);
  close();
  names.close_scope();
}

void VectorPrinter::define_vector(const Var& var, const Expr& value) {
  const Code code = vector(value);
  line(concat("const ", vector_name(var->type), ' ', names.declare(var.get(), var->name), " = ", code, ';'));
  lanes_->vectors.insert(var);
}

void VectorPrinter::store(const Store& store, const Location& where) {
  const Element& target = store.target;
  if (const std::optional<Expr> start = lanes_->start_of_run(target.indices[0], target.buffer->type)) {
    return define({}, call("tw_store", {address(target.buffer, *start), vector(store.value)}));
  }
  // Lanes may update one element, and then each must see what the one before it wrote.
  const Stmt whole = stmt(store, where);
  if (analysis::effects_of(whole).reads.contains(target.storage()) || !lanes_->vary(store.value))
    return lane_by_lane(whole);
  const Var values = variable("values", store.value->type);
  open("");
  define_vector(values, store.value);
  lane_by_lane(stmt(Store{target, values}, where));
  close();
}

void VectorPrinter::branch(const If& branch, const Location& where) {
  if (!lanes_->vary(branch.condition)) {
    open(concat("if (", scalar(branch.condition), ')'));
    block(branch.then_body);
    if (!branch.else_body.empty()) reopen("else");
    block(branch.else_body);
    return close();
  }
  const Var taken = variable("taken", DType::Bool);
  define_vector(taken, branch.condition);
  open(concat("if (tw_all(", names.of(taken.get()), "))"));
  block(branch.then_body);
  reopen(concat("else if (tw_any(", names.of(taken.get()), "))"));
  lane_by_lane(stmt(If{taken, branch.then_body, branch.else_body}, where));
  if (!branch.else_body.empty()) reopen("else");
  block(branch.else_body);
  close();
}

void VectorPrinter::lane_by_lane(const Stmt& statement) {
  const Setting scalars(as_vectors_, false);
  const std::string lane = names.of(lanes_->lane.get());
  open(concat("for (int ", lane, " = 0; ", lane, " < tw_lanes; ++", lane, ')'));
  this->statement(statement);
  close();
}

}  // namespace tilewright::cpu
