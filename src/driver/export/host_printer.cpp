#include "driver/export/host_printer.h"

#include <algorithm>

#include "ir/print.h"
#include "support/text.h"

namespace tilewright::driver {
namespace {

using codegen::Code;
using codegen::string_literal;
using ir::Op;

constexpr std::string_view checks_source =
#include "driver/prelude/checks.h.inc"
    ;

// C has no narrow floats, so those are passed as their bits.
std::string c_type(DType type) {
  switch (type) {
    case DType::Bool: return "bool";
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    default: return concat(is_signed(type) && bits(type) >= 8 ? "int" : "uint", std::max(bits(type), 8), "_t");
  }
}

// The user's names may hold anything, the end of a comment included.
std::string commented(std::string_view text) {
  std::string comment = "/* ";
  for (const char letter : text) {
    if (letter == '\n') {
      if (comment.ends_with("\n   ")) comment.resize(comment.size() - 3);
      comment += "\n   ";
      continue;
    }
    if ((letter == '/' && comment.back() == '*') || (letter == '*' && comment.back() == '/')) comment += ' ';
    comment += letter == '\\' || letter == '?' ? '_' : letter;
  }
  return comment + " */\n";
}

}  // namespace

HostPrinter::HostPrinter(const runtime::Plan& plan, std::string name, bool takes_stream)
    : plan(plan), function(*plan.function), name(std::move(name)) {
  names.reserve("defined error stream std " + this->name);
  for (size_t index = 0; index < function.parameters.size(); ++index) {
    const ir::Parameter& parameter = function.parameters[index];
    if (const ir::Buffer& tensor = parameter.tensor) {
      c_parameters_.push_back({concat(plan.tensors[index].written ? "" : "const ", c_type(tensor->type), '*'),
                               names.declare(tensor->storage.get(), parameter.name)});
    } else {
      c_parameters_.push_back({parameter.is_pointer ? "void*" : c_type(parameter.scalar->type),
                               names.declare(parameter.scalar.get(), parameter.name)});
    }
  }
  for (const ir::Var& size : function.sizes) {
    c_parameters_.push_back({c_type(size->type), names.declare(size.get(), size->name)});
  }
  if (takes_stream) c_parameters_.push_back({"void*", "stream"});
  c_parameters_.push_back({"const char**", "error"});
}

std::string HostPrinter::signature(bool with_names) const {
  std::vector<std::string> parameters;
  parameters.reserve(c_parameters_.size());
  for (const CParameter& parameter : c_parameters_) {
    parameters.push_back(concat(parameter.type, with_names ? " " : " /*", parameter.name, with_names ? "" : "*/"));
  }
  return concat("int ", name, '(', join(parameters), ')');
}

std::vector<HostPrinter::File> HostPrinter::files() {
  for (const CParameter& parameter : c_parameters_) line("#undef " + parameter.name);
  open(signature(true) + " try");
  print_checks();
  Target target = print_launches();
  line("return 0;");
  reopen("catch (...)");
  line(concat("return tw_report(", string_literal(name), ", error);"));
  close();

  std::vector<File> all{{name + ".h", header(target.notes)},
                        {name + ".cpp", concat("#include \"", name, ".h\"\n\n", unused_is_fine, checks_source, '\n',
                                               target.support, '\n', take_text())}};
  all.insert(all.end(), target.more_files.begin(), target.more_files.end());
  for (File& file : all) file.text.insert(0, banner);
  return all;
}

void HostPrinter::print_checks() {
  const auto require_that = [&](const std::string& condition, const std::string& message) {
    line(concat("tw_require(", condition, ", ", string_literal(message), ");"));
  };
  for (const ir::Var& size : function.sizes) require_that(names.of(size.get()) + " >= 0", size->name + " is negative");
  for (const runtime::Requirement& requirement : plan.requirements) {
    const ir::Precondition& precondition = requirement.stated;
    require_that(expression(precondition.condition).text,
                 precondition.message.empty() ? "needs " + to_text(precondition.condition) : precondition.message);
  }
  line("const std::initializer_list<tw_tensor> tw_tensors{");
  for (size_t index = 0; index < function.parameters.size(); ++index) {
    const ir::Parameter& parameter = function.parameters[index];
    const runtime::TensorRule& rule = plan.tensors[index];
    if (!parameter.tensor || !rule.touched) continue;
    const std::string label = string_literal(parameter.name);
    line(concat("    {", label, ", ", name_of(parameter), ", tw_span(", label, ", ", list(parameter.tensor->shape),
                ", ", list(parameter.tensor->strides), "), ", bits(parameter.tensor->type), ", ",
                rule.written ? "tw_written" : "tw_read", parameter.may_alias ? " | tw_may_overlap" : "", "},"));
  }
  line("};");
  line("tw_check(tw_tensors);");
}

std::string HostPrinter::header(const std::string& notes) {
  const auto texts = [](const ir::Exprs& exprs) { return concat('(', join(exprs), ')'); };
  std::string about = concat("Runs ", function.name, ".\n\n");
  for (size_t index = 0; index < function.parameters.size(); ++index) {
    const ir::Parameter& parameter = function.parameters[index];
    const runtime::TensorRule& rule = plan.tensors[index];
    about += concat("  ", name_of(parameter), ": ");
    if (const ir::Buffer& tensor = parameter.tensor) {
      about += concat(texts(tensor->shape), " of ", tensor->type, bits(tensor->type) == 4 ? ", two to a byte" : "",
                      rule.row_major ? ", row-major" : ", with strides " + texts(tensor->strides),
                      rule.written ? ", written" : "", rule.touched ? "\n" : ", unused\n");
    } else {
      about += parameter.is_pointer ? "an address\n" : concat(parameter.scalar->type, '\n');
    }
  }
  for (const ir::Var& size : function.sizes) about += concat("  ", names.of(size.get()), ": a size\n");
  about += concat(
      "\nFloats narrower than 32 bits are passed as their bits. Each tensor is aligned to its elements, and one\n"
      "that is written overlaps no other. Many threads may call this at once.\n\n",
      notes,
      "\n\nReturns 0 on success, 1 for a wrong argument (nothing has been touched), 2 if the machine failed, and\n"
      "3 if an assertion did. Then `*error`, unless `error` is NULL, is a message that lasts until this thread's\n"
      "next call.");
  return concat("#pragma once\n\n#include <stdbool.h>\n#include <stdint.h>\n\n", commented(about),
                "#ifdef __cplusplus\nextern \"C\"\n#endif\n", signature(false), ";\n");
}

// As in runtime::Formula, int32 arithmetic is done in 64 bits.
Code HostPrinter::expression(const ir::Expr& expr) {
  const ir::OpInfo& op = ir::info(expr->op);
  if (expr.is(Op::Variable) && (expr->type == DType::Int32 || expr->type == DType::Int64)) {
    return codegen::call("int64_t", {Printer::expression(expr)});
  }
  if (!codegen::is_narrow_float(expr->type)) {
    switch (expr->op) {
      case Op::Min:
      case Op::Max:
      case Op::Abs:
      case Op::FloorDiv:
      case Op::FloorMod:
      case Op::TruncDiv:
      case Op::TruncMod: return codegen::call(concat("tw_", op.name), expressions(expr->operands));
      case Op::Ceil:
      case Op::Floor:
      case Op::Log2:
      case Op::Sqrt: return codegen::call(concat("std::", op.name), expressions(expr->operands));
      case Op::Constant:
      case Op::Variable:
      case Op::Cast:
      case Op::Select:
      case Op::Neg:
      case Op::Not:
      case Op::BitNot: return Printer::expression(expr);
      default:
        if (!op.infix.empty()) return Printer::expression(expr);
    }
  }
  fail(function.where, concat("an exported kernel cannot compute ", to_text(expr),
                              " before it starts\nhelp: pass the value as a scalar parameter"));
}

Code HostPrinter::element(const ir::Element& /*element*/) { internal_error("the host reads no tensor"); }

std::string HostPrinter::list(const ir::Exprs& exprs) { return concat('{', join(expressions(exprs)), '}'); }

const std::string& HostPrinter::name_of(const ir::Parameter& parameter) const {
  return parameter.tensor ? names.of(parameter.tensor->storage.get()) : names.of(parameter.scalar.get());
}

void HostPrinter::declare_scratch(const ir::Buffer& buffer, std::string_view type, std::string_view arguments) {
  const std::string elements =
      concat("tw_span(", string_literal(buffer->name), ", ", list(buffer->shape), ", ", list(buffer->strides), ')');
  line(concat("const ", type, ' ', names.declare(buffer->storage.get(), "scratch_" + buffer->name), '(', arguments,
              "tw_bytes(", elements, ", ", bits(buffer->type), "));"));
}

}  // namespace tilewright::driver
