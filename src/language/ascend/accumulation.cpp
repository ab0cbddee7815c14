// `T.set_atomic` switches a mode of the core. Here each copy learns the mode that it runs under, so that no later pass
// has to follow it.
#include <algorithm>
#include <vector>

#include "analysis/effects.h"
#include "ir/traverse.h"
#include "language/ascend/dialect.h"
#include "language/builder.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

using Mode = Exprs;  // the arguments of the last Command::Accumulate

template <class Copy>
Stmt combining(const Stmt& statement, Copy copy, const Buffer& target, const Mode& mode) {
  if (mode.empty() || target->memory() != Memory::Global) return statement;
  if (target->type != mode[1]->type) {
    fail(statement->where, concat("T.set_atomic was given ", mode[1]->type, ", but ", target->name, " holds ",
                                  target->type, "\nhelp: give it that type, or call T.set_atomic_none first"));
  }
  copy.combiner = decoded<Combiner>(mode[0]);
  return stmt(Call{statement->as<Call>()->name, copy.arguments()}, statement->where);
}

Block under_mode(const Mode& given, const Block& block, bool is_nested) {
  Mode mode = given;
  Location changed;
  const auto expect_restored = [&] {
    if (!is_nested || same(mode, given)) return;
    fail(changed,
         "whether later copies accumulate would depend on the way taken\n"
         "help: put T.set_atomic, its copies and T.set_atomic_none in one block, with no jump between them");
  };
  Block result;
  for (const Stmt& statement : block) {
    const std::optional<Command> command = command_of(statement);
    if (command == Command::Accumulate) {
      mode = arguments_of(statement);
      changed = statement->where;
    } else if (command == Command::Store) {
      const Transfer transfer = Transfer::of(statement);
      result.push_back(combining(statement, transfer, transfer.tensor->buffer, mode));
    } else if (command == Command::CopyMatrix) {
      const MatrixCopy copy = MatrixCopy::of(statement);
      result.push_back(combining(statement, copy, copy.to->buffer, mode));
    } else {
      if (analysis::jumps_out({statement})) expect_restored();
      result.push_back(map_blocks(statement, [&](const Block& inner) { return under_mode(mode, inner, true); }));
    }
  }
  expect_restored();
  return result;
}

}  // namespace

void start_accumulating(std::string_view operation, language::Type type) {
  expect_region(Region::Scalar, "T.set_atomic");
  if (operation != "add" && operation != "max" && operation != "min")
    language::refuse("a copy cannot accumulate by '", operation, "'\nhelp: use add, max or min");
  using enum DType;
  const std::vector types = {Float32, Float16, BFloat16, Int8, Int16, Int32};
  if (type.lanes > 1 || std::find(types.begin(), types.end(), type.element) == types.end())
    language::refuse("a copy cannot accumulate ", type, "\nhelp: use one of ", join(types));
  const Combiner combiner = operation == "add" ? Combiner::Sum : operation == "max" ? Combiner::Max : Combiner::Min;
  language::builder().emit(call_of(Command::Accumulate, {encoded(combiner), cast(0, type.element)}));
}

void stop_accumulating() {
  expect_region(Region::Scalar, "T.set_atomic_none");
  language::builder().emit(call_of(Command::Accumulate));
}

Block resolve_accumulation(const Block& body) { return under_mode({}, body, false); }

}  // namespace tilewright::ascend
