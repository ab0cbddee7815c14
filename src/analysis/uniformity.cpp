#include "analysis/uniformity.h"

#include "analysis/roles.h"
#include "analysis/stand_ins.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

Uniformity::Uniformity(const Block& body, const Var& thread) : vars_{thread}, locals_(locals_leaving_scopes(body)) {
  while (spread(body, false)) {
  }
}

bool Uniformity::varies(const Expr& expr) const {
  return contains(expr, [&](const Expr& part) {
    if (part.is(Op::Variable)) return vars_.contains(part);
    return is_opaque(part) || (part->buffer && locals_.contains(part->buffer->storage));
  });
}

// Whether some threads may leave the loop with this body, or skip the rest of a round, while others do not.
bool Uniformity::jumps_apart(const Block& body) const {
  for (const Stmt& statement : body) {
    const auto* branch = statement->as<If>();
    if (!branch) continue;
    const auto leaves_loop = [](const Stmt& s) { return s->is<Jump>() && s->as<Jump>()->kind != Jump::Kind::Return; };
    if (varies(branch->condition) && jumps_out({statement}) && contains({statement}, leaves_loop)) return true;
    if (jumps_apart(branch->then_body) || jumps_apart(branch->else_body)) return true;
  }
  return false;
}

bool Uniformity::diverges(const Stmt& statement) const {
  if (const auto* branch = statement->as<If>()) return varies(branch->condition);
  if (const auto* loop = statement->as<For>())
    return varies(loop->begin) || varies(loop->end) || jumps_apart(loop->body);
  return statement->is<Loop>() && jumps_apart(statement->as<Loop>()->body);
}

// One round towards the fixed point. Returns whether it learned anything.
bool Uniformity::spread(const Block& block, bool divergent) {
  bool learned = false;
  const auto mark = [&](const Var& var) { learned |= var.defined() && vars_.insert(var).second; };
  for (const Stmt& statement : block) {
    bool varying = statement->is<Atomic, WarpOp, Call, Mma, Wgmma, MoveMatrix>();
    for_each_expr(statement, [&](const Expr& expr) { varying = varying || varies(expr); });
    if (varying) mark(variable_of(statement));
    if (const auto* parallel = statement->as<Parallel>()) {
      for (const Var& var : parallel->vars) mark(var);
    }
    if (varying || divergent) {
      for_each_access(statement, [&](const Access& access) {
        const Storage& storage = access.element.storage();
        if (!access.writes() || storage->memory != Memory::Local || locals_.contains(storage)) return;
        locals_.insert(storage);
        learned = true;
      });
    }
    const bool inside = divergent || statement->is<Parallel>() || diverges(statement);
    for_each_block(statement, [&](const Block& inner) { learned |= spread(inner, inside); });
  }
  return learned;
}

}  // namespace tilewright::analysis
