// Where in a tile or a tensor a statement reads and writes.
#pragma once

#include "analysis/effects.h"
#include "analysis/facts.h"

namespace tilewright::ascend {

// Part of an axis. Nothing is known of it if it has no start.
struct Span {
  ir::Expr start;
  ir::Expr extent;
};

// What it says of an access is an upper bound, in terms of loop variables and of values that no statement changes.
struct Footprint {
  ir::Buffer buffer;
  bool writes;
  std::vector<Span> axes;  // of the buffer; there may be none
  Span bytes;              // of a tile in UB, whatever the view
  analysis::Facts facts;
};

class Footprints {
 public:
  // `constants` are the tensors that the kernel leaves as they are.
  Footprints(const ir::Block& body, analysis::StorageSet constants);

  // Puts the values of named integers in place of their names, at any depth.
  ir::Stmt spelled_out(const ir::Stmt& statement) const;
  // Of a vector function, or of a statement with no blocks. It and those that gave the facts should be spelled out.
  std::vector<Footprint> of(const ir::Stmt& statement, const analysis::Facts& facts) const;

 private:
  bool is_steady(const ir::Expr& expr) const;

  analysis::StorageSet constants_;
  ir::ExprMap<ir::Expr> definitions_;
};

}  // namespace tilewright::ascend
