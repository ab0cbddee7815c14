#pragma once

#include "ir/function.h"

namespace tilewright::ir {

enum class Stage : uint8_t {
  Tile,    // as the builder makes it
  Mixed,   // between passes: any statement is legal
  Thread,  // as gpu/kernel.h describes it
};

// Throws InternalError, naming `pass` and showing the IR, unless types and ranks agree, variables and storages are used
// only where they are declared, and each statement is legal at this stage. `given` is what the launch provides. Several
// statements may declare one variable, if their scopes do not overlap.
struct Given {
  std::vector<Var> vars;
  std::vector<Storage> storages;
};
void verify(const Block& body, const Given& given, Stage stage, std::string_view pass);
void verify(const Function& function, std::string_view pass);

}  // namespace tilewright::ir
