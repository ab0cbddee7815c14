#include "language/builder.h"

#include <algorithm>

#include "analysis/effects.h"
#include "ir/traverse.h"

namespace tilewright::language {
namespace {

using ir::Op;

constexpr size_t max_nesting = 128;
constexpr int64_t max_statements = 200'000;
// Larger definitions stay opaque, so that a chain of Lets cannot expand exponentially.
constexpr int64_t max_expansion_size = 200;

thread_local Builder* newest = nullptr;

std::string_view noun(Scope::Kind kind) {
  if (kind == Scope::Kind::Kernel) return "kernel";
  if (kind == Scope::Kind::Function) return "vector function";  // the outermost one never ends
  return kind == Scope::Kind::Branch ? "branch" : "loop";
}

bool ends_in_jump(const ir::Block& block) { return !block.empty() && block.back()->is<ir::Jump>(); }

}  // namespace

Builder::Builder(std::string name, Location where) : where(where), previous_(newest) {
  function.name = std::move(name);
  function.where = where;
  scopes.reserve(max_nesting);  // references to open scopes stay valid
  scopes.push_back({.kind = Scope::Kind::Function, .where = std::move(where)});
  newest = this;
}

Builder::~Builder() { newest = previous_; }

Builder* Builder::active() { return newest; }

Builder& builder() {
  if (!newest)
    refuse("this works only while a kernel is being defined\nhelp: call it from a T.prim_func or jit function");
  return *newest;
}

Scope& Builder::open(Scope::Kind kind, std::function<ir::Block(Scope&)> wrap) {
  if (scopes.size() == max_nesting) refuse("loops and branches may nest at most ", max_nesting, " deep");
  scopes.push_back({kind, std::move(wrap), ++scopes_opened_, where, scopes.back().facts});
  return scopes.back();
}

Scope Builder::discard() {
  require(scopes.size() > 1, "no scope is open");
  Scope scope = std::move(scopes.back());
  scopes.pop_back();
  for (const void* key : scope.declared) declarations_.at(key).ended_with = scope.kind;
  return scope;
}

void Builder::close() {
  require(scopes.size() > 1, "no scope is open");
  ir::Block statements;
  if (Scope& inner = scopes.back(); inner.wrap) {
    Scope scope = discard();
    statements = scope.wrap(scope);
  } else {
    Scope& outer = scopes.end()[-2];
    outer.declared.insert(outer.declared.end(), inner.declared.begin(), inner.declared.end());
    outer.facts = inner.facts;
    statements = std::move(inner.body);
    scopes.pop_back();
  }
  if (!ends_in_jump(scopes.back().body)) ir::append(scopes.back().body, statements);
}

Scope* Builder::innermost(Scope::Kind kind) {
  const auto found =
      std::find_if(scopes.rbegin(), scopes.rend(), [&](const Scope& scope) { return scope.kind == kind; });
  return found == scopes.rend() ? nullptr : &*found;
}

bool Builder::always_runs() const {
  return std::none_of(scopes.begin(), scopes.end(),
                      [](const Scope& scope) { return scope.is_conditional() || analysis::jumps_out(scope.body); });
}

ir::Kernel& Builder::kernel() {
  if (!inside(Scope::Kind::Kernel)) refuse("this must be inside a kernel\nhelp: put it under `with T.Kernel(...)`");
  return function.kernels.back();
}

void Builder::add(const ir::Stmt& statement) {
  kernel();
  if (++statements_ > max_statements) {
    refuse("a function may have at most ", max_statements, " statements\nhelp: use a kernel loop, such as T.serial");
  }
  ir::for_each_expr(statement, [&](const ir::Expr& expr) { check(expr); });
  ir::for_each_element(statement, [&](const ir::Element& element) { check(element.buffer); });
  if (const ir::Var result = ir::result_of(statement); result.defined()) declare(result);
  if (!ends_in_jump(scopes.back().body)) scopes.back().body.push_back(statement);
}

ir::Var Builder::let(const ir::Expr& value, std::string name) {
  const ir::Var var = ir::variable(std::move(name), value->type);
  emit(ir::Let{var, value});
  Declaration& declaration = declarations_.at(var.get());
  declaration.value = value;
  if (is_float(value->type)) return var;
  const ir::Expr expansion = expand(value);
  if (!value->reads && expansion->size <= max_expansion_size) {
    declaration.expansion = expansion;
  } else {
    scopes.back().facts.define(var, expansion);
  }
  return var;
}

ir::Expr Builder::pin(const ir::Expr& value, std::string name) {
  return value->reads ? let(value, std::move(name)) : value;
}

void Builder::check(const ir::Expr& expr) {
  ir::walk(expr, [&](const ir::Expr& part) {
    if (part->buffer) check(part->buffer);
    if (part.is(Op::Load)) check_readable(part->buffer);
    if (!part.is(Op::Variable)) return;
    const auto found = declarations_.find(part.get());
    if (found == declarations_.end()) {
      refuse(part->name, " has no value in ", function.name, "\n",
             "help: a T.dynamic size must appear in the shape or strides of a tensor parameter");
    }
    if (found->second.ended_with) out_of_scope(part->name, found->second, false);
  });
}

void Builder::check(const ir::Buffer& buffer) {
  const auto found = declarations_.find(buffer->storage.get());
  if (found == declarations_.end()) refuse(buffer->name, " belongs to another function\nhelp: pass it as a parameter");
  if (found->second.ended_with) out_of_scope(buffer->name, found->second, true);
  if (buffer->memory() != ir::Memory::Global) {
    const auto is_zero = [](const ir::Expr& extent) { return ir::is_constant(extent, 0); };
    if (std::any_of(buffer->shape.begin(), buffer->shape.end(), is_zero))
      refuse(buffer->name, " is used, but has no elements\nhelp: its extents must be positive");
    return;
  }
  for (const ir::Expr& extent : buffer->shape) check(extent);
  for (const ir::Expr& stride : buffer->strides) check(stride);
}

bool Builder::is_unreadable(const ir::Buffer& buffer) {
  if (buffer->memory() != ir::Memory::Fragment) return false;
  const Role& given = role(buffer->storage);
  if (given.kind != Role::Kind::Reducer || given.phase == Role::Phase::Finalized) return false;
  return given.phase == Role::Phase::Accumulating || inside(Scope::Kind::Parallel);
}

void Builder::check_readable(const ir::Buffer& buffer) {
  if (is_unreadable(buffer)) {
    refuse("the reducer ", buffer->name, " is read while its parts are still spread over threads\n",
           "help: call T.finalize_reducer(", buffer->name, ") first");
  }
}

void Builder::out_of_scope(std::string_view name, const Declaration& declaration, bool is_buffer) const {
  const std::string_view scope = noun(*declaration.ended_with);
  refuse(name, " is used after the ", scope, " that defines it",
         declaration.where ? concat(" (line ", declaration.where->line, ")") : "", "\nhelp: ",
         *declaration.ended_with == Scope::Kind::Kernel     ? "kernels share only tensors and T.alloc_global memory"
         : *declaration.ended_with == Scope::Kind::Function ? "pass it on through a T.alloc_shared tile from before"
         : is_buffer ? concat("allocate it before the ", scope)
                     : concat("to carry a value out, create it with T.alloc_var before the ", scope));
}

void Builder::declare(const void* key, std::shared_ptr<const void> object) {
  declarations_[key] = {.object = std::move(object), .where = where, .on_host = !inside(Scope::Kind::Kernel)};
  scopes.back().declared.push_back(key);
}

void Builder::declare(const ir::Var& var) { declare(var.get(), std::make_shared<ir::Var>(var)); }
void Builder::declare(const ir::Storage& storage) { declare(storage.get(), storage); }

bool Builder::is_live(const ir::Storage& storage) const {
  const auto found = declarations_.find(storage.get());
  return found != declarations_.end() && !found->second.ended_with;
}

ir::Expr Builder::definition(const ir::Var& var) const {
  const auto found = declarations_.find(var.get());
  return found == declarations_.end() ? ir::Expr() : found->second.value;
}

ir::Var Builder::provisional(const ir::Var& var) {
  provisional_[var.get()] = std::make_shared<ir::Var>(var);
  return var;
}

ir::Buffer Builder::provisional(const ir::Buffer& buffer) {
  provisional_[buffer.get()] = buffer;
  if (!declarations_.contains(buffer->storage.get())) provisional_[buffer->storage.get()] = buffer->storage;
  return buffer;
}

// Nothing but people reads a name, so it can change while the function is being built.
void Builder::rename(const ir::Var& var, std::string_view name) {
  if (provisional_.erase(var.get())) const_cast<std::string&>(var->name) = name;
}

void Builder::rename(const ir::Buffer& buffer, std::string_view name) {
  if (provisional_.erase(buffer.get())) const_cast<std::string&>(buffer->name) = name;
  if (provisional_.erase(buffer->storage.get())) const_cast<std::string&>(buffer->storage->name) = name;
}

ir::Expr Builder::expand(const ir::Expr& expr) const {
  return ir::rewrite(expr, [&](const ir::Expr& part) {
    if (!part.is(Op::Variable)) return part;
    const auto found = declarations_.find(part.get());
    const bool defined = found != declarations_.end() && !found->second.ended_with && found->second.expansion.defined();
    return defined ? found->second.expansion : part;
  });
}

bool Builder::is_host_value(const ir::Expr& expr) const {
  return !ir::contains(expr, [&](const ir::Expr& part) {
    if (!part.is(Op::Variable)) return part->buffer != nullptr || part.is(Op::Foreign);
    const auto found = declarations_.find(part.get());
    return found != declarations_.end() && !found->second.on_host;
  });
}

bool Builder::uses_scalar_parameter(const ir::Expr& expr) const {
  return std::any_of(function.parameters.begin(), function.parameters.end(), [&](const ir::Parameter& parameter) {
    return ir::contains(expr, [&](const ir::Expr& part) { return part.get() == parameter.scalar.get(); });
  });
}

int64_t static_integer(const Value& value, std::string_view role) {
  const ir::Expr index = as_index(value, role);
  const auto number = ir::as_integer(newest && !index.is(Op::Constant) ? newest->simplify(index) : index);
  if (!number) refuse(role, " must be known at compile time, but ", index, " is a run-time value");
  return *number;
}

}  // namespace tilewright::language
