// Whether two accesses to memory need a barrier between them.
#pragma once

#include "analysis/uniformity.h"
#include "gpu/lowering.h"

namespace tilewright::gpu {

// An access, as made by all the threads of a scope.
struct Touch {
  analysis::Access access;
  analysis::Facts facts;
  const ir::StmtNode* statement;
  Threads threads;
  bool self_ordered = false;                   // its scope has mbarriers or named barriers of its own
  bool lands_later = false;                    // an asynchronous copy, which counts as written where it is awaited
  ir::Var earlier_round;                       // the variable of the loop whose back edge it has crossed, if any
  std::shared_ptr<const ir::ExprSet> changed;  // all that is declared in the last loop that it went round or left
  ir::Expr reached = ir::boolean(true);        // no thread makes it unless this holds
};

// Whether it is a tile operation or a vector's worth of work, inside which no thread depends on what another writes.
bool is_one_step(const ir::Stmt& statement);

// Of code whose tile operations have been dealt out.
analysis::Uniformity uniformity_of(const ir::Block& body, const Lowering& lowering);

class Hazards {
 public:
  Hazards(const ir::Block& body, const Lowering& lowering);

  // The accesses of a statement that could conflict with any, at any depth or only its own.
  std::vector<Touch> touches(const ir::Stmt& statement, const analysis::Facts& facts, Threads threads,
                             bool nested) const;
  bool conflict(const Touch& earlier, const Touch& later) const;
  const analysis::Uniformity& uniformity() const { return uniformity_; }

 private:
  bool share_bytes(const ir::Storage& a, const ir::Storage& b) const;
  std::vector<int> threads_making(const Touch& earlier, const Touch& later) const;
  bool stays_in_one_thread(const Touch& earlier, const Touch& later) const;

  const Lowering& lowering_;
  analysis::Uniformity uniformity_;
  StorageMap<const SharedTile*> tiles_;
  analysis::StorageSet left_to_program_;  // what it orders itself, when there are no implicit barriers
};

}  // namespace tilewright::gpu
