#include "codegen/printer.h"

#include <utility>

#include "support/text.h"

namespace tilewright::codegen {

using ir::Op;

namespace {

bool is_promoted(DType type) { return !is_float(type) && bits(type) < 32; }

bool is_short(const ir::Block& body) { return body.size() == 1 && body.front()->is<ir::Jump>(); }

std::string_view keyword(const ir::Jump& jump) {
  switch (jump.kind) {
    case ir::Jump::Kind::Break: return "break;";
    case ir::Jump::Kind::Continue: return "continue;";
    default: return "return;";
  }
}

}  // namespace

std::string Printer::type_name(DType type) const {
  switch (type) {
    case DType::Bool: return "bool";
    case DType::Int8: return "signed char";
    case DType::Int16: return "short";
    case DType::Int32: return "int";
    case DType::Int64: return "long long";
    case DType::UInt8: return "unsigned char";
    case DType::UInt16: return "unsigned short";
    case DType::UInt32: return "unsigned";
    case DType::UInt64: return "unsigned long long";
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    default: internal_error(concat("C++ has no type for ", type));
  }
}

Code Printer::converted(const Code& value, DType type) const {
  const std::string name = type_name(type);
  return name.find(' ') == std::string::npos ? call(name, {value}) : prefix(concat('(', name, ')'), value);
}

Code Printer::wrapped(const Code& value, DType type) const {
  return is_promoted(type) ? converted(value, type) : value;
}

std::vector<Code> Printer::expressions(const ir::Exprs& exprs) {
  std::vector<Code> codes;
  codes.reserve(exprs.size());
  for (const ir::Expr& expr : exprs) codes.push_back(expression(expr));
  return codes;
}

Code Printer::expression(const ir::Expr& expr) {
  switch (expr->op) {
    case Op::Constant: return literal(expr->value);
    case Op::Variable: return {names.of(expr.get())};
    case Op::Load: return element(expr->element());
    case Op::Address: return prefix("&", element(expr->element()));
    case Op::Foreign: return converted(call(expr->name, expressions(expr->operands)), expr->type);
    case Op::InBounds: return expression(expr[0]);
    default: break;
  }
  std::vector<Code> operands = expressions(expr->operands);
  switch (expr->op) {
    case Op::Cast: return converted(operands[0], expr->type);
    case Op::Select: return choice(operands[0], operands[1], operands[2]);
    case Op::Neg: return wrapped(prefix("-", operands[0]), expr->type);
    case Op::Not: return prefix("!", operands[0]);
    case Op::BitNot: return wrapped(prefix(expr->type == DType::Bool ? "!" : "~", operands[0]), expr->type);
    default: break;
  }
  const ir::OpInfo& op = ir::info(expr->op);
  if (op.infix.empty()) internal_error(concat("the printer cannot spell ", op.name, " of ", expr->type));
  // Promoted to int, the product of two uint16 could overflow.
  if (expr.is(Op::Mul) && expr->type == DType::UInt16) operands[0] = converted(operands[0], DType::UInt32);
  if ((expr.is(Op::Lt) || expr.is(Op::Le)) && expr[0].is(Op::Constant)) {
    return infix(operands[1], expr.is(Op::Lt) ? ">" : ">=", operands[0]);
  }
  const Code result = infix(operands[0], op.infix, operands[1]);
  return op.gives_bool ? result : wrapped(result, expr->type);
}

void Printer::statement(const ir::Stmt& statement) {
  if (const auto* let = statement->as<ir::Let>()) {
    define(let->var, expression(let->value));
  } else if (const auto* assignment = statement->as<ir::Store>()) {
    store(*assignment);
  } else if (const auto* conditional = statement->as<ir::If>()) {
    branch(*conditional);
  } else if (const auto* counted = statement->as<ir::For>()) {
    loop(*counted);
  } else if (const auto* endless = statement->as<ir::Loop>()) {
    open("while (true)");
    block(endless->body);
    close();
  } else if (const auto* jump = statement->as<ir::Jump>()) {
    line(keyword(*jump));
  } else if (const auto* foreign = statement->as<ir::Call>()) {
    define(foreign->result, call(foreign->name, expressions(foreign->arguments)));
  } else {
    require(statement->is<ir::Assume>(), "a statement reached a printer that does not know it");
  }
}

void Printer::store(const ir::Store& store) {
  const std::string target = element(store.target).text;
  const ir::Expr& value = store.value;
  const bool is_native = !is_promoted(value->type) && bits(value->type) >= 32;
  const bool updates = is_native && (value.is(Op::Add) || value.is(Op::Sub) || value.is(Op::Mul)) &&
                       ir::same(value[0], ir::load(store.target));
  if (updates) return line(concat(target, ' ', ir::info(value->op).infix, "= ", expression(value[1]), ';'));
  line(concat(target, " = ", expression(value), ';'));
}

void Printer::branch(const ir::If& branch) {
  const auto header = [&](const ir::If& arm) { return concat("if (", expression(arm.condition), ')'); };
  if (is_short(branch.then_body) && branch.else_body.empty()) {
    return line(concat(header(branch), ' ', keyword(*branch.then_body.front()->as<ir::Jump>())));
  }
  open(header(branch));
  const ir::If* arm = &branch;
  block(arm->then_body);
  while (arm->else_body.size() == 1 && arm->else_body.front()->is<ir::If>()) {
    arm = arm->else_body.front()->as<ir::If>();
    reopen("else " + header(*arm));
    block(arm->then_body);
  }
  if (!arm->else_body.empty()) {
    reopen("else");
    block(arm->else_body);
  }
  close();
}

void Printer::loop(const ir::For& loop) {
  if (const std::string hint = loop_hint(loop); !hint.empty()) line(hint);
  names.open_scope();
  const Code var{names.declare(loop.var.get(), loop.var->name)};
  open(concat("for (", type_name(loop.var->type), ' ', var, " = ", expression(loop.begin), "; ",
              infix(var, "<", expression(loop.end)), "; ++", var, ')'));
  block(loop.body);
  close();
  names.close_scope();
}

void Printer::block(const ir::Block& block) {
  for (const ir::Stmt& each : block) {
    mark(each->where);
    statement(each);
  }
}

void Printer::define(const ir::Var& var, const Code& value) {
  if (!var.defined()) return line(value.text + ';');
  line(concat("const ", type_name(var->type), ' ', names.declare(var.get(), var->name), " = ", value, ';'));
}

void Printer::line(std::string_view text) {
  if (!text.empty()) text_.append(2 * static_cast<size_t>(depth_), ' ').append(text);
  text_ += '\n';
}

void Printer::open(std::string_view header) {
  line(header.empty() ? "{" : concat(header, " {"));
  ++depth_;
  names.open_scope();
}

void Printer::reopen(std::string_view header) {
  names.close_scope();
  --depth_;
  open(concat("} ", header));
}

void Printer::close() {
  names.close_scope();
  --depth_;
  line("}");
}

void Printer::mark(const Location& where) {
  if (!where || where->line <= 0) return;
  const bool same_file = marked_ && marked_->file == where->file;
  if (same_file && marked_->line == where->line) return;
  text_ += concat("#line ", where->line, same_file ? "" : ' ' + string_literal(where->file), '\n');
  marked_ = where;
}

std::string Printer::take_text() {
  marked_ = nullptr;
  return std::exchange(text_, {});
}

}  // namespace tilewright::codegen
