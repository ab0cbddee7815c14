#include "gpu/lower.h"

#include <algorithm>
#include <set>
#include <span>

#include "analysis/simplify.h"
#include "analysis/wrap_values.h"
#include "codegen/dump.h"
#include "codegen/names.h"
#include "gpu/bulk_copy.h"
#include "gpu/overlap_launches.h"
#include "gpu/passes.h"
#include "gpu/plan_memory.h"
#include "gpu/registers.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "runtime/backend.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

struct Pass {
  std::string_view name;
  Block (*run)(const Block&, Lowering&);
};

Block wrap_values(const Block& body, Lowering& lowering) { return analysis::wrap_values(body, lowering.facts); }
Block simplify(const Block& body, Lowering& lowering) { return analysis::simplify(body, lowering.facts); }

// Decide everything while a copy is still a copy.
constexpr Pass tile_passes[] = {
    {"wrap", wrap_values},
    {"async copies", track_async_copies},  // while a loop of one round is still a loop
    {"simplify", simplify},                // so that indices show what they depend on
    {"collectives", expand_collectives},
    {"tiles", split_tiles},
    {"layouts", settle_layouts},
    {"requested loads", issue_requested_loads},
};

// These use shared memory as the plan allows, and run again with a thriftier one if it does not fit.
constexpr Pass planned_passes[] = {
    {"stores", stage_stores},
    {"producer", add_producer},
    {"rings", add_copy_rings},
    {"masks", split_at_masks},  // after the rings, so that both halves of a loop share one
    {"clears", fold_clears},    // after masks have become zeros
    {"distribute", distribute},
    {"exchanges", converge_exchanges},
    {"fences", fence_proxies},
    {"await products", await_products},
    {"await stores", await_stores},
    {"place", place_shared},  // after the waits, which end lives
};

constexpr Pass thread_passes[] = {
    {"barriers", insert_barriers},  // after placement, since reused bytes can conflict
    {"vectorize", vectorize},
    {"roles", join_roles},
    {"flatten", flatten},
    {"scopes", lower_scopes},  // after the guards, which need the ranges of the threads
    {"grid", map_grid},        // last, so that all before know the ranges of the block's coordinates
};

Given given_to(const Lowering& lowering, const std::array<Var, 3>& block) {
  const Function& function = *lowering.function;
  Given given{function.sizes};
  given.vars.insert(given.vars.end(), {block[0], block[1], block[2], lowering.thread(), lowering.processors});
  for (const Parameter& parameter : function.parameters) {
    parameter.tensor ? given.storages.push_back(parameter.tensor->storage) : given.vars.push_back(parameter.scalar);
  }
  for (const Buffer& scratch : function.scratch) given.storages.push_back(scratch->storage);
  for (const SharedTile& tile : lowering.kernel.shared) given.storages.push_back(tile.storage);
  return given;
}

Block run(std::span<const Pass> passes, Block body, Lowering& lowering) {
  for (const Pass& pass : passes) {
    runtime::check_interrupt();
    body = pass.run(body, lowering);
    codegen::dump_if_asked(lowering.kernel.name, pass.name, body);
  }
  return body;
}

// The arguments that the kernel uses, in the order that the function has them.
void choose_arguments(const Given& given, Kernel& kernel) {
  ExprSet vars;
  analysis::StorageSet storages;
  walk(kernel.body, [&](const Stmt& statement) {
    for_each_expr(statement, [&](const Expr& expr) { add_variables(expr, vars); });
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      if (!statement->is<BulkCopy>() || access.single) storages.insert(access.element.storage());
    });
  });
  for (const Var& launched : {kernel.block[0], kernel.block[1], kernel.block[2], kernel.thread}) vars.erase(launched);
  std::copy_if(given.vars.begin(), given.vars.end(), std::back_inserter(kernel.scalars),
               [&](const Var& var) { return vars.contains(var); });
  std::copy_if(given.storages.begin(), given.storages.end(), std::back_inserter(kernel.tensors),
               [&](const Storage& storage) { return storage->memory == Memory::Global && storages.contains(storage); });
}

void drop_repeats(std::vector<Remark>& remarks) {
  std::set<std::pair<Location, std::string>> seen;
  std::vector<Remark> first;
  std::copy_if(remarks.begin(), remarks.end(), std::back_inserter(first),
               [&](const Remark& remark) { return seen.emplace(remark.where, remark.text).second; });
  remarks = std::move(first);
}

}  // namespace

Program lower(const Function& function, Chip chip, Assumptions assumptions, Strays strays) {
  Program program{function, chip, variable("processors")};
  for (const ir::Kernel& written : function.kernels) {
    const ir::Kernel source = with_enough_threads(written, function.options);
    Lowering lowering(program.function, source, program, assumptions);
    lowering.keeps_strays = strays == Strays::Kept;
    const std::string number = function.kernels.size() == 1 ? "" : concat('_', program.kernels.size());
    lowering.kernel.name = codegen::identifier(concat(function.name, "_kernel", number));
    if (source.threads != written.threads) {
      lowering.remark(Remark::Kind::Choice, source.where,
                      concat(source.thread_count(), " threads, as the tiles would not fit the registers of fewer"));
    }
    const auto settle = [&](const Block& statements, Lowering& attempt) {
      Block tiles = run(tile_passes, statements, attempt);
      verify(tiles, given_to(attempt, source.block), Stage::Mixed, "layouts");
      return tiles;
    };
    const auto run_planned = [](const Block& tiles, Lowering& attempt) { return run(planned_passes, tiles, attempt); };
    Block body = plan_memory(source.body, lowering, settle, run_planned, program.function.scratch);
    body = run(thread_passes, body, lowering);

    Kernel& kernel = program.kernels.emplace_back(lowering.kernel);
    kernel.where = source.where;
    kernel.thread = source.thread;
    kernel.prelude = source.prelude;
    kernel.body = body;
    kernel.cooperative = contains(body, [](const Stmt& s) { return s->is(Barrier::Kind::Grid); });
    const Given given = given_to(lowering, kernel.block);
    verify(body, given, Stage::Thread, "grid");
    choose_arguments(given, kernel);
    drop_repeats(kernel.remarks);
  }
  overlap_launches(program);
  return program;
}

}  // namespace tilewright::gpu
