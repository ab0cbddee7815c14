// Records a program, statement by statement, as a front end runs the user's code.
//
// The language's operations (language.h) are free functions that act on the calling thread's newest Builder:
//
//   Builder builder("twice", where);
//   auto x = declare_tensor("X", {256}, DType::Float32);
//   begin_kernel({1}, {128});
//   auto i = begin_parallel({256})[0];
//   store(element(x, {i}), compute(Op::Mul, {element(x, {i}), 2}));
//   end();
//   end();
//   ir::Function function = finish();
//
// This class keeps what they share: the open scopes, what is declared in them, and the user's current line.
#pragma once

#include <functional>

#include "analysis/facts.h"
#include "ir/print.h"
#include "language/value.h"
#include "support/text.h"

namespace tilewright::language {

struct Scope {
  enum class Kind : uint8_t {
    Function,
    Kernel,
    Branch,
    Loop,
    Parallel,
    Unrolled,  // a loop that the front end runs itself
    Round,     // one iteration of it
  } kind;
  // Makes the statements that stand for the scope. Without it they join the enclosing block, declarations and all.
  std::function<ir::Block(Scope&)> wrap;
  int serial = 0;
  Location where;
  analysis::Facts facts;
  ir::Block body;
  std::vector<const void*> declared;

  ir::Expr condition;         // of a Branch
  std::vector<ir::Var> vars;  // of a Parallel
  ir::Exprs extents;
  ir::Buffer stopped;  // of an Unrolled: whether a run-time `break` has happened

  // Whether the kernel decides how often the body runs.
  bool is_conditional() const {
    return kind == Kind::Branch || kind == Kind::Loop || kind == Kind::Parallel || (kind == Kind::Round && wrap);
  }
};

// What a storage is for, where that changes the meaning of its accesses.
struct Role {
  enum class Kind : uint8_t { Plain, Variable, Reducer, Barrier } kind = Kind::Plain;
  ir::Combiner combiner = ir::Combiner::Sum;
  enum class Phase : uint8_t { Filled, Accumulating, Finalized } phase = Phase::Filled;
};

// Maps a buffer's indices to those of the array that holds its elements in row-major order.
struct Layout {
  std::vector<ir::Var> indices;
  ir::Exprs position;
};

struct Warning {
  Location where;
  std::string message;
};

class Builder {
 public:
  Builder(std::string name, Location where);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  static Builder* active();  // may be null

  // Scopes.
  Scope& open(Scope::Kind kind, std::function<ir::Block(Scope&)> wrap);
  void close();
  Scope discard();  // ends the innermost scope and its declarations, and emits nothing
  Scope* innermost(Scope::Kind kind);
  bool inside(Scope::Kind kind) { return innermost(kind) != nullptr; }

  bool always_runs() const;  // whether every launch reaches this point

  // Adds a statement, once sure that all it names is in scope.
  template <class Kind>
  void emit(Kind what) {
    add(ir::stmt(std::move(what), where));
  }
  void add(const ir::Stmt& statement);
  ir::Var let(const ir::Expr& value, std::string name);
  ir::Expr pin(const ir::Expr& value, std::string name);  // the value now: a Let, if it reads memory
  void check(const ir::Expr& expr);
  void check(const ir::Buffer& buffer);
  bool is_unreadable(const ir::Buffer& buffer);  // a reducer that is not yet finalized
  void check_readable(const ir::Buffer& buffer);

  // Declarations last until the end of the innermost scope.
  void declare(const ir::Var& var);
  void declare(const ir::Storage& storage);
  bool is_live(const ir::Storage& storage) const;
  bool is_declared(const ir::Var& var) const { return declarations_.contains(var.get()); }
  ir::Expr definition(const ir::Var& var) const;  // the value of its Let; absent if it has none

  // A call returns a variable or buffer before the program names it. Until then its name is provisional.
  ir::Var provisional(const ir::Var& var);
  ir::Buffer provisional(const ir::Buffer& buffer);
  bool is_provisional(const void* object) const { return provisional_.contains(object); }
  void rename(const ir::Var& var, std::string_view name);
  void rename(const ir::Buffer& buffer, std::string_view name);

  // Reasoning about integers, seeing through Lets.
  ir::Expr expand(const ir::Expr& expr) const;
  ir::Expr simplify(const ir::Expr& expr) const { return scopes.back().facts.simplify(expand(expr)); }
  bool proves(const ir::Expr& condition) const { return scopes.back().facts.proves(expand(condition)); }
  bool is_host_value(const ir::Expr& expr) const;  // of only the function's scalars and sizes
  bool uses_scalar_parameter(const ir::Expr& expr) const;

  ir::Kernel& kernel();  // the one being built
  Role& role(const ir::Storage& storage) { return roles_[storage]; }
  void warn(std::string message) { warnings.push_back({where, std::move(message)}); }

  Location where;
  ir::Function function;
  std::vector<Scope> scopes;
  std::vector<Warning> warnings;
  std::unordered_map<ir::Buffer, Type> packed;         // the buffers whose elements have lanes
  std::vector<std::pair<ir::Buffer, Layout>> layouts;  // of global buffers, in this kernel
  ir::Buffer random_state;

 private:
  struct Declaration {
    std::shared_ptr<const void> object;  // keeps the key from being reused
    Location where;
    ir::Expr value;
    ir::Expr expansion;
    bool on_host;
    std::optional<Scope::Kind> ended_with;
  };
  void declare(const void* key, std::shared_ptr<const void> object);
  [[noreturn]] void out_of_scope(std::string_view name, const Declaration& declaration, bool is_buffer) const;

  Builder* previous_;
  int scopes_opened_ = 0;
  int64_t statements_ = 0;
  std::unordered_map<const void*, Declaration> declarations_;
  std::unordered_map<const void*, std::shared_ptr<const void>> provisional_;
  std::unordered_map<ir::Storage, Role> roles_;
};

// The active builder. Throws CompileError if there is none.
Builder& builder();

// Throws CompileError at the user's current line.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Builder::active() ? Builder::active()->where : nullptr, concat(parts...));
}

// The value of an integer that must be known while compiling.
int64_t static_integer(const Value& value, std::string_view role);

}  // namespace tilewright::language
