#include "analysis/effects.h"
#include "analysis/simplify.h"
#include "analysis/thread_scopes.h"
#include "analysis/wrap_values.h"
#include "codegen/dump.h"
#include "codegen/names.h"
#include "cpu/obstacles.h"
#include "cpu/passes.h"
#include "cpu/program.h"
#include "ir/traverse.h"
#include "runtime/backend.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::cpu {

using namespace ir;

namespace {

Block wrap_values(const Block& body, const Context& context) { return analysis::wrap_values(body, context.facts); }
Block simplify(const Block& body, const Context& context) { return analysis::simplify(body, context.facts); }
Block remove_dead_code(const Block& body, const Context& /*context*/) { return analysis::remove_dead_code(body); }

struct Pass {
  std::string_view name;
  Block (*run)(const Block&, const Context&);
};

constexpr Pass pipeline[] = {
    {"wrap", wrap_values},
    {"warps", lower_warp_ops},
    {"simplify", simplify},  // so that indices show which thread owns an element
    {"converge", converge_threads},
    {"threads", loop_over_threads},
    {"reductions", lower_reductions},
    {"fuse", fuse_loops},  // while loops are bare of guards, and a product is still known only to read its operands
    {"products", lower_products},
    {"prefetch", prefetch_tiles},
    {"guards", guard_accesses},
    {"simplify", simplify},
    {"lift guards", lift_guards},
    {"vectorize", vectorize_loops},
    {"flatten", flatten_accesses},
    {"simplify", simplify},
    {"dead code", remove_dead_code},
    {"widen", widen_arithmetic},  // last, since it hides index arithmetic from the simplifier
};

// Small arrays stay on the stack, where the compiler can keep them in registers.
constexpr int64_t largest_stack_array = 1024;
constexpr int64_t cache_line = 64;

void place_tiles(Kernel& kernel) {
  std::unordered_set<Storage> placed;
  kernel.body = rewrite(kernel.body, [&](const Stmt& statement) -> Block {
    const auto* allocation = statement->as<Allocate>();
    if (!allocation || allocation->buffer->memory() == Memory::Global) return {statement};
    const Storage& storage = allocation->buffer->storage;
    if (storage->memory == Memory::Local && bytes_of(storage) <= largest_stack_array) return {statement};
    if (placed.insert(storage).second) {
      kernel.tiles.push_back({storage, kernel.arena_bytes});
      kernel.arena_bytes += round_up(bytes_of(storage), cache_line);
    }
    return {};
  });
}

}  // namespace

Program lower(const Function& function, Assumptions assumptions, int lanes) {
  refuse_what_cannot_run(function);
  Program program{function, lanes};
  for (const ir::Kernel& source : function.kernels) {
    const Context context{function, source, assumptions, {function, source, assumptions}, lanes};
    Kernel kernel{.name = concat(codegen::identifier(function.name), "_kernel_", program.kernels.size()),
                  .where = source.where,
                  .grid = source.grid,
                  .block = source.block,
                  .body = analysis::find_thread_scopes(source)};
    for (const Pass& pass : pipeline) {
      runtime::check_interrupt();
      kernel.body = pass.run(kernel.body, context);
      codegen::dump_if_asked(kernel.name, pass.name, kernel.body);
    }
    place_tiles(kernel);
    kernel.prints = contains(kernel.body, [](const Stmt& statement) { return statement->is<Print>(); });
    kernel.syncs = contains(kernel.body, [](const Stmt& statement) { return statement->is<Barrier>(); });
    kernel.spins = analysis::may_wait_for_blocks(kernel.body);
    program.kernels.push_back(std::move(kernel));
  }
  return program;
}

}  // namespace tilewright::cpu
