// Identifiers for generated code, as near to the user's names as is safe.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "support/function_ref.h"

namespace tilewright::codegen {

// Starts each name that a prelude defines, and none that comes from the user.
constexpr std::string_view helper_prefix = "tw_";

// ASCII letters, digits and single underscores, starting with a letter: "größe" gives "gr_e".
std::string identifier(std::string_view name);

// Visits the identifiers in source text, leaving out those in line comments and string literals.
void for_each_identifier(std::string_view source, FunctionRef<void(std::string_view)> visit);

class Names {
 public:
  // Keeps each identifier in `source` from being given out. So are C++'s keywords, and the C library's common macros
  // and mathematical functions.
  void reserve(std::string_view source);

  // An identifier that hides nothing, and that is taken until the present scope ends.
  std::string fresh(std::string_view wish);

  // The same, for a variable or storage. It replaces any earlier name of that `owner`.
  const std::string& declare(const void* owner, std::string_view wish);
  const std::string& of(const void* owner) const;

  void open_scope();
  void close_scope();

 private:
  std::unordered_set<std::string> taken_;
  std::vector<std::vector<std::string>> scopes_{1};
  std::unordered_map<const void*, std::string> owners_;
};

}  // namespace tilewright::codegen
