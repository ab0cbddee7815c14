// Each thread has a variable that is zero while it is awake, and otherwise names the place where it wakes. Code runs
// only while some thread is awake, so what does not depend on the thread needs no guard.
#include "analysis/convergence.h"

#include <algorithm>

#include "analysis/guards.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

// Where a statement stands.
struct Place {
  bool masked = false;  // some threads may be asleep
  // Where threads wake after a jump, or zero if they all take the innermost loop's jumps together.
  int after_loop = 0;
  int after_round = 0;
};

class Converger {
 public:
  Converger(const Block& body, const Uniformity& uniformity, const Meetings& meetings)
      : uniformity_(uniformity), meetings_(meetings), returns_apart_(contains(body, [&](const Stmt& statement) {
          const bool parts = statement->is<ThreadScope>() || diverges(statement);
          return parts && may_return(statement);
        })) {}

  Block run(const Block& body) {
    Block converged = convert(body, {});
    if (last_place_ == 0 && !returns_apart_) return converged;
    Block result = {stmt(Allocate{any_awake_.buffer}, nullptr), stmt(Allocate{asleep_.buffer}, nullptr),
                    stmt(Store{asleep_, 0}, nullptr)};
    append(result, converged);
    return result;
  }

 private:
  static constexpr int never = -1;

  bool diverges(const Stmt& statement) const { return uniformity_.diverges(statement); }
  bool is_return(const Stmt& statement) const {
    return statement->is(Jump::Kind::Return) && meetings_.within(statement);
  }
  bool may_return(const Stmt& statement) const {
    return contains({statement}, [&](const Stmt& inner) { return is_return(inner); });
  }
  bool returns_some(const Stmt& statement) const { return returns_apart_ && may_return(statement); }

  Block convert(const Block& block, Place place) {
    Block result;
    for (auto next = block.begin(); next != block.end(); ++next) {
      append(result, convert(*next, place));
      if (returns_some(*next) || (place.after_loop != 0 && jumps_out({*next}))) {
        append(result, for_those_awake(Block(next + 1, block.end()), place, (*next)->where));
        break;
      }
    }
    return result;
  }

  Block convert(const Stmt& statement, Place place) {
    const Location& where = statement->where;
    if (!meetings_.within(statement)) return guarded(statement, place);
    if (const auto* jump = statement->as<Jump>()) {
      const int wakes_at = is_return(statement)              ? (returns_apart_ ? never : 0)
                           : jump->kind == Jump::Kind::Break ? place.after_loop
                                                             : place.after_round;
      return {wakes_at == 0 ? statement : sleep_if(boolean(true), wakes_at, where)};
    }
    if (statement->is<If>() && diverges(statement)) return take_both_arms(*statement->as<If>(), place, where);
    if (statement->is<For, Loop>()) {
      if (diverges(statement) || returns_some(statement)) return loop_until_all_sleep(statement);
      place = {place.masked};
    }
    if (is_tile_operation(statement)) return {statement};
    return {map_blocks(statement, [&](const Block& inner) {
      return statement->is<ThreadScope>() && place.masked ? for_those_awake(inner, place, where)
                                                          : convert(inner, place);
    })};
  }

  Block take_both_arms(const If& branch, Place place, const Location& where) {
    const int after_then = ++last_place_;
    Block result = {sleep_if(!branch.condition, after_then, where)};
    append(result, for_those_awake(branch.then_body, place, where));
    if (branch.else_body.empty()) {
      result.push_back(wake(after_then, where));
      return result;
    }
    const int after_else = ++last_place_;
    append(result, {sleep_if(boolean(true), after_else, where), wake(after_then, where)});
    append(result, for_those_awake(branch.else_body, place, where));
    result.push_back(wake(after_else, where));
    return result;
  }

  Block loop_until_all_sleep(const Stmt& statement) {
    const Location& where = statement->where;
    const Place place{true, ++last_place_, ++last_place_};
    Block result;
    Block round;
    const auto* counted = statement->as<For>();
    if (counted) {
      const DType type = counted->var->type;
      const Element done{make_buffer("rounds", Memory::Local, type, {1}, where), {0}};
      result = {stmt(Allocate{done.buffer}, where), stmt(Store{done, integer(0, type)}, where)};
      round = {stmt(Let{counted->var, counted->begin + load(done)}, where),
               stmt(Store{done, load(done) + integer(1, type)}, where),
               sleep_if(counted->end <= counted->var, place.after_loop, where)};
    }
    append(round, count_those_awake(where));
    append(round, when(!load(any_awake_), {stmt(Jump{Jump::Kind::Break}, where)}, where));
    append(round, convert(counted ? counted->body : statement->as<Loop>()->body, place));
    round.push_back(wake(place.after_round, where));
    append(result, {stmt(Loop{round}, where), wake(place.after_loop, where)});
    return result;
  }

  Block for_those_awake(const Block& block, Place place, const Location& where) {
    if (block.empty()) return {};
    place.masked = true;
    const auto guards_itself = [&](const Stmt& s) { return !meetings_.within(s) && meetings_.per_thread(s); };
    if (std::all_of(block.begin(), block.end(), guards_itself)) return convert(block, place);
    Block result = count_those_awake(where);
    append(result, when(load(any_awake_), convert(block, place), where));
    return result;
  }

  // What a statement declares must stay visible, so the guard goes inside the declaration.
  Block guarded(const Stmt& statement, Place place) const {
    const Location& where = statement->where;
    if (!place.masked || statement->is<Allocate>() || !meetings_.per_thread(statement)) return {statement};
    if (statement->is<Assume>()) return {};
    if (const auto* let = statement->as<Let>()) {
      if (!let->value->reads && !contains(let->value, may_divide_by_zero)) return {statement};
      return {stmt(Let{let->var, select(awake(), let->value, integer(0, let->var->type))}, where)};
    }
    return only_if(awake(), statement);
  }

  Expr awake() const { return eq(load(asleep_), 0); }

  Stmt sleep_if(const Expr& condition, int wakes_at, const Location& where) const {
    return stmt(Store{asleep_, select(awake() && condition, wakes_at, load(asleep_))}, where);
  }

  Stmt wake(int place, const Location& where) const {
    return stmt(Store{asleep_, select(eq(load(asleep_), place), 0, load(asleep_))}, where);
  }

  Block count_those_awake(const Location& where) const {
    return {stmt(Store{any_awake_, boolean(false)}, where),
            stmt(If{awake(), {stmt(Store{any_awake_, boolean(true)}, where)}}, where)};
  }

  const Uniformity& uniformity_;
  const Meetings& meetings_;
  bool returns_apart_;
  int last_place_ = 0;
  Element asleep_{make_buffer("asleep", Memory::Local, DType::Int32, {1}), {0}};
  Element any_awake_{make_buffer("any_awake", Memory::Shared, DType::Bool, {1}), {0}};
};

}  // namespace

Block converge(const Block& body, const Uniformity& uniformity, const Meetings& meetings) {
  return Converger(body, uniformity, meetings).run(body);
}

}  // namespace tilewright::analysis
