// A block's threads take turns on one core: each runs as many statements as it can before the next has its turn. This
// finds where that must stop, so that the result is as if each statement were run by all threads at once.
#pragma once

#include "analysis/uniformity.h"

namespace tilewright::cpu {

// How threads use shared memory and fragments in some statements.
class Footprint {
 public:
  struct Usage {
    bool reads = false;
    bool atomics = false;
    int writes = 0;  // two stands for many
    // If every access has this index on this axis, then no two threads touch one element.
    ir::Buffer view;
    size_t axis = 0;
    ir::Expr owner;

    void add(const Usage& other);
  };

  void add(const ir::Storage& storage, const Usage& usage);
  void add(const Footprint& other);
  // Whether the result may depend on the order of the threads.
  bool races() const;
  bool races_with(const Footprint& other) const;

 private:
  std::unordered_map<ir::Storage, Usage> usages_;
};

class Lockstep {
 public:
  Lockstep(const ir::Block& body, const ir::Var& thread) : uniformity_(body, thread), thread_(thread) {}

  const analysis::Uniformity& uniformity() const { return uniformity_; }

  // Whether each thread must run the statement. If not, running it once has the same effect.
  bool per_thread(const ir::Stmt& statement) const;
  // Whether a thread cannot run all of the statement before the next one starts.
  bool needs_cut(const ir::Stmt& statement) const;
  Footprint footprint(const ir::Stmt& statement) const;

 private:
  bool writes_for_all(const ir::Stmt& statement, analysis::StorageSet& own) const;
  bool admits_one_thread(const ir::Stmt& statement) const;
  void trace(const ir::Stmt& statement, const ir::ExprSet& inner, bool repeated, Footprint& footprint) const;

  analysis::Uniformity uniformity_;
  ir::Var thread_;
};

}  // namespace tilewright::cpu
