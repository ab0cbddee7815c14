#include "ascend/native/core_turns.h"

#include <utility>

#include "ascend/native/resumable.h"
#include "ascend/native/vector_core.h"
#include "ascend/passes.h"
#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

constexpr int cube_part = 2;  // the vector cores are parts 0 and 1 of a block

// The cross-core flags of one block, as counts that only grow.
class FlagCounts {
 public:
  explicit FlagCounts(const Kernel& kernel) : kernel_(kernel) {}

  Block start() const {
    Block result;
    for (const Buffer& counts : {arrivals_, passes_, everywhere_, moves_, is_hopeless_}) {
      const Buffer flat = make_view(counts->name, counts->storage, counts->type, {product(counts->shape)});
      append(result, {stmt(Allocate{counts}, kernel_.where),
                      each(flat->shape[0], [&](const Var& i) { return Block{set({flat, {i}}, 0)}; })});
    }
    return result;
  }

  Expr moves() const { return load({moves_, {0}}); }

  Block arrive(const Stmt& flag, int part) const {
    return {add_one(own(arrivals_, flag, part)), add_one({moves_, {0}})};
  }

  Block attempt_wait(const Stmt& flag, int part) const {
    const Element passes = own(passes_, flag, part);
    const Assert is_alive{eq(load({is_hopeless_, {0}}), 0),
                          "a core waits here for ever, which is a deadlock\n" + help_for_deadlock(cores_of(kernel_))};
    const Block stop = {stmt(is_alive, flag->where), stmt(Jump{Jump::Kind::Break}, flag->where)};
    return {stmt(If{complete_rounds(flag, part) <= load(passes), stop}, flag->where), add_one(passes)};
  }

  // For when no core of the block can go on. The next wait that is not over reports a deadlock.
  Stmt give_up() const { return set({is_hopeless_, {0}}, 1); }

  // A row of the board has the arrivals of mode 0 that a block's vector cores and its cube have made, and its moves.
  static Buffer new_board(const Kernel& kernel) {
    return make_buffer("arrivals", Memory::Global, DType::Int32, {kernel.grid[0], moves_column + 1}, kernel.where);
  }

  Block post_to(const Buffer& board) const {
    const auto post = [&](const Expr& column, const Expr& count) {
      return set({board, {kernel_.block[0], column}}, count);
    };
    return {post(moves_column, moves()), each(cross_core_flags, [&](const Var& id) {
              return Block{post(id, of_vectors(Meeting::SameKind, id)),
                           post(cross_core_flags + id, of(cube_part, Meeting::SameKind, id))};
            })};
  }

  // Between the barriers nobody posts: a block that has ended did so before the first.
  Block exchange_on(const Buffer& board) const {
    const Var known = variable("known");
    const Element total{everywhere_, {moves_column}};
    const Stmt barrier = stmt(Barrier{Barrier::Kind::Grid}, kernel_.where);
    const auto gather = [&](const Element& result, const Expr& first, Combiner combiner) {
      return Block{
          set(result, first), each(kernel_.grid[0], [&](const Var& block) {
            return Block{set(result, combine(combiner, load(result), load({board, {block, result.indices[0]}})))};
          })};
    };
    Block result = post_to(board);
    append(result, {barrier, stmt(Let{known, load(total)}, kernel_.where), each(moves_column, [&](const Var& column) {
                      return gather({everywhere_, {column}}, identity_of(Combiner::Min, DType::Int32), Combiner::Min);
                    })});
    append(result, gather(total, 0, Combiner::Sum));
    append(result, {barrier, stmt(If{eq(load(total), known), {give_up()}}, kernel_.where)});
    return result;
  }

 private:
  static constexpr int moves_column = 2 * cross_core_flags;

  static Buffer counts(std::string name, Exprs shape) {
    return make_buffer(std::move(name), Memory::Local, DType::Int32, std::move(shape));
  }
  static Element own(const Buffer& counts, const Stmt& flag, int part) {
    return {counts, {part, arguments_of(flag)[2], arguments_of(flag)[1]}};
  }
  Stmt set(const Element& element, const Expr& value) const { return stmt(Store{element, value}, kernel_.where); }
  Stmt add_one(const Element& element) const { return set(element, load(element) + 1); }
  Stmt each(const Expr& count, FunctionRef<Block(const Var&)> body) const {
    const Var index = variable("i");
    return stmt(For{index, 0, count, body(index)}, kernel_.where);
  }

  Expr of(const Expr& part, Meeting meeting, const Expr& id) const {
    return load({arrivals_, {part, encoded(meeting), id}});
  }
  Expr of_vectors(Meeting meeting, const Expr& id) const {
    return cores_of(kernel_).vectors == 2 ? minimum(of(0, meeting, id), of(1, meeting, id)) : of(0, meeting, id);
  }

  // How often all the partners of a wait have arrived.
  Expr complete_rounds(const Stmt& flag, int part) const {
    const Expr& id = arguments_of(flag)[1];
    const bool is_cube = part == cube_part;
    switch (const auto meeting = decoded<Meeting>(arguments_of(flag)[2])) {
      case Meeting::SameKind: return load({everywhere_, {id + (is_cube ? cross_core_flags : 0)}});
      case Meeting::BothVectors: return of_vectors(meeting, id);
      case Meeting::CubeAndBoth: return is_cube ? of_vectors(meeting, id) : of(cube_part, meeting, id);
      default:
        return is_cube ? of(id / cross_core_flags, meeting, id % cross_core_flags)
                       : of(cube_part, meeting, id + part * cross_core_flags);
    }
  }

  const Kernel& kernel_;
  Buffer arrivals_ = counts("arrivals", {3, 5, 2 * cross_core_flags});  // by part, mode and id
  Buffer passes_ = counts("passes", arrivals_->shape);
  Buffer everywhere_ = counts("everywhere", {moves_column + 1});  // the board's columns, taken over all blocks
  Buffer moves_ = counts("moves", {1});                           // all arrivals
  Buffer is_hopeless_ = counts("is_hopeless", {1});
};

struct CorePrograms {
  Block tiles;
  std::vector<std::pair<int, Block>> parts;
};

// Each core does its own work in order, so only the flags between the cube and the vector cores need to be inferred.
CorePrograms programs_of(const Kernel& kernel, const Function& function) {
  const Cores cores = cores_of(kernel);
  CoreKernel placed{.where = kernel.where, .cores = cores};
  const Ordering ordering = function.options.auto_schedule && cores.is_mixed() ? Ordering::Serial : Ordering::Manual;
  const Block body = schedule(kernel.body, ordering, function, kernel, placed);

  CorePrograms programs;
  std::vector<VectorCore> vector_cores = {{kernel, 0}, {kernel, 1}};
  for (const Tile& tile : own_tiles_of(kernel.body)) {
    const Storage& storage = tile.storage;
    const Stmt first = stmt(Allocate{make_view(storage->name, storage, storage->type, storage->shape)}, kernel.where);
    programs.tiles.push_back(first);
    if (cores.vectors == 2 && tile.space == Space::UB) programs.tiles.push_back(vector_cores[1].own(first));
  }
  const auto deliver = [&](const Stmt& each) {
    return cores.vectors == 2 && delivers_to_ub(each) ? vector_cores[1].deliveries(MatrixCopy::of(each), each->where)
                                                      : Block{each};
  };
  if (cores.cube) programs.parts.emplace_back(cube_part, rewrite(share_of(Owners::cube, body, kernel), deliver));
  for (int part = 0; part < cores.vectors; ++part)
    programs.parts.emplace_back(part, vector_cores[part].own(share_of(Owners::vectors, body, kernel)));
  return programs;
}

}  // namespace

Block run_cores_by_turns(const Kernel& kernel, Function& function) {
  const Location& where = kernel.where;
  const FlagCounts counts(kernel);
  const CorePrograms programs = programs_of(kernel, function);
  const Var before = variable("before");
  Block result = programs.tiles, round = {stmt(Let{before, counts.moves()}, where)};
  append(result, counts.start());
  Expr have_ended = boolean(true);
  for (const auto& each : programs.parts) {
    const int part = each.first;
    const Block program = rewrite(each.second, [&](const Stmt& statement) {
      return command_of(statement) == Command::Arrive ? counts.arrive(statement, part) : Block{statement};
    });
    const Resumable core =
        make_resumable(program, [&](const Stmt& wait) { return counts.attempt_wait(wait, part); }, where);
    append(result, core.start);
    round.push_back(core.resume);
    have_ended = have_ended && core.has_ended;
  }

  const Buffer board = contains(kernel.body, awaits_all_blocks) ? FlagCounts::new_board(kernel) : nullptr;
  if (board) function.scratch.push_back(board);
  round.push_back(stmt(If{have_ended, {stmt(Jump{Jump::Kind::Break}, where)}}, where));
  round.push_back(
      stmt(If{eq(counts.moves(), before), board ? counts.exchange_on(board) : Block{counts.give_up()}}, where));
  result.push_back(stmt(Loop{round}, where));
  if (board) append(result, counts.post_to(board));
  return result;
}

}  // namespace tilewright::ascend
