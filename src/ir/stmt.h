#pragma once

#include <variant>

#include "ir/instructions.h"
#include "ir/statements.h"

namespace tilewright::ir {

using Statement =
    std::variant<Let, Allocate, Store, If, For, Loop, Jump, ThreadScope, Parallel, Gemm, Reduce, Scan, Accumulate,
                 FinalizeReducer, Atomic, WarpOp, Barrier, Print, Assert, Assume, Call, Move, AsyncCopy, MoveMatrix,
                 Mma, Wgmma, BulkCopy, Commit, Await, Fence, Mbarrier, SetRegisters, Distributed, ReleaseStage>;

struct StmtNode {
  Statement what;
  Location where;

  // Null unless the statement is a `Kind`.
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&what);
  }
  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(what) || ...);
  }
  bool is(Barrier::Kind kind) const { return is<Barrier>() && as<Barrier>()->kind == kind; }
  bool is(Fence::Kind kind) const { return is<Fence>() && as<Fence>()->kind == kind; }
  bool is(Jump::Kind kind) const { return is<Jump>() && as<Jump>()->kind == kind; }
  bool is(Mbarrier::Kind kind) const { return is<Mbarrier>() && as<Mbarrier>()->kind == kind; }
};

// Defined once for each kind of statement, so that the variant's machinery is compiled in one place.
template <class Kind>
Stmt stmt(Kind what, const Location& where);

void append(Block& block, const Block& more);

// `body` under `condition`, with no If where the condition is constant.
Block when(const Expr& condition, Block body, const Location& where);

// The variable that a Let, Atomic, WarpOp or Call declares for the rest of its block. May be absent.
Var result_of(const Stmt& statement);
// That, or the variable of a For.
Var variable_of(const Stmt& statement);
// Null unless the statement is an Allocate.
Storage allocated_by(const Stmt& statement);

// The loop's iterations in row-major order, all on the thread that gets there.
Block serial_nest(const Parallel& loop, LoopKind kind, const Location& where);

inline bool is_tile_operation(const Stmt& statement) {
  return statement->is<Parallel, Gemm, Reduce, Scan, FinalizeReducer>();
}

// For std::visit with a lambda for each kind.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace tilewright::ir
