#include "ascend/native/vector_core.h"

#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;

Stmt VectorCore::own(const Stmt& statement) {
  // A fragment ends with its vector function, and keeps its storage so that it keeps its layout.
  const Stmt twin = own_memory_.reallocate(substitute(Block{statement}, values_), [](const Storage& storage) {
    return storage->memory == Memory::Fragment ? std::nullopt : std::optional(storage->memory);
  })[0];
  const auto* let = twin->as<Let>();
  if (!let) return twin;
  return stmt(Let{values_[let->var] = variable(let->var->name, let->var->type), let->value}, twin->where);
}

Block VectorCore::deliveries(const MatrixCopy& copy, const Location& where) {
  using Split = MatrixCopy::Split;
  Block result;
  for (const int core : {0, 1}) {
    MatrixCopy part = copy;
    if (copy.split == Split::Rows) part.from = address_of(moved(copy.from, (part.rows = copy.rows / 2) * core, 0));
    if (copy.split == Split::Columns)
      part.from = address_of(moved(copy.from, 0, (part.columns = copy.columns / 2) * core));
    const Stmt one = stmt(call_of(Command::CopyMatrix, part.arguments()), where);
    const Expr gets_it = copy.split == Split::None ? eq(copy.vector_core, core) : boolean(true);
    append(result, when(gets_it, {core == 0 ? one : own(one)}, where));
  }
  return result;
}

Block VectorCore::own(const Block& block) {
  Block result;
  for (const Stmt& statement : block) result.push_back(own(statement));
  return result;
}

bool delivers_to_ub(const Stmt& statement) {
  return command_of(statement) == Command::CopyMatrix && MatrixCopy::of(statement).to_space == Space::UB;
}

}  // namespace tilewright::ascend
