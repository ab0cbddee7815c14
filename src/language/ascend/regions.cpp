// Kernels and vector functions, and what may stand in each.
#include <algorithm>
#include <utility>

#include "analysis/effects.h"
#include "analysis/thread_scopes.h"
#include "ir/traverse.h"
#include "language/ascend/dialect.h"
#include "language/ascend/owners.h"
#include "language/ascend/relocation.h"
#include "language/builder.h"
#include "language/control.h"

namespace tilewright::ascend {

using namespace ir;
using language::Builder;
using language::builder;
using language::refuse;
using language::Scope;

namespace {

void refuse_threads(const Stmt& statement, const Var& thread) {
  bool has_thread = statement->is<Barrier, WarpOp, Atomic>();
  for_each_expr(statement, [&](const Expr& expr) { has_thread |= uses(expr, thread); });
  if (has_thread) fail(statement->where, "only a SIMT function has threads\nhelp: put this under `with T.SimtVF()`");
}

// T.print names the thread, and prints a tile from the first. A core's own code counts as that one.
Block print_as_first_thread(const Block& block, const Var& thread) {
  Block result;
  for (const Stmt& statement : block) {
    const auto* branch = statement->as<If>();
    const bool prints = statement->is<Print>() || (branch && same(branch->condition, eq(thread, 0)) &&
                                                   contains({statement}, [](const Stmt& s) { return s->is<Print>(); }));
    const auto inside = [&](const Block& inner) { return print_as_first_thread(inner, thread); };
    append(result, prints ? substitute({statement}, {{thread, 0}})
                          : Block{vector_function(statement) ? statement : map_blocks(statement, inside)});
  }
  return result;
}

void check_scalar_code(const Block& block, const Var& thread) {
  for (const Stmt& statement : block) {
    if (vector_function(statement)) continue;
    const auto* allocation = statement->as<Allocate>();
    if (is_tile_operation(statement) || (allocation && allocation->buffer->memory() == Memory::Fragment)) {
      fail(statement->where,
           "T.Parallel, fragments and operations on whole tiles need a vector function\n"
           "help: put this under `with T.SimtVF(threads=128)`");
    }
    refuse_threads(statement, thread);
    for_each_block(statement, [&](const Block& inner) { check_scalar_code(inner, thread); });
  }
}

// The cube's tiles are held in fractals, which only its own pipes can read.
void check_cube_tiles(const Block& body) {
  std::unordered_map<Storage, Space> homes;
  for (const Tile& tile : tiles_of(body)) {
    if (tile.space != Space::UB) homes[tile.storage] = tile.space;
  }
  walk(body, [&](const Stmt& statement) {
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      const auto found = homes.find(access.element.storage());
      if (found == homes.end() || (command_of(statement) && !access.single)) return;
      fail(statement->where, concat(found->first->name, " is in ", about(found->second).name,
                                    ", which only T.gemm and copies outside vector functions can reach\n",
                                    "help: work on its elements in a T.alloc_shared tile"));
    });
  });
}

void check_simd_code(const Block& body, const Var& thread) {
  walk(body, [&](const Stmt& statement) {
    refuse_threads(statement, thread);
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      if (access.element.buffer->memory() != Memory::Global) return;
      fail(statement->where, concat("a SIMD function reaches only UB, but ", access.element.buffer->name,
                                    " is in GM\nhelp: T.copy it to or from a T.alloc_shared tile, outside T.SimdVF"));
    });
  });
}

// A function gets the core's variables by value.
Block capture_variables(const Block& body, Block& before) {
  const auto is_outer = [](const Buffer& buffer) {
    return buffer->memory() == Memory::Local && builder().is_live(buffer->storage);
  };
  walk(body, [&](const Stmt& statement) {
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      const Buffer& buffer = access.element.buffer;
      if (!is_outer(buffer) || (!access.writes() && is_constant(product(buffer->shape), 1))) return;
      fail(statement->where, concat(buffer->name, " belongs to the core, so a vector function cannot ",
                                    access.writes() ? "assign to" : "index", " it\nhelp: keep it in T.alloc_shared"));
    });
  });
  std::unordered_map<Buffer, Var> values;
  return rewrite_exprs(body, [&](const Expr& expr) {
    if (!expr.is(Op::Load) || !is_outer(expr->buffer)) return expr;
    Var& value = values[expr->buffer];
    if (!value.defined()) {
      value = variable(expr->buffer->name, expr->type);
      before.push_back(stmt(Let{value, load(whole(expr->buffer).corner)}, builder().where));
    }
    return value;
  });
}

// A fragment of one element that no tile operation touches is each thread's own variable.
Block privatize_fragments(const Block& body) {
  analysis::StorageSet shared;
  walk(body, [&](const Stmt& statement) {
    if (!is_tile_operation(statement)) return;
    const analysis::Effects effects = analysis::effects_of(statement);
    for (const Storage& storage : effects.reads) shared.insert(storage);
    for (const Storage& storage : effects.writes) shared.insert(storage);
  });
  return moved_to(Memory::Local, body, [&](const Storage& storage) {
    return storage->memory == Memory::Fragment && !shared.contains(storage) && is_constant(product(storage->shape), 1);
  });
}

// `finish` gives the function's body its last form.
Scope& open_function(std::string_view name, const Expr& mark, std::function<Block(const Block&)> finish) {
  if (const Region region = current_region(); region == Region::Simt || region == Region::Simd) {
    refuse("a vector function cannot be inside another\nhelp: put ", name,
           " after the first, and pass data through UB");
  }
  expect_region(Region::Scalar, name);
  Scope& scope = builder().open(Scope::Kind::Function, [mark, finish](Scope& scope) {
    if (analysis::jumps_out(scope.body)) {
      fail(scope.where, "a jump cannot leave a vector function\nhelp: put the rest of the function under an `if`");
    }
    Block result;
    const Block body = capture_variables(finish(scope.body), result);
    result.push_back(stmt(If{mark, body}, scope.where));
    return result;
  });
  scope.condition = mark;
  return scope;
}

void open_side(std::string_view name, bool cube) {
  expect_region(Region::Scalar, name);
  Scope& scope = builder().open(Scope::Kind::Branch, [](Scope& scope) {
    return Block{stmt(If{scope.condition, std::move(scope.body)}, scope.where)};
  });
  scope.condition = side_mark(cube);
}

void check_vector_cores(int count) {
  if (count != 1 && count != 2) refuse("an AI core has two vector cores, so it can use 1 or 2, not ", count);
}

}  // namespace

Region current_region() {
  Builder& b = builder();
  if (const Expr& mark = b.innermost(Scope::Kind::Function)->condition; mark.defined()) {
    return known(mark[0]) > 0 ? Region::Simt : Region::Simd;
  }
  const Scope* kernel = b.innermost(Scope::Kind::Kernel);
  const bool is_core = kernel && !kernel->body.empty() && command_of(kernel->body[0]) == Command::Core;
  return is_core ? Region::Scalar : Region::Other;
}

void expect_region(Region region, std::string_view operation) {
  const Region here = current_region();
  if (here == region) return;
  if (here == Region::Other) {
    refuse(operation, " must be in a kernel of the Ascend dialect\nhelp: use the T.Kernel of tilelang.ascend.language");
  }
  if (region == Region::Scalar) refuse(operation, " cannot be inside a vector function\nhelp: move it out");
  const char* name = region == Region::Simd ? "T.SimdVF" : "T.SimtVF";
  refuse(operation, " must be inside ", name, "\nhelp: put it under `with ", name, "()`");
}

bool in_cube_side() {
  const std::vector<Scope>& scopes = builder().scopes;
  return std::any_of(scopes.begin(), scopes.end(), [](const Scope& s) { return is_cube_side(s.condition) == true; });
}

Values begin_core(const Value& blocks, std::optional<int> vector_cores, std::string prelude) {
  if (vector_cores) check_vector_cores(*vector_cores);
  const Values indices = language::begin_kernel({blocks, vector_cores.value_or(2)}, {1}, std::move(prelude));
  Builder& b = builder();
  // Until the kernel ends, only the dialect can name the vector core, since naming it makes the kernel use both.
  const Var vector_core = std::exchange(b.kernel().block[1], variable("by"));
  b.declare(b.kernel().block[1]);
  b.emit(call_of(Command::Core, {vector_core}));
  Scope& scope = b.scopes.back();
  scope.wrap = [&b, vector_cores, vector_core](Scope& scope) {
    Kernel& kernel = b.function.kernels.back();
    scope.body =
        substitute(print_as_first_thread(scope.body, kernel.thread), {{kernel.block[1], 0}, {kernel.block[2], 0}});
    scope.body[0] = stmt(call_of(Command::Core), scope.where);
    kernel.block[1] = vector_core;
    const bool has_views =
        std::any_of(b.scopes.begin(), b.scopes.end(), [](const Scope& s) { return !s.body.empty(); });
    if (has_views || !b.layouts.empty() || !kernel.safe_values.empty()) {
      fail(scope.where, "T.make_tensor, safe values and layouts of tensors are not supported in the Ascend dialect");
    }
    check_cube_tiles(scope.body);
    check_scalar_code(scope.body, kernel.thread);
    check_room(tiles_of(scope.body), 0, has_simt(scope.body), scope.where);
    walk(scope.body, [&](const Stmt& statement) {
      if (const auto function = vector_function(statement))
        kernel.threads[0] = std::max(kernel.threads[0], function->threads);
    });
    kernel.body = resolve_accumulation(scope.body);
    assign_cores(kernel, vector_cores);
    return Block();
  };
  return indices;
}

Var vector_core_index() { return arguments_of(builder().innermost(Scope::Kind::Kernel)->body[0])[0]; }

void begin_cube() { open_side("T.Cube", true); }

Value begin_vector(int vector_cores) {
  check_vector_cores(vector_cores);
  open_side("T.Vector", false);
  const Var index = vector_core_index();
  if (vector_cores == 1) language::begin_if(eq(index, 0));
  return index;
}

void begin_simt(const Values& threads) {
  if (threads.empty() || threads.size() > 3) refuse("threads must have one to three extents, not ", threads.size());
  std::array<int, 3> shape{1, 1, 1};
  int count = 1;
  for (size_t axis = 0; axis < threads.size(); ++axis) {
    const int64_t extent = language::static_integer(threads[axis], "the number of threads");
    if (extent < 1 || extent > most_threads / count) refuse("a SIMT function has from 1 to ", most_threads, " threads");
    count *= shape[axis] = static_cast<int>(extent);
  }
  // While it is open, the function is the kernel's block of threads.
  Builder& b = builder();
  const Var outer = b.kernel().thread, inner = variable(outer->name);
  Scope& scope = open_function("T.SimtVF", simt_mark(count), [&b, outer, inner](const Block& body) {
    Kernel block = b.kernel();
    b.kernel().thread = outer;
    b.kernel().threads = {1, 1, 1};
    block.body = privatize_fragments(body);
    return substitute(analysis::find_thread_scopes(block), {{inner, outer}});
  });
  b.kernel().thread = inner;
  b.kernel().threads = shape;
  b.declare(inner);
  scope.facts.bound(inner, 0, count);
}

void begin_simd() {
  open_function("T.SimdVF", simd_mark(), [](const Block& body) {
    check_simd_code(body, builder().kernel().thread);
    return body;
  });
}

}  // namespace tilewright::ascend
