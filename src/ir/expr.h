// Scalar expressions, and the buffers that they read. All are immutable and cheap to copy.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/ops.h"
#include "support/diagnostics.h"

namespace tilewright::ir {

struct ExprNode;

class Expr {
 public:
  Expr() = default;  // absent
  // An int32 constant, or an int64 one if it does not fit.
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Expr(Integer value) : Expr(literal(static_cast<int64_t>(value))) {}
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return node_.get(); }
  const Expr& operator[](size_t operand) const;
  bool is(Op op) const;

 private:
  static Expr literal(int64_t value);
  std::shared_ptr<const ExprNode> node_;
};

// An expression with Op::Variable. Variables have identity; their names are only for people.
using Var = Expr;
using Exprs = std::vector<Expr>;

enum class Memory : uint8_t {
  Global,
  Shared,    // one per block
  Fragment,  // one per block, spread over its threads' registers
  Local,     // one per thread, or one per iteration if it is allocated inside a parallel loop
};

// A piece of memory. Effects, live ranges and layouts belong to it, whatever view they come through.
struct StorageNode {
  std::string name;
  Memory memory;
  DType type;   // as declared
  Exprs shape;  // as declared; constant unless global
  Location declared;
  bool zeroed = false;  // scratch that holds zeros when a call starts
};
using Storage = std::shared_ptr<const StorageNode>;

// A view of a storage from its first byte. In a program as written, only global views have other than row-major
// strides.
struct BufferNode {
  std::string name;
  Storage storage;
  DType type;
  Exprs shape;
  Exprs strides;          // in elements
  bool streamed = false;  // a hint that what is read through this view is not wanted again

  Memory memory() const { return storage->memory; }
  size_t rank() const { return shape.size(); }
};
using Buffer = std::shared_ptr<const BufferNode>;

struct Element {
  Buffer buffer;
  Exprs indices;

  const Storage& storage() const { return buffer->storage; }
};

struct ExprNode {
  Op op;
  DType type;
  Exprs operands;
  Scalar value;      // Constant
  Buffer buffer;     // Load, Address
  std::string name;  // Variable, Foreign
  size_t hash = 0;
  int64_t newest = 0;  // the serial number of the latest variable in the tree
  int64_t size = 1;    // nodes in the tree
  bool reads = false;  // there is a Load in the tree

  Element element() const { return {buffer, operands}; }
};

inline const Expr& Expr::operator[](size_t operand) const { return node_->operands[operand]; }
inline bool Expr::is(Op op) const { return node_->op == op; }

// Structural equality, in which variables and buffers compare by identity, and an order that puts old variables first.
bool same(const Expr& a, const Expr& b);
bool same(const Exprs& a, const Exprs& b);
int compare(const Expr& a, const Expr& b);

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
};
struct ExprSame {
  bool operator()(const Expr& a, const Expr& b) const { return same(a, b); }
};
// Never let the order of these decide generated code: it differs from run to run, and the code is a cache key.
template <class Value>
using ExprMap = std::unordered_map<Expr, Value, ExprHash, ExprSame>;
using ExprSet = std::unordered_set<Expr, ExprHash, ExprSame>;

Var variable(std::string name, DType type = DType::Int32);
Expr constant(Scalar value);
Expr integer(int64_t value, DType type);  // of any type, floats too
Expr real(double value, DType type);
Expr boolean(bool value);
Expr load(const Element& element);
Expr address_of(const Element& element);
Expr foreign(std::string name, DType type, Exprs arguments);
Expr cast(const Expr& value, DType type);
Expr bitcast(const Expr& value, DType type);
Expr select(const Expr& condition, const Expr& a, const Expr& b);

// The type that the language converts two operands to.
DType common_type(DType a, DType b);

// Applies an operation of the table, after converting the operands to their common type. Folds constants, and integer
// identities such as x + 0. The operands must be in the operation's domain.
Expr make(Op op, Exprs operands);

// The same operation on other operands, folded as `make` does.
Expr with_operands(const Expr& expr, Exprs operands);

std::optional<int64_t> as_integer(const Expr& expr);  // of an integer or bool constant
int64_t known(const Expr& expr);                      // the same, where it must be one
std::vector<int64_t> known(const Exprs& exprs);
inline bool is_constant(const Expr& expr, int64_t value) { return as_integer(expr) == value; }

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);  // FloorDiv, or Div for floats
Expr operator%(const Expr& a, const Expr& b);  // FloorMod
Expr operator^(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);
Expr eq(const Expr& a, const Expr& b);
Expr ne(const Expr& a, const Expr& b);
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr ceil_divide(const Expr& a, const Expr& b);
Expr product(const Exprs& factors);

// A new storage, and the view of all of it. Strides default to row-major.
Buffer make_buffer(std::string name, Memory memory, DType type, Exprs shape, Location declared = {},
                   Exprs strides = {});
Buffer make_view(std::string name, Storage storage, DType type, Exprs shape, Exprs strides = {});
Buffer zeroed(const Buffer& scratch);  // a new storage like that one
Buffer streamed(const Buffer& view);
Exprs row_major_strides(const Exprs& shape);
int64_t bytes_of(const Storage& storage);  // of a storage with a constant shape

// The position of an element in its buffer, counted in elements and computed in `type`.
Expr offset_of(const Element& element, DType type = DType::Int32);
// The indices of row-major position `offset` in `shape`.
Exprs unflatten(const Expr& offset, const Exprs& shape);

// Computes an expression that reads no memory. Nothing if a variable has no value, or on a division by zero.
std::optional<Scalar> evaluate(const Expr& expr, const ExprMap<Scalar>& values);

}  // namespace tilewright::ir
