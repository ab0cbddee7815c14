// Functions around the PTX instructions that have too many forms to be written out in the prelude.
#pragma once

#include <map>
#include <string>

#include "ir/instructions.h"

namespace tilewright::cuda {

// Each method defines a function, unless it has done so before, and gives its name. Shared addresses are `unsigned`.
class Wrappers {
 public:
  std::string narrow_arithmetic(ir::Op op, DType type, int architecture);  // (a, b), of 16-bit floats
  std::string vector_add(DType type, int words);                           // (global, registers)
  std::string move_matrix(const ir::MoveMatrix& move);                     // (registers, row)
  std::string mma(const ir::Mma& mma);                                     // (c, a, b)
  std::string wgmma(const ir::Wgmma& wgmma);                               // (c, a, b, accumulate)
  std::string bulk_copy(const ir::BulkCopy& copy);                         // (shared, [barrier,] map, corner...)

  std::string text() const;

 private:
  std::string define(std::string_view result, std::string name, std::string_view parameters, std::string_view body);

  std::map<std::string, std::string> definitions_;
};

}  // namespace tilewright::cuda
