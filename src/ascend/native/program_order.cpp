#include "ascend/native/program_order.h"

#include <map>

#include "ascend/native/vector_core.h"
#include "ir/traverse.h"
#include "language/ascend/owners.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

// Counts the arrivals that nobody has waited for yet.
class ArrivalCounter {
 public:
  explicit ArrivalCounter(const Kernel& kernel) : owners_(kernel.body, kernel), cores_(cores_of(kernel)) {}

  bool follow(const Block& block, Owners::Set around) {
    for (const Stmt& statement : block) {
      const Owners::Set set = owners_.of(statement, around);
      const std::optional<Command> command = command_of(statement);
      if (command == Command::Arrive || command == Command::AwaitCores) {
        const bool diverges = cores_.vectors == 2 && (around & Owners::alike) == 0;
        if (diverges || !count(statement, command == Command::AwaitCores)) return false;
      }
      // A block may run any number of times, so it must leave the counts as it found them.
      bool holds = true;
      for_each_block(statement, [&](const Block& inner) {
        const auto before = pending_;
        holds = holds && follow(inner, set) && (is_cube_side(statement) || pending_ == before);
      });
      if (!holds || (statement->is<Jump>() && !pending_.empty())) return false;
    }
    return true;
  }
  bool follow(const Block& body) { return follow(body, owners_.of_kernel()); }

 private:
  bool count(const Stmt& flag, bool waits) {
    const auto meeting = decoded<Meeting>(arguments_of(flag)[2]);
    const std::optional<int64_t> id = as_integer(arguments_of(flag)[1]);
    if (meeting == Meeting::SameKind || !id) return meeting == Meeting::SameKind;
    const bool is_cube = is_cubes(*pipe_of(flag));
    for (int core = 0; core < (meeting == Meeting::CubeAndOne && !is_cube ? cores_.vectors : 1); ++core) {
      const Counter counter{meeting, meeting != Meeting::BothVectors && is_cube == waits,
                            *id + core * cross_core_flags};
      int& pending = pending_[counter];
      if ((pending += waits ? -1 : 1) < 0) return false;
      if (pending == 0) pending_.erase(counter);
    }
    return true;
  }

  using Counter = std::tuple<Meeting, bool, int64_t>;  // with whether the cube waits for it, and its id
  Owners owners_;
  Cores cores_;
  std::map<Counter, int> pending_;
};

class Doubler {
 public:
  explicit Doubler(const Kernel& kernel) : owners_(kernel.body, kernel), second_(kernel, 1) {
    for (const Tile& tile : tiles_of(kernel.body)) {
      if (tile.space == Space::UB) in_ub_.insert(tile.storage);
    }
  }

  Block doubled(const Block& block, Owners::Set around) {
    Block result;
    for (const Stmt& statement : block) {
      const Owners::Set set = owners_.of(statement, around);
      const Storage made = statement->is<Allocate>() ? statement->as<Allocate>()->buffer->storage : nullptr;
      const bool is_tile = made && made->memory == Memory::Shared;
      if (delivers_to_ub(statement)) {
        append(result, second_.deliveries(MatrixCopy::of(statement), statement->where));
      } else if (is_tile ? !in_ub_.contains(made) : (set & Owners::alike) != 0) {
        result.push_back(map_blocks(statement, [&](const Block& inner) { return doubled(inner, set); }));
      } else {
        append(result, {statement, second_.own(statement)});
      }
    }
    return result;
  }

 private:
  Owners owners_;
  VectorCore second_;
  analysis::StorageSet in_ub_;
};

}  // namespace

bool runs_in_program_order(const Kernel& kernel) {
  // A wait for all blocks becomes a grid barrier, which is the same as long as they cannot wait at different places.
  int waits = 0;
  walk(kernel.body, [&](const Stmt& statement) { waits += awaits_all_blocks(statement); });
  const bool may_diverge = contains(kernel.body, [&](const Stmt& statement) {
    return statement->is<If>() && !is_cube_side(statement) && contains({statement}, awaits_all_blocks);
  });
  return (waits < 2 || !may_diverge) && ArrivalCounter(kernel).follow(kernel.body);
}

Block for_each_vector_core(const Kernel& kernel) {
  if (cores_of(kernel).vectors != 2) return kernel.body;
  return substitute(Doubler(kernel).doubled(kernel.body, Owners::all), {{kernel.block[1], 0}});
}

}  // namespace tilewright::ascend
