#include <algorithm>
#include <utility>

#include "cpu/lockstep.h"
#include "cpu/loops.h"
#include "cpu/passes.h"
#include "ir/traverse.h"

namespace tilewright::cpu {

using namespace ir;

namespace {

struct Scope {
  int first;
  int count;
};

// Statements that wait to go into one loop over threads.
struct Run {
  Block statements;
  Footprint footprint;
  analysis::Effects effects;
};

class ThreadLooper {
 public:
  ThreadLooper(const Block& body, const ir::Kernel& kernel)
      : kernel_(kernel), lockstep_(body, kernel.thread), mentions_(body), replicas_(body, kernel.thread_count()) {}

  Block convert(const Block& block, Scope scope) {
    const size_t carried_outside = carried_.size();
    Block result;
    Run run;
    const auto cut = [&] { append(result, loop(std::exchange(run, {}).statements, scope)); };
    for (const Stmt& statement : block) {
      if (!lockstep_.uniformity().diverges(statement) && lockstep_.needs_cut(statement)) {
        cut();
        append(result, convert_collective(statement, scope));
      } else if (lockstep_.per_thread(statement)) {
        const Footprint footprint = lockstep_.footprint(statement);
        if (run.footprint.races_with(footprint)) cut();
        run.statements.push_back(statement);
        run.footprint.add(footprint);
        const analysis::Effects effects = analysis::effects_of(statement);
        for (const Storage& storage : effects.reads) run.effects.reads.insert(storage);
        for (const Storage& storage : effects.writes) run.effects.writes.insert(storage);
      } else {
        // What runs once goes ahead of the loop if it can, so that the loop grows long.
        const bool is_simple = statement->is<Let, Allocate, Store, Assume>();
        if (!is_simple || run.effects.conflicts_with(analysis::effects_of(statement))) cut();
        result.push_back(statement);
      }
    }
    cut();
    carried_.resize(carried_outside);
    return result;
  }

 private:
  // A variable that outlives the loop over threads that computes it.
  struct Carried {
    Var var;
    Buffer values;
  };

  Block convert_collective(const Stmt& statement, Scope scope) {
    if (const auto* barrier = statement->as<Barrier>()) {
      return barrier->kind == Barrier::Kind::Grid ? Block{statement} : Block{};
    }
    if (const auto* inner = statement->as<ThreadScope>()) return convert(inner->body, {inner->first, inner->count});
    if (is_tile_operation(statement)) {
      const bool is_dealt = statement->is<Parallel>() && depends_on_thread(statement->as<Parallel>()->body);
      // The operands of a tile operation are the same for all its threads, whatever they were computed from.
      return as_thread(is_dealt ? deal(*statement->as<Parallel>(), scope, statement->where) : Block{statement},
                       scope.first);
    }
    return {map_blocks(statement, [&](const Block& inner) { return convert(inner, scope); })};
  }

  Block loop(const Block& statements, Scope scope) {
    if (statements.empty()) return {};
    const Location& where = statements.front()->where;
    const Mentions inside(statements);
    Block result;
    Block body;
    std::vector<Carried> outliving;
    for (const Stmt& statement : statements) {
      const auto* allocation = statement->as<Allocate>();
      if (allocation && inside.of(allocation->buffer->storage) < mentions_.of(allocation->buffer->storage)) {
        result.push_back(stmt(Allocate{replicas_.add(allocation->buffer->storage)}, statement->where));
        continue;
      }
      body.push_back(statement);
      if (const Var var = result_of(statement); var.defined() && inside.of(var) < mentions_.of(var)) {
        const Buffer values = make_buffer(var->name, Memory::Local, var->type, {kernel_.thread_count()}, where);
        result.push_back(stmt(Allocate{values}, statement->where));
        body.push_back(stmt(Store{{values, {kernel_.thread}}, var}, statement->where));
        outliving.push_back({var, values});
      }
    }
    const Var thread = variable(kernel_.thread->name);
    result.push_back(stmt(Parallel{{thread}, {scope.count}, as_thread(body, thread + scope.first)}, where));
    carried_.insert(carried_.end(), outliving.begin(), outliving.end());
    return result;
  }

  // A parallel loop in which it matters which thread runs an iteration. One thread's iterations run in order.
  Block deal(const Parallel& loop, Scope scope, const Location& where) {
    if (const Expr thread = placed_thread(loop); thread.defined()) {
      Block nest = as_thread(loop.body, thread + scope.first);
      for (size_t axis = loop.vars.size(); axis-- > 0;) {
        nest = {stmt(For{loop.vars[axis], 0, cast(loop.extents[axis], DType::Int32), nest}, where)};
      }
      return nest;
    }
    Exprs extents;
    for (const Expr& extent : loop.extents) extents.push_back(maximum(cast(extent, DType::Int32), 0));
    const Var round = variable("round");
    const Var thread = variable(kernel_.thread->name);
    const Expr flat = round * scope.count + thread;
    const Expr total = cast(product(extents), DType::Int32);
    const Exprs point = unflatten(flat, extents);
    Block body;
    for (size_t axis = 0; axis < point.size(); ++axis) body.push_back(stmt(Let{loop.vars[axis], point[axis]}, where));
    append(body, as_thread(loop.body, thread + scope.first));
    const Stmt one_round = stmt(Parallel{{thread}, {scope.count}, when(flat < total, body, where)}, where);
    return {stmt(For{round, 0, ceil_divide(total, scope.count), {one_round}}, where)};
  }

  // The thread that the user chose, for the loop or for a fragment that it touches. May be absent.
  Expr placed_thread(const Parallel& loop) const {
    const auto thread_at = [](const Placement& placement, const Exprs& point) {
      ExprMap<Expr> values;
      if (placement.replica.defined()) values[placement.replica] = 0;
      for (size_t axis = 0; axis < point.size(); ++axis) values[placement.indices[axis]] = point[axis];
      return cast(substitute(placement.thread, values), DType::Int32);
    };
    if (loop.placement) return thread_at(*loop.placement, loop.vars);

    ExprSet unknown = declared_in(loop.body);
    unknown.insert(kernel_.thread);
    Expr thread;
    walk(loop.body, [&](const Stmt& statement) {
      analysis::for_each_access(statement, [&](const analysis::Access& access) {
        for (const auto& [fragment, placement] : kernel_.placements) {
          if (thread.defined() || fragment != access.element.buffer || placement.replicas > 1) continue;
          if (const Expr holder = thread_at(placement, access.element.indices); is_fixed(holder, unknown))
            thread = holder;
        }
      });
    });
    return thread;
  }

  bool depends_on_thread(const Block& body) const {
    const Mentions inside(body);
    const analysis::Effects effects = analysis::effects_of(body);
    const auto is_replicated = [&](const Storage& storage) { return replicas_.contains(storage); };
    return inside.of(kernel_.thread) > 0 || std::any_of(effects.reads.begin(), effects.reads.end(), is_replicated) ||
           std::any_of(effects.writes.begin(), effects.writes.end(), is_replicated) ||
           std::any_of(carried_.begin(), carried_.end(), [&](const Carried& each) { return inside.of(each.var) > 0; });
  }

  // The block as one thread runs it, on its own variables and locals.
  Block as_thread(const Block& block, const Expr& thread) {
    const Mentions inside(block);
    ExprMap<Expr> values{{kernel_.thread, thread}};
    Block result;
    for (const auto& [var, kept] : carried_) {
      if (inside.of(var) == 0) continue;
      values[var] = variable(var->name, var->type);
      result.push_back(stmt(Let{values[var], load({kept, {thread}})}, block.front()->where));
    }
    append(result, replicas_.select(substitute(block, values), thread));
    return result;
  }

  const ir::Kernel& kernel_;
  Lockstep lockstep_;
  Mentions mentions_;
  Replicas replicas_;
  std::vector<Carried> carried_;
};

}  // namespace

Block loop_over_threads(const Block& body, const Context& context) {
  return ThreadLooper(body, context.kernel).convert(body, {0, context.kernel.thread_count()});
}

}  // namespace tilewright::cpu
