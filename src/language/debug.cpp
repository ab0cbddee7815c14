#include "language/debug.h"

#include <algorithm>
#include <cmath>

#include "language/builder.h"
#include "language/control.h"
#include "language/copy.h"

namespace tilewright::language {
namespace {

using ir::Memory;

// The names that TileLang's lines have.
std::string_view printed_name(DType type) {
  switch (type) {
    case DType::Int8: return "signed char";
    case DType::Int16: return "short";
    case DType::Int32: return "int";
    case DType::Int64: return "long";
    case DType::UInt8: return "unsigned char";
    case DType::UInt16: return "unsigned short";
    case DType::UInt32: return "uint";
    case DType::UInt64: return "ulong";
    case DType::Float8E4M3: return "fp8_e4_t";
    case DType::Float8E5M2: return "fp8_e5_t";
    case DType::BFloat16: return "bfloat16_t";
    case DType::Float16: return "half_t";
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    default: return name(type);
  }
}

// A NUL would end the text in generated code.
std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) result += letter == '\0' ? "\\0" : std::string{letter};
  return result;
}

// Targets give a NaN different signs, which would show.
ir::Expr printable(const ir::Expr& value) {
  if (!is_float(value->type)) return value;
  const ir::Expr wide = ir::cast(value, std::max(value->type, DType::Float32));
  return ir::select(ir::make(ir::Op::IsNan, {wide}), ir::real(std::nan(""), wide->type), wide);
}

class Line {
 public:
  explicit Line(std::string_view message) {
    *this << concat("msg='", message, "' BlockIdx=(") << block_index(0) << ", " << block_index(1) << ", "
          << block_index(2) << "), ThreadIdx=(" << thread_index(0) << ", " << thread_index(1) << ", " << thread_index(2)
          << ")";
  }
  Line& operator<<(const char* text) { return *this << std::string(text); }
  Line& operator<<(const std::string& text) {
    print_.text.back() += printable(text);
    return *this;
  }
  Line& operator<<(const Value& value) {
    print_.values.push_back(printable(value.expr));
    print_.text.emplace_back();
    return *this;
  }
  void emit() const { builder().emit(print_); }

 private:
  ir::Print print_{{""}};
};

void add_precondition(ir::Expr condition, std::string message) {
  Builder& b = builder();
  b.check(condition);
  for (const Scope& scope : b.scopes) {
    if (scope.kind == Scope::Kind::Branch) condition = !scope.condition || condition;
  }
  b.function.preconditions.push_back({condition, std::move(message), b.where});
}

}  // namespace

void print_message(std::string_view message) {
  if (message.empty()) refuse("T.print needs a value or a msg");
  Line(message).emit();
}

void print_value(const Value& value, std::string_view message) {
  if (value.type.lanes > 1) {
    for (int i = 0; i < value.type.lanes; ++i)
      print_value(lane(value, i), message.empty() ? concat("lane ", i) : message);
    return;
  }
  Line line(message.empty() ? concat("expr<", value.expr, ">") : message);
  (line << concat(": dtype=", printed_name(value.type.element), " value=") << value).emit();
}

void print_slice(const Slice& slice, std::string_view message, int thread) {
  Builder& b = builder();
  const ir::Buffer& buffer = slice.buffer();
  const bool by_one_thread = slice.memory() == Memory::Shared || slice.memory() == Memory::Fragment;
  if (by_one_thread && (thread < 0 || thread >= b.kernel().thread_count())) {
    refuse("thread ", thread, " cannot print: the block has ", b.kernel().thread_count(), " threads");
  }
  ir::Element element = slice.corner;
  // Reading a whole fragment from one thread would make every thread hold all of it.
  if (slice.memory() == Memory::Fragment && !b.inside(Scope::Kind::Parallel)) {
    const Slice staged = allocate(Memory::Shared, {slice.extents.begin(), slice.extents.end()}, type_of(buffer),
                                  buffer->name + "_printed");
    copy(slice, staged);
    b.emit(ir::Barrier{});  // even where implicit ones are off
    element = staged.corner;
  }

  begin_if(by_one_thread ? ir::eq(b.kernel().thread, thread) : ir::boolean(true));
  const Value index = begin_for(0, ir::product(slice.extents));
  const ir::Exprs offsets = ir::unflatten(index.expr, slice.extents);
  for (size_t axis = 0; axis < offsets.size(); ++axis) element.indices[axis] = element.indices[axis] + offsets[axis];
  const bool described = message.empty() && slice.memory() != Memory::Global;
  Line line(described ? concat("buffer<", buffer->name, ", ", buffer->type, ">") : message);
  line << concat(": buffer=", buffer->name, ", index=") << index
       << concat(", dtype=", buffer->type == DType::UInt16 ? "uint16_t" : printed_name(buffer->type), " value=")
       << value_at(element);
  line.emit();
  end();
  end();
}

void device_assert(const Value& value, std::string message, bool with_stack) {
  Builder& b = builder();
  const ir::Expr condition = truth(value);
  if (b.inside(Scope::Kind::Kernel) || condition->reads)
    return b.emit(ir::Assert{condition, printable(message), with_stack});
  add_precondition(condition, message.empty() ? concat(condition, " must hold") : std::move(message));
}

void assume(const Value& value) {
  Builder& b = builder();
  const ir::Expr condition = truth(value), expanded = b.expand(condition);
  if (ir::is_constant(condition, 1)) return;
  const bool in_kernel = b.inside(Scope::Kind::Kernel);
  if (b.is_host_value(expanded) && (!in_kernel || b.always_runs())) {
    add_precondition(expanded, concat(condition, " is assumed to hold"));
  }
  if (in_kernel || condition->reads) b.emit(ir::Assume{condition});
  b.scopes.back().facts.assume(expanded);
}

}  // namespace tilewright::language
