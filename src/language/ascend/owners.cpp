#include "language/ascend/owners.h"

#include <algorithm>

#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

// Of a flag, a lock or a barrier.
size_t pipes_named_by(const Stmt& statement) {
  using enum Command;
  const std::optional<Command> command = command_of(statement);
  if (command == SetFlag || command == WaitFlag) return 2;
  return command == Lock || command == Unlock || command == Drain || command == Arrive || command == AwaitCores ? 1 : 0;
}

Block move_flags_to_cube(const Stmt& statement) {
  if (pipes_named_by(statement) == 0) return {statement};
  Call call = *statement->as<Call>();
  for (size_t i = 0; i < pipes_named_by(statement); ++i)
    call.arguments[i] = encoded(on_cube(decoded<Pipe>(call.arguments[i])));
  return {stmt(std::move(call), statement->where)};
}

Cores cores_needed(const Kernel& kernel) {
  Cores cores{.vectors = 0};
  bool has_vector_side = false;
  const auto use = [&](int vectors) { cores.vectors = std::max(cores.vectors, vectors); };
  for (const Tile& tile : tiles_of(kernel.body)) tile.space == Space::UB ? use(1) : void(cores.cube = true);
  walk(kernel.body, [&](const Stmt& statement) {
    const std::optional<Pipe> pipe = pipe_of(statement);
    if (vector_function(statement) || pipe == Pipe::V || pipe == Pipe::MTE3) use(1);
    has_vector_side |= is_cube_side(statement) == false;
    cores.cube |= is_cube_side(statement) == true || (pipe && is_cubes(*pipe));
    if (command_of(statement) != Command::CopyMatrix) return;
    const MatrixCopy copy = MatrixCopy::of(statement);
    if (copy.split != MatrixCopy::Split::None || !is_constant(copy.vector_core, 0)) use(2);
  });
  walk_exprs(kernel.body, [&](const Expr& expr) { use(same(expr, kernel.block[1]) ? 2 : 0); });
  if (cores.cube && has_vector_side) use(2);
  return cores.cube ? cores : Cores{cores.vectors == 2, std::max(cores.vectors, 1)};
}

// The chip always starts both vector cores of a mixed kernel, so all modes but one would wait for an idle core.
void check_meeting(const Stmt& statement, Cores cores) {
  if (command_of(statement) != Command::Arrive && command_of(statement) != Command::AwaitCores) return;
  const auto meeting = decoded<Meeting>(arguments_of(statement)[2]);
  const bool has_partners = meeting == Meeting::SameKind ? !cores.cube || is_cubes(*pipe_of(statement))
                                                         : meeting == Meeting::CubeAndOne && cores.is_mixed();
  if (has_partners || cores.vectors == 2) return;
  fail(statement->where, concat("this flag of mode ", static_cast<int>(meeting),
                                " needs cores that the kernel does not use\nhelp: launch it with T.MixedKernel(n)"));
}

}  // namespace

Owners::Owners(const Block& body, const Kernel& kernel)
    : kernel_(cores_of(kernel).is_mixed() ? all
              : cores_of(kernel).cube     ? cube | alike
                                          : vectors) {
  walk(body, [&](const Stmt& statement) {
    const std::optional<Command> command = command_of(statement);
    if (command == Command::Store) written_.insert(Transfer::of(statement).tensor->buffer->storage);
    if (command == Command::CopyMatrix) written_.insert(MatrixCopy::of(statement).to->buffer->storage);
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      if (access.single && access.writes()) written_.insert(access.element.storage());
    });
  });
  if (cores_of(kernel).is_mixed()) variables_[kernel.block[1]] = vectors;
  while (narrow(body, kernel_)) {
  }
}

Owners::Set Owners::of(const Storage& storage) const {
  const auto found = locals_.find(storage);
  return storage->memory == Memory::Shared ? vectors : found == locals_.end() ? all : found->second;
}

Owners::Set Owners::of(const Expr& expr) const {
  const auto found = expr.is(Op::Variable) ? variables_.find(expr) : variables_.end();
  return expr.is(Op::Load) ? of(expr->buffer->storage) : found == variables_.end() ? all : found->second;
}

Owners::Set Owners::of(const Stmt& statement, Set around) const {
  Set owners = around;
  const auto narrow_to = [&](const Expr& part) { owners &= of(part); };
  if (vector_function(statement)) {
    walk_exprs({statement}, narrow_to);
    return owners & vectors;
  }
  if (const std::optional<bool> is_cube = is_cube_side(statement))
    return owners & ((*is_cube ? cube : vectors) | alike);

  for_each_expr(statement, [&](const Expr& expr) { walk(expr, narrow_to); });
  for_each_element(statement, [&](const Element& element) { owners &= of(element.storage()); });
  if (const std::optional<Pipe> pipe = pipe_of(statement)) return owners & (is_cubes(*pipe) ? cube | alike : vectors);
  if (const auto* allocation = statement->as<Allocate>(); allocation && allocation->buffer->memory() == Memory::Local)
    owners &= of(allocation->buffer->storage);
  if (statement->is<For, Loop>())
    for_each_block(statement, [&](const Block& body) { owners &= of_jumps(body, owners); });

  bool happens_once = statement->is<Print, Assert>();
  analysis::for_each_access(statement, [&](const analysis::Access& access) {
    happens_once |= access.element.buffer->memory() == Memory::Global && written_.contains(access.element.storage());
  });
  return happens_once ? owners & ((owners & cube) != 0 ? cube | alike : vectors) : owners;
}

Owners::Set Owners::of_jumps(const Block& block, Set around) const {
  Set owners = around;
  for (const Stmt& statement : block) {
    if (!analysis::jumps_out({statement})) continue;
    for_each_block(statement, [&](const Block& inner) { owners &= of_jumps(inner, of(statement, around)); });
  }
  return owners;
}

// Whether anything lost an owner.
bool Owners::narrow(const Block& block, Set around) {
  bool changed = false;
  for (const Stmt& statement : block) {
    const Set owners = of(statement, around);
    if ((owners & (cube | vectors)) == 0) {
      fail(statement->where,
           "no core can run this: it needs the cube, and also what only a vector core has or knows\n"
           "help: the cube's work and its loops cannot depend on UB or on the vector core's index, nor a vector core's "
           "on what is set under T.Cube() or read from a tensor that the kernel writes");
    }
    const auto update = [&](auto& map, const auto& key) {
      Set& known_to = map.try_emplace(key, all).first->second;
      changed |= (known_to & owners) != known_to;
      known_to &= owners;
    };
    if (const auto* let = statement->as<Let>()) update(variables_, let->var);
    if (const auto* loop = statement->as<For>()) update(variables_, loop->var);
    if (const auto* store = statement->as<ir::Store>(); store && store->target.buffer->memory() == Memory::Local)
      update(locals_, store->target.storage());
    if (!vector_function(statement)) for_each_block(statement, [&](const Block& b) { changed |= narrow(b, owners); });
  }
  return changed;
}

void assign_cores(Kernel& kernel, std::optional<int> vector_cores) {
  const Cores cores = vector_cores ? Cores{true, *vector_cores} : cores_needed(kernel);
  kernel.grid[1] = std::max(cores.vectors, 1);
  kernel.body[0] = stmt(call_of(Command::Core, {encoded(cores.cube), cores.vectors}), kernel.where);
  if (cores.vectors == 0) kernel.body = rewrite(kernel.body, move_flags_to_cube);
  walk(kernel.body, [&](const Stmt& statement) {
    check_meeting(statement, cores);
    if (cores.is_mixed() && statement->is<Jump>() && statement->as<Jump>()->kind == Jump::Kind::Return)
      fail(statement->where, "a mixed kernel cannot return early\nhelp: put the rest under an `if`");
  });
  if (cores.cube) Owners(kernel.body, kernel);  // NOLINT(bugprone-unused-raii): for its checks
}

}  // namespace tilewright::ascend
