#pragma once

#include "ir/stmt.h"

namespace tilewright::analysis {

// The threads of a scope.
struct Threads {
  int first;
  int count;

  int end() const { return first + count; }
  bool operator==(const Threads&) const = default;
  bool contains(Threads other) const { return first <= other.first && other.end() <= end(); }
  bool meets(Threads other) const { return first < other.end() && other.first < end(); }
};

// Those that run the blocks of a statement which `outside` reach.
inline Threads threads_inside(const ir::Stmt& statement, Threads outside) {
  const auto* scope = statement->as<ir::ThreadScope>();
  return scope ? Threads{scope->first, scope->count} : outside;
}

}  // namespace tilewright::analysis
