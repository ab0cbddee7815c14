#include "language/ascend/program.h"

#include <algorithm>

#include "ir/traverse.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

constexpr std::string_view command_names[] = {"ascend.core",         "ascend.versions", "ascend.load",
                                              "ascend.store",        "ascend.set_flag", "ascend.wait_flag",
                                              "ascend.drain",        "ascend.arrive",   "ascend.await_cores",
                                              "ascend.thread_fence", "ascend.place"};
constexpr const char* function_mark = "ascend.vector_function";

}  // namespace

Call call_of(Command command, Exprs arguments) {
  return {std::string(command_names[static_cast<int>(command)]), std::move(arguments)};
}

std::optional<Command> command_of(const Stmt& statement) {
  const auto* call = statement->as<Call>();
  const auto* found = call ? std::find(std::begin(command_names), std::end(command_names), call->name) : nullptr;
  if (!found || found == std::end(command_names)) return std::nullopt;
  return static_cast<Command>(found - command_names);
}

Transfer Transfer::of(const Stmt& call) {
  Exprs x = arguments_of(call);
  x.resize(8);
  return {x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]};
}

Exprs Transfer::arguments() const {
  Exprs all = {tile, tensor, rows, length, tile_stride, tensor_stride, cache};
  if (pad.defined()) all.push_back(pad);
  return all;
}

Expr simt_mark(int threads) { return foreign(function_mark, DType::Bool, {threads}); }
Expr simd_mark() { return simt_mark(0); }

std::optional<VectorFunction> vector_function(const Stmt& statement) {
  const auto* branch = statement->as<If>();
  if (!branch || !branch->condition.is(Op::Foreign) || branch->condition->name != function_mark) return std::nullopt;
  return VectorFunction{static_cast<int>(known(branch->condition[0])), branch->then_body};
}

bool is_dialect(const Kernel& kernel) { return !kernel.body.empty() && command_of(kernel.body[0]) == Command::Core; }

bool is_dialect(const Function& function) {
  return std::any_of(function.kernels.begin(), function.kernels.end(), [](const Kernel& k) { return is_dialect(k); });
}

std::vector<Tile> tiles_of(const Block& body) {
  std::vector<Tile> tiles;
  walk(body, [&](const Stmt& statement) {
    if (const auto* allocation = statement->as<Allocate>();
        allocation && allocation->buffer->memory() == Memory::Shared) {
      tiles.push_back({allocation->buffer->storage, round_up(bytes_of(allocation->buffer->storage), block_bytes)});
    } else if (command_of(statement) == Command::Versions) {
      const Exprs& given = arguments_of(statement);
      for (Tile& tile : tiles) {
        if (tile.storage == given[0]->buffer->storage) tile.versions = static_cast<int>(known(given[1]));
      }
    }
  });
  return tiles;
}

bool has_simt(const Block& body) {
  return contains(body, [](const Stmt& statement) {
    const auto function = vector_function(statement);
    return function && function->threads > 0;
  });
}

void check_ub(const std::vector<Tile>& tiles, int64_t more, bool has_simt, const Location& where) {
  int64_t total = more;
  std::string list;
  for (const auto& [storage, bytes, versions] : tiles) {
    total += bytes * std::max(versions, 1);
    list += concat('\n', storage->name, ": ", versions > 1 ? concat(versions, " versions of ") : "", bytes, " bytes",
                   storage->declared ? concat(" (line ", storage->declared->line, ')') : "");
  }
  if (total <= usable_ub(has_simt)) return;
  if (more > 0) list += concat("\nwhat SIMT functions allocate or exchange: ", more, " bytes");
  fail(where, concat("this kernel needs ", total, " bytes of UB, and a core", has_simt ? " that runs SIMT code" : "",
                     " has ", usable_ub(has_simt), list, "\nhelp: use smaller tiles, or fewer versions of them"));
}

}  // namespace tilewright::ascend
