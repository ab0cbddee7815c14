// Prints the part of the IR that means the same in every dialect of C++. A back end overrides `expression` and
// `statement`, prints what it must itself, and passes the rest on.
#pragma once

#include <string>
#include <string_view>

#include "codegen/code.h"
#include "codegen/names.h"
#include "ir/stmt.h"

namespace tilewright::codegen {

class Printer {
 public:
  virtual ~Printer() = default;

 protected:
  // How a value of this type is declared. Here: bool, the integers of 8 bits or more, float and double.
  virtual std::string type_name(DType type) const;
  // The element, as something that can be read, assigned to, or have its address taken.
  virtual Code element(const ir::Element& element) = 0;

  // Here: finite constants, Variable, Load, Address, Foreign, Select, InBounds, Neg, BitNot, Not, the operations that
  // have an `infix`, and Cast as C does it. Results narrower than an int are wrapped.
  virtual Code expression(const ir::Expr& expr);
  // Here: Let, Store, If, For, Loop, Jump, Call and Assume.
  virtual void statement(const ir::Stmt& statement);
  // A line to put before the loop, such as a pragma.
  virtual std::string loop_hint(const ir::For& /*loop*/) const { return {}; }

  std::vector<Code> expressions(const ir::Exprs& exprs);
  Code converted(const Code& value, DType type) const;
  // Narrows the result of C's arithmetic, which promotes small integers.
  Code wrapped(const Code& value, DType type) const;

  // Prints each statement, under a #line mark if it comes from another line than the one before.
  void block(const ir::Block& block);
  // Prints `const type var = value;`, or just `value;` if `var` is absent.
  void define(const ir::Var& var, const Code& value);

  void line(std::string_view text);
  void open(std::string_view header);    // header {
  void reopen(std::string_view header);  // } header {
  void close();
  void mark(const Location& where);
  // Hands over all that was printed, and starts afresh.
  std::string take_text();

  Names names;

 private:
  void store(const ir::Store& store);
  void branch(const ir::If& branch);
  void loop(const ir::For& loop);

  std::string text_;
  int depth_ = 0;
  Location marked_;
};

}  // namespace tilewright::codegen
