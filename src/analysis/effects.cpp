#include "analysis/effects.h"

#include <algorithm>

#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

void for_each_access(const Stmt& statement, FunctionRef<void(const Access&)> visit) {
  for_each_expr(statement, [&](const Expr& expr) {
    walk(expr, [&](const Expr& part) {
      if (part.is(Op::Load)) visit({part->element(), Use::Read, true});
      if (part.is(Op::Address)) visit({part->element(), Use::Update, false});
    });
  });
  const auto run = [&](const Element& start, Use use) { visit({start, use, false}); };
  const auto reading = [&](const Element& a, const Element& b) {
    run(a, Use::Read);
    run(b, Use::Read);
  };
  const auto moving = [&](const Element& from, const Element& to, bool add = false) {
    run(from, Use::Read);
    run(to, add ? Use::Atomic : Use::Write);
  };
  std::visit(Overloaded{
                 [&](const Store& s) { visit({s.target, Use::Write, true}); },
                 [&](const Accumulate& s) { visit({s.target, Use::Update, true}); },
                 [&](const Atomic& s) { visit({s.target, Use::Atomic, true}); },
                 [&](const Gemm& s) {
                   reading(s.a.corner, s.b.corner);
                   run(s.c.corner, is_constant(s.clear, 1) ? Use::Write : Use::Update);
                 },
                 [&](const Reduce& s) {
                   run(s.source.corner, Use::Read);
                   run(s.target.corner, s.clear ? Use::Write : Use::Update);
                 },
                 [&](const Scan& s) { run(s.region.corner, Use::Update); },
                 [&](const FinalizeReducer& s) { run(s.reducer.corner, Use::Update); },
                 [&](const Move& s) { moving(s.from, s.to, s.add); },
                 [&](const AsyncCopy& s) { moving(s.from, s.to); },
                 [&](const MoveMatrix& s) { s.store ? moving(s.registers, s.row) : moving(s.row, s.registers); },
                 [&](const BulkCopy& s) { s.barrier ? moving(s.global, s.shared) : moving(s.shared, s.global, s.add); },
                 [&](const Mma& s) {
                   reading(s.a, s.b);
                   run(s.c, Use::Update);
                 },
                 [&](const Wgmma& s) {
                   reading(s.a.start, s.b.start);
                   run(s.c, Use::Update);
                 },
                 [](const auto&) {},
             },
             statement->what);
}

std::vector<Access> accesses_in(const Block& block) {
  std::vector<Access> accesses;
  walk(block, [&](const Stmt& statement) {
    for_each_access(statement, [&](const Access& access) { accesses.push_back(access); });
  });
  return accesses;
}

void StorageSet::insert(const Storage& storage) {
  if (members_.insert(storage.get()).second) order_.push_back(storage);
}

bool StorageSet::intersects(const StorageSet& other) const {
  return std::any_of(begin(), end(), [&](const Storage& storage) { return other.contains(storage); });
}

Effects effects_of(const Block& block) {
  Effects effects;
  walk(block, [&](const Stmt& statement) {
    for_each_access(statement, [&](const Access& access) {
      if (access.reads()) effects.reads.insert(access.element.storage());
      if (access.writes()) effects.writes.insert(access.element.storage());
    });
  });
  return effects;
}

Effects effects_of(const Stmt& statement) { return effects_of(Block{statement}); }

StorageSet allocated_in(const Block& block) {
  StorageSet allocated;
  walk(block, [&](const Stmt& statement) {
    if (const Storage storage = allocated_by(statement)) allocated.insert(storage);
  });
  return allocated;
}

StorageSet exposed_in(const Block& block) {
  StorageSet exposed;
  walk_exprs(block, [&](const Expr& expr) {
    if (expr.is(Op::Address)) exposed.insert(expr->buffer->storage);
  });
  return exposed;
}

bool jumps_out(const Block& block) {
  return std::any_of(block.begin(), block.end(), [](const Stmt& statement) {
    bool found = statement->is<Jump>();
    for_each_block(statement, [&](const Block& inner) {
      const auto returns = [](const Stmt& s) { return s->is(Jump::Kind::Return); };
      found = found || (statement->is<For, Loop>() ? contains(inner, returns) : jumps_out(inner));
    });
    return found;
  });
}

bool may_wait_for_blocks(const Block& block) {
  const auto polls = [](const Stmt& statement) {
    const auto* atomic = statement->as<Atomic>();
    return atomic && atomic->result.defined() && atomic->target.buffer->memory() == Memory::Global;
  };
  return contains(block, [&](const Stmt& statement) { return statement->is<Loop>() && contains({statement}, polls); });
}

bool may_divide_by_zero(const Expr& expr) {
  const bool divides = expr.is(Op::FloorDiv) || expr.is(Op::FloorMod) || expr.is(Op::TruncDiv) || expr.is(Op::TruncMod);
  return divides && !expr[1].is(Op::Constant);
}

}  // namespace tilewright::analysis
