#include "language/ascend/program.h"

#include <algorithm>

#include "ir/traverse.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

constexpr std::string_view command_names[] = {
    "ascend.core",        "ascend.reside",   "ascend.versions", "ascend.load",        "ascend.store",
    "ascend.copy_matrix", "ascend.multiply", "ascend.set_flag", "ascend.wait_flag",   "ascend.lock",
    "ascend.unlock",      "ascend.drain",    "ascend.arrive",   "ascend.await_cores", "ascend.thread_fence",
    "ascend.accumulate",  "ascend.place"};
constexpr const char* function_mark = "ascend.vector_function";
constexpr const char* side_name = "ascend.side";

int64_t padded_bytes(const Storage& tile) {
  const Exprs leading(tile->shape.begin(), tile->shape.end() - 2);
  return known(product(leading)) * padded_extent(tile, -2) * padded_extent(tile, -1) * bits(tile->type) / 8;
}

Expr argument_for(std::optional<Combiner> combiner) { return combiner ? encoded(*combiner) : -1; }
std::optional<Combiner> combiner_in(const Expr& argument) {
  return is_constant(argument, -1) ? std::nullopt : std::optional(decoded<Combiner>(argument));
}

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

std::optional<Pipe> pipe_of(const Stmt& statement) {
  const std::optional<Command> command = command_of(statement);
  if (!command) return std::nullopt;
  // By the space that a matrix is copied from.
  constexpr Pipe movers[] = {Pipe::MTE3, Pipe::MTE1, Pipe::M, Pipe::M, Pipe::FIX, Pipe::CubeMTE2};
  switch (*command) {
    case Command::Load: return Pipe::MTE2;
    case Command::Store: return Pipe::MTE3;
    case Command::CopyMatrix: return movers[static_cast<int>(MatrixCopy::of(statement).from_space)];
    case Command::Multiply: return Pipe::M;
    case Command::WaitFlag: return decoded<Pipe>(arguments_of(statement)[1]);
    case Command::SetFlag:
    case Command::Lock:
    case Command::Unlock:
    case Command::Drain:
    case Command::Arrive:
    case Command::AwaitCores: return decoded<Pipe>(arguments_of(statement)[0]);
    default: return std::nullopt;
  }
}

bool awaits_all_blocks(const Stmt& statement) {
  return command_of(statement) == Command::AwaitCores &&
         decoded<Meeting>(arguments_of(statement)[2]) == Meeting::SameKind;
}

std::optional<Combiner> combiner_of(const Stmt& statement) {
  const std::optional<Command> command = command_of(statement);
  if (command == Command::Store) return Transfer::of(statement).combiner;
  return command == Command::CopyMatrix ? MatrixCopy::of(statement).combiner : std::nullopt;
}

Transfer Transfer::of(const Stmt& call) {
  Exprs x = arguments_of(call);
  x.resize(9);
  return {x[0], x[1], x[2], x[3], x[4], x[5], x[6], combiner_in(x[7]), x[8]};
}

Exprs Transfer::arguments() const {
  Exprs all = {tile, tensor, rows, length, tile_stride, tensor_stride, cache, argument_for(combiner)};
  if (pad.defined()) all.push_back(pad);
  return all;
}

MatrixCopy MatrixCopy::of(const Stmt& call) {
  const Exprs& x = arguments_of(call);
  return {x[0], x[1], decoded<Space>(x[2]), decoded<Space>(x[3]),  x[4],  x[5],  x[6],
          x[7], x[8], decoded<bool>(x[9]),  decoded<Split>(x[10]), x[11], x[12], combiner_in(x[13])};
}

Exprs MatrixCopy::arguments() const {
  return {to,
          from,
          encoded(to_space),
          encoded(from_space),
          rows,
          columns,
          given_rows,
          given_columns,
          stride,
          encoded(transposed),
          encoded(split),
          vector_core,
          cache,
          argument_for(combiner)};
}

Product Product::of(const Stmt& call) {
  const Exprs& x = arguments_of(call);
  return {x[0], x[1], x[2], x[3], x[4], x[5], x[6], decoded<bool>(x[7]), decoded<bool>(x[8]), decoded<bool>(x[9])};
}

Exprs Product::arguments() const {
  return {c, a, b, m, n, k, clear, encoded(transpose_a), encoded(transpose_b), encoded(from_l1)};
}

Element moved(const Expr& address, const Expr& rows, const Expr& columns) {
  Element element = address->element();
  element.indices.end()[-2] = element.indices.end()[-2] + rows;
  element.indices.back() = element.indices.back() + columns;
  return element;
}

int64_t padded_extent(const Storage& tile, int axis) {
  return round_up(known(tile->shape.end()[axis]), granule(tile->type));
}

Expr side_mark(bool cube) { return foreign(side_name, DType::Bool, {encoded(cube)}); }

std::optional<bool> is_cube_side(const Expr& condition) {
  if (!condition.defined() || !condition.is(Op::Foreign) || condition->name != side_name) return std::nullopt;
  return decoded<bool>(condition[0]);
}

std::optional<bool> is_cube_side(const Stmt& statement) {
  return statement->is<If>() ? is_cube_side(statement->as<If>()->condition) : std::nullopt;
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

Cores cores_of(const Kernel& kernel) {
  if (!is_dialect(kernel)) return {};
  const Exprs& x = arguments_of(kernel.body[0]);
  return {decoded<bool>(x[0]), decoded<int>(x[1])};
}

std::vector<Tile> tiles_of(const Block& body) {
  std::vector<Tile> tiles;
  walk(body, [&](const Stmt& statement) {
    if (const auto* allocation = statement->as<Allocate>();
        allocation && allocation->buffer->memory() == Memory::Shared) {
      tiles.push_back({allocation->buffer->storage, round_up(bytes_of(allocation->buffer->storage), block_bytes)});
    } else if (command_of(statement) == Command::Reside) {
      tiles.back().space = decoded<Space>(arguments_of(statement)[1]);
      tiles.back().bytes = padded_bytes(tiles.back().storage);
    } else if (command_of(statement) == Command::Versions) {
      const Exprs& given = arguments_of(statement);
      for (Tile& tile : tiles) {
        if (tile.storage == given[0]->buffer->storage) tile.versions = static_cast<int>(known(given[1]));
      }
    }
  });
  return tiles;
}

std::vector<Tile> own_tiles_of(const Block& body) {
  return tiles_of(rewrite(body, [](const Stmt& each) { return vector_function(each) ? Block{} : Block{each}; }));
}

bool has_simt(const Block& body) {
  return contains(body, [](const Stmt& statement) {
    const auto function = vector_function(statement);
    return function && function->threads > 0;
  });
}

void check_room(const std::vector<Tile>& tiles, int64_t more, bool has_simt, const Location& where) {
  for (const Space space : {Space::UB, Space::L1, Space::L0A, Space::L0B, Space::L0C}) {
    const bool is_ub = space == Space::UB;
    int64_t total = is_ub ? more : 0;
    std::string list;
    for (const auto& [storage, bytes, versions, home] : tiles) {
      if (home != space) continue;
      total += bytes * std::max(versions, 1);
      list += concat('\n', storage->name, ": ", versions > 1 ? concat(versions, " versions of ") : "", bytes, " bytes",
                     storage->declared ? concat(" (line ", storage->declared->line, ')') : "");
    }
    if (total <= capacity(space, has_simt)) continue;
    if (is_ub && more > 0) list += concat("\nwhat SIMT functions allocate or exchange: ", more, " bytes");
    fail(where, concat("this kernel needs ", total, " bytes of ", about(space).name, ", and a core",
                       is_ub && has_simt ? " that runs SIMT code" : "", " has ", capacity(space, has_simt), list,
                       "\nhelp: use smaller tiles, or fewer versions of them"));
  }
}

}  // namespace tilewright::ascend
