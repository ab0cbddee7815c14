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
  bool self_ordered = false;             // its scope orders itself
  bool lands_later = false;              // an asynchronous copy, which counts as written where it is awaited
  ir::Expr reached = ir::boolean(true);  // no thread makes it unless this holds
};

// The way from one access to another, round a loop or out of it. The next round, or a later loop, may declare the same
// variables again with other values.
class Passage {
 public:
  explicit Passage(const ir::Stmt& loop);  // over its back edge
  Passage without_round() const;

  // Whether this is the loop's variable, and sure to differ between the two accesses.
  bool advances(const ir::Expr& atom) const { return round_.defined() && same(atom, round_); }
  bool may_change(const ir::Expr& expr) const;

 private:
  ir::Var round_;
  std::shared_ptr<const ir::ExprSet> declared_;
};

// Whether it is a scope with mbarriers or named barriers of its own.
bool orders_itself(const ir::Stmt& statement);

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
  // `passage` is null if both are in the same round of every loop.
  bool conflict(const Touch& earlier, const Touch& later, const Passage* passage) const;
  const analysis::Uniformity& uniformity() const { return uniformity_; }

 private:
  bool share_bytes(const ir::Storage& a, const ir::Storage& b) const;
  std::vector<int> threads_making(const Touch& earlier, const Touch& later) const;
  bool stays_in_one_thread(const Touch& earlier, const Touch& later, const Passage* passage) const;

  const Lowering& lowering_;
  analysis::Uniformity uniformity_;
  StorageMap<const SharedTile*> tiles_;
  analysis::StorageSet left_to_program_;  // what it orders itself, when there are no implicit barriers
};

}  // namespace tilewright::gpu
