#include "ascend/schedule/flags.h"

#include <algorithm>
#include <utility>

#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

bool crosses(Route route) { return is_cubes(route.first) != is_cubes(route.second); }
// All cross-core flags that go one way draw their ids from one pool.
Route pool_of(Route route) { return !crosses(route) ? route : is_cubes(route.first) ? from_cube : to_cube; }
int ids_in(Route pool) { return crosses(pool) ? cross_core_flags : flags_per_pair; }

}  // namespace

Flags::Flags(const Block& body, Cores cores) : cores_(cores) {
  const auto reserve = [&](Route pool, const Expr& id) {
    const int64_t last = as_integer(id).value_or(ids_in(pool) - 1) % ids_in(pool);
    taken_[pool] = std::max(taken_[pool], static_cast<int>(last) + 1);
  };
  walk(body, [&](const Stmt& statement) {
    const std::optional<Command> command = command_of(statement);
    if (command == Command::SetFlag || command == Command::WaitFlag) {
      const Exprs& x = arguments_of(statement);
      reserve({decoded<Pipe>(x[0]), decoded<Pipe>(x[1])}, x[2]);
    } else if (command == Command::Arrive || command == Command::AwaitCores) {
      for (const Route& pool : {to_cube, from_cube}) reserve(pool, arguments_of(statement)[1]);
    }
  });
}

int Flags::take(Route route, int count) {
  int& taken = taken_[pool_of(route)];
  return std::exchange(taken, taken + count);
}

bool Flags::suffice() const {
  return std::all_of(taken_.begin(), taken_.end(), [](const auto& pool) { return pool.second <= ids_in(pool.first); });
}

Handover Flags::handover(Route route, int first_id, const Expr& slot, const Ring* ring, const Location& where) {
  const int number = waits_++;
  const auto half = [&](Signal::Kind kind, Pipe pipe) {
    const Signal signal{kind,
                        pipe,
                        {static_cast<int>(route.first), static_cast<int>(route.second), first_id},
                        crosses(route) ? largest_cross_core_count : 1,
                        ring};
    return Addition{calls(kind == Signal::Kind::Wait, route, first_id + slot, where), number, signal};
  };
  return {half(Signal::Kind::Set, route.first), half(Signal::Kind::Wait, route.second)};
}

Addition Flags::drain(Pipe pipe, const Location& where) {
  return {{stmt(call_of(Command::Drain, {encoded(pipe)}), where)}, waits_++, {Signal::Kind::Drain, pipe}};
}

// The cube deals with each vector core in turn.
Block Flags::calls(bool waits, Route route, const Expr& id, const Location& where) const {
  const auto [from, to] = route;
  if (!crosses(route))
    return {stmt(call_of(waits ? Command::WaitFlag : Command::SetFlag, {encoded(from), encoded(to), id}), where)};
  const Pipe pipe = waits ? to : from;
  Block result;
  for (int core = 0; core < (is_cubes(pipe) ? cores_.vectors : 1); ++core) {
    const Exprs arguments = {encoded(pipe), id + core * cross_core_flags, encoded(Meeting::CubeAndOne)};
    result.push_back(stmt(call_of(waits ? Command::AwaitCores : Command::Arrive, arguments), where));
  }
  return result;
}

}  // namespace tilewright::ascend
