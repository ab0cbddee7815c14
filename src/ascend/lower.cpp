#include <algorithm>

#include "analysis/simplify.h"
#include "ascend/passes.h"
#include "codegen/names.h"
#include "ir/traverse.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

Kernel as_one_simt_function(Kernel kernel) {
  const Var core = variable("core");
  const Exprs grid = {maximum(kernel.grid[2], 0), maximum(kernel.grid[1], 0), maximum(kernel.grid[0], 0)};
  const Exprs coordinates = unflatten(core, grid);
  Block body;
  for (int axis = 0; axis < 3; ++axis)
    body.push_back(stmt(Let{kernel.block[axis], coordinates[2 - axis]}, kernel.where));
  body.push_back(stmt(If{simt_mark(kernel.thread_count()), kernel.body}, kernel.where));
  kernel.body = body;
  kernel.grid = {product(grid), 1, 1};
  kernel.block = {core, variable("by"), variable("bz")};
  return kernel;
}

// The vendor's copies accumulate by a mode of the core, which is on for just the one that needs it.
Block switch_atomic_mode(const Stmt& statement) {
  const std::optional<Combiner> combiner = combiner_of(statement);
  if (!combiner) return {statement};
  const DType type = arguments_of(statement)[0]->buffer->type;
  const std::string mode = concat(combiner == Combiner::Sum   ? "add_"
                                  : combiner == Combiner::Max ? "max_"
                                                              : "min_",
                                  type == DType::Float32    ? "float"
                                  : type == DType::BFloat16 ? "bfloat"
                                                            : to_text(type));
  const auto set = [&](std::string_view name) {
    return stmt(Call{concat(vendor_prefix, "asc_set_atomic_", name, "()")}, statement->where);
  };
  return {set(mode), statement, set("none")};
}

CoreKernel lower_kernel(const Function& function, const Kernel& source, std::string name) {
  const analysis::Facts facts(function, source, {.aligned = false, .small = false});
  CoreKernel kernel{.name = std::move(name),
                    .where = source.where,
                    .cores = cores_of(source),
                    .blocks = source.grid[0],
                    .block = source.block[0],
                    .vector_core = source.block[1]};
  Block body = stage_products(rewrite(source.body, lower_simd_tile_operations), kernel.staging);

  // Vector functions run in order, so they share the start of UB for their scratch.
  std::unordered_map<const StmtNode*, size_t> numbers;
  body = analysis::rewrite_with_facts(body, facts, [&](const Stmt& statement, const analysis::Facts& here) {
    if (!vector_function(statement)) return Block{statement};
    numbers[statement.get()] = kernel.routines.size();
    Routine& routine = kernel.routines.emplace_back(outline(statement, function, source, here));
    routine.name = concat(kernel.name, routine.threads > 0 ? "_simt_" : "_simd_", kernel.routines.size());
    for (const Allotment& tile : routine.scratch) {
      int64_t& used = kernel.bytes_in(Space::UB);
      used = std::max(used, round_up(tile.offset + tile.bytes, block_bytes));
    }
    return Block{statement};
  });

  const auto call_routines = [&](const auto& self, const Block& block) -> Block {
    Block result;
    for (const Stmt& statement : block) {
      if (vector_function(statement)) {
        const Routine& routine = kernel.routines[numbers.at(statement.get())];
        result.push_back(stmt(Call{routine.name, routine.scalars}, statement->where));
      } else {
        result.push_back(map_blocks(statement, [&](const Block& inner) { return self(self, inner); }));
      }
    }
    return result;
  };
  const Ordering ordering = function.options.auto_schedule ? Ordering::Overlapped : Ordering::Manual;
  const Block scheduled = schedule(body, ordering, function, source, kernel);
  const auto program_of = [&](Owners::Set core) {
    Block share = call_routines(call_routines, share_of(core, scheduled, source));
    share = write_cube_instructions(rewrite(share, switch_atomic_mode), facts);
    return analysis::remove_dead_code(flatten(share, source, facts));
  };
  kernel.cube_body = program_of(Owners::cube);
  kernel.vector_body = program_of(Owners::vectors);
  // The chip starts both vector cores of a mixed kernel.
  if (kernel.cores.is_mixed() && kernel.cores.vectors == 1)
    kernel.vector_body = when(eq(kernel.vector_core, 0), kernel.vector_body, kernel.where);
  return kernel;
}

}  // namespace

Program lower(const Function& function) {
  Program program{function};
  for (const Kernel& kernel : function.kernels) {
    const std::string number = function.kernels.size() == 1 ? "" : concat('_', program.kernels.size());
    program.kernels.push_back(lower_kernel(function, is_dialect(kernel) ? kernel : as_one_simt_function(kernel),
                                           codegen::identifier(concat(function.name, "_kernel", number))));
  }
  return program;
}

}  // namespace tilewright::ascend
