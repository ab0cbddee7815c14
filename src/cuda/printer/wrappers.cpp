#include "cuda/printer/wrappers.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace tilewright::cuda {
namespace {

// Collects the operands of an asm statement, outputs first, and gives each its number.
class Asm {
 public:
  std::string operand(std::string_view constraint, std::string_view value) {
    const bool is_output = constraint.size() > 1;
    require(!is_output || inputs_.empty(), "an output of asm follows an input");
    (is_output ? outputs_ : inputs_).push_back(concat('"', constraint, "\"(", value, ')'));
    return concat('%', outputs_.size() + inputs_.size() - 1);
  }

  std::string vector(std::string_view constraint, std::string_view array, int count) {
    std::vector<std::string> numbers;
    numbers.reserve(count);
    for (int index = 0; index < count; ++index) numbers.push_back(operand(constraint, concat(array, '[', index, ']')));
    return concat('{', join(numbers), '}');
  }

  std::string statement(std::string_view instruction) const {
    const std::string_view colon = outputs_.empty() ? ":" : ": ";
    const std::string outputs = join(outputs_);
    const std::string inputs = join(inputs_);
    const std::string line =
        concat("asm volatile(\"", instruction, "\" ", colon, outputs, " : ", inputs, " : \"memory\");");
    if (line.size() <= width) return line;
    return concat("asm volatile(\n      \"", folded(instruction, "\"\n      \""), "\"\n      ", colon,
                  folded(outputs, "\n        "), "\n      : ", folded(inputs, "\n        "), "\n      : \"memory\");");
  }

 private:
  static constexpr size_t width = 110;

  static std::string folded(std::string_view text, std::string_view line_break) {
    std::string lines;
    while (text.size() > width) {
      const size_t end = text.rfind(' ', width) + 1;
      lines += concat(text.substr(0, line_break.front() == '"' ? end : end - 1), line_break);
      text.remove_prefix(end);
    }
    return concat(lines, text);
  }

  std::vector<std::string> outputs_;
  std::vector<std::string> inputs_;
};

std::string_view ptx_type(DType type) {
  switch (type) {
    case DType::Int8: return "s8";
    case DType::UInt8: return "u8";
    case DType::Int32: return "s32";
    case DType::Float8E4M3: return "e4m3";
    case DType::Float8E5M2: return "e5m2";
    case DType::BFloat16: return "bf16";
    case DType::Float16: return "f16";
    case DType::Float32: return "f32";
    default: internal_error(concat("no instruction takes ", type));
  }
}

// The types of a product on the tensor cores.
struct Product {
  Product(const ir::Element& left, const ir::Element& right, const ir::Element& sums)
      : depth(256 / bits(left.buffer->type)),
        is_integer(!is_float(sums.buffer->type)),
        a(factor(left.buffer->type)),
        b(factor(right.buffer->type)),
        c(ptx_type(sums.buffer->type)) {}

  static std::string_view factor(DType type) { return type == DType::Float32 ? "tf32" : ptx_type(type); }
  std::string suffix() const { return a == b ? concat('_', a) : concat('_', a, '_', b); }
  std::string_view sums_parameter() const { return is_integer ? "int* c" : "float* c"; }
  std::string_view sums_constraint() const { return is_integer ? "+r" : "+f"; }

  int depth;
  bool is_integer;
  std::string_view a;
  std::string_view b;
  std::string_view c;
};

}  // namespace

std::string Wrappers::narrow_arithmetic(ir::Op op, DType type, int architecture) {
  std::string instruction = concat(ir::info(op).name, '.', ptx_type(type), " %0, %0, %1;");
  if (type == DType::BFloat16 && architecture < 90) {  // which can only do these as a * 1 + b, b * -1 + a, a * b - 0
    const auto fma = [](std::string_view constant, std::string_view operands) {
      return concat("{ .reg .b16 k; mov.b16 k, ", constant, "; fma.rn.bf16 %0, ", operands, "; }");
    };
    if (op == ir::Op::Add) instruction = fma("0x3f80", "%0, k, %1");
    if (op == ir::Op::Sub) instruction = fma("0xbf80", "%1, k, %0");
    if (op == ir::Op::Mul) instruction = fma("0x8000", "%0, %1, k");
  }
  const std::string_view half = type == DType::Float16 ? "tw_half" : "tw_bfloat16";
  return define(half, concat("tw_", ir::info(op).name), concat(half, " a, ", half, " b"),
                concat("asm(\"", instruction, R"(" : "+h"(a.bits) : "h"(b.bits));)", "\n  return a;"));
}

std::string Wrappers::vector_add(DType type, int words) {
  const bool is_wide = type == DType::Float32;
  Asm code;
  const std::string target = code.operand("l", "__cvta_generic_to_global(target)");
  const std::string values = words == 1 ? code.operand("r", "words[0]") : code.vector("r", "words", words);
  const std::string form =
      concat(is_wide ? "" : ".noftz", words == 1 ? "" : concat(".v", words), '.', ptx_type(type), is_wide ? "" : "x2");
  return define("void", concat("tw_atomic_add_", ptx_type(type), 'x', words * 32 / bits(type)),
                "void* target, const unsigned* words",
                code.statement(concat("red.global.add", form, " [", target, "], ", values, ';')));
}

std::string Wrappers::move_matrix(const ir::MoveMatrix& move) {
  Asm code;
  const std::string registers = code.vector(move.store ? "r" : "=r", "registers", move.count);
  const std::string row = concat('[', code.operand("r", "row"), ']');
  const std::string_view name = move.store ? "stmatrix" : "ldmatrix";
  const std::string instruction =
      concat(name, ".sync.aligned.m8n8.x", move.count, move.transpose ? ".trans" : "", ".shared.b16 ",
             move.store ? row : registers, ", ", move.store ? registers : row, ';');
  return define("void", concat("tw_", name, "_x", move.count, move.transpose ? "_transposed" : ""),
                "unsigned* registers, unsigned row", code.statement(instruction));
}

std::string Wrappers::mma(const ir::Mma& mma) {
  const Product product(mma.a, mma.b, mma.c);
  Asm code;
  const std::string c = code.vector(product.sums_constraint(), "c", 4);
  const std::string a = code.vector("r", "a", 4);
  const std::string b = code.vector("r", "b", 2);
  const std::string shape = concat("m16n8k", product.depth);
  const std::string instruction = concat("mma.sync.aligned.", shape, ".row.col.", product.c, '.', product.a, '.',
                                         product.b, '.', product.c, ' ', c, ", ", a, ", ", b, ", ", c, ';');
  return define("void", concat("tw_mma_", shape, product.suffix()),
                concat(product.sums_parameter(), ", const unsigned* a, const unsigned* b"),
                code.statement(instruction));
}

std::string Wrappers::wgmma(const ir::Wgmma& wgmma) {
  const Product product(wgmma.a.start, wgmma.b.start, wgmma.c);
  const bool in_registers = wgmma.a.start.buffer->memory() == ir::Memory::Local;
  const bool can_transpose = bits(wgmma.b.start.buffer->type) == 16;
  const bool transpose_a = wgmma.a.transposed && !in_registers;
  require(can_transpose || (!transpose_a && !wgmma.b.transposed), "wgmma transposes only 16-bit operands");

  Asm code;
  std::string operands = code.vector(product.sums_constraint(), "c", wgmma.n / 2);
  operands += ", " + (in_registers ? code.vector("r", "a", 4) : code.operand("l", "a"));
  operands += ", " + code.operand("l", "b") + ", p";
  if (!product.is_integer) operands += ", 1, 1";  // neither operand is negated
  if (can_transpose && !in_registers) operands += transpose_a ? ", 1" : ", 0";
  if (can_transpose) operands += wgmma.b.transposed ? ", 1" : ", 0";

  const std::string shape = concat("m64n", wgmma.n, 'k', product.depth);
  const std::string instruction =
      concat("{ .reg .pred p; setp.ne.b32 p, ", code.operand("r", "accumulate"), ", 0; wgmma.mma_async.sync.aligned.",
             shape, '.', product.c, '.', product.a, '.', product.b, ' ', operands, "; }");
  return define("void",
                concat("tw_wgmma_", shape, product.suffix(), transpose_a ? "_ta" : "", wgmma.b.transposed ? "_tb" : ""),
                concat(product.sums_parameter(), in_registers ? ", const unsigned* a" : ", unsigned long long a",
                       ", unsigned long long b, int accumulate"),
                code.statement(instruction));
}

std::string Wrappers::bulk_copy(const ir::BulkCopy& copy) {
  const size_t rank = copy.global.indices.size();
  Asm code;
  const std::string shared = concat('[', code.operand("r", "shared"), ']');
  const std::string map = code.operand("l", "&map");
  std::string parameters =
      concat("unsigned shared, ", copy.barrier ? "unsigned barrier, " : "", "const tw_tensor_map& map");
  std::vector<std::string> corner;
  for (size_t axis = 0; axis < rank; ++axis) {
    parameters += concat(", int i", axis);
    corner.push_back(code.operand("r", concat('i', axis)));
  }
  std::reverse(corner.begin(), corner.end());  // the instruction takes the innermost axis first
  const std::string global = concat('[', map, ", {", join(corner), "}]");

  if (copy.barrier) {
    const std::string instruction =
        concat("cp.async.bulk.tensor.", rank, "d.shared::cluster.global.mbarrier::complete_tx::bytes ", shared, ", ",
               global, ", [", code.operand("r", "barrier"), "];");
    return define("void", "tw_bulk_load", parameters, code.statement(instruction));
  }
  const std::string instruction =
      concat(copy.add ? "cp.reduce" : "cp", ".async.bulk.tensor.", rank, "d.global.shared::cta", copy.add ? ".add" : "",
             ".bulk_group ", global, ", ", shared, ';');
  return define("void", copy.add ? "tw_bulk_add" : "tw_bulk_store", parameters, code.statement(instruction));
}

std::string Wrappers::define(std::string_view result, std::string name, std::string_view parameters,
                             std::string_view body) {
  const std::string signature = concat(name, '(', parameters, ')');
  definitions_.try_emplace(signature, concat("tw_inline ", result, ' ', signature, " {\n  ", body, "\n}\n\n"));
  return name;
}

std::string Wrappers::text() const {
  std::string all;
  for (const auto& [signature, definition] : definitions_) all += definition;
  return all;
}

}  // namespace tilewright::cuda
