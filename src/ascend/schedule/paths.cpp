#include "ascend/schedule/paths.h"

#include <array>
#include <map>
#include <set>
#include <utility>

namespace tilewright::ascend {

using namespace ir;

namespace {

// Finds which of the author's flags and barriers can be relied on: a flag whose sets are each followed in the same
// block by the wait.
class AuthorsSignals {
 public:
  explicit AuthorsSignals(const Sequence& top) { pair_up(top); }

  Signal of(const Stmt& statement) const {
    const Signal signal = signal_of(statement);
    return signal.kind != Signal::Kind::Drain && (has_computed_ids_ || unpaired_.contains(signal.flag)) ? Signal{}
                                                                                                        : signal;
  }

 private:
  using Flag = std::array<int, 3>;

  // A cross-core flag tells its waiters what their own block has finished, unless the cube picks one vector core.
  static Signal signal_of(const Stmt& statement) {
    const std::optional<Command> command = command_of(statement);
    if (command == Command::Drain) return {Signal::Kind::Drain, *pipe_of(statement)};
    const bool waits = command == Command::WaitFlag || command == Command::AwaitCores;
    if (!waits && command != Command::SetFlag && command != Command::Arrive) return {};
    Signal signal{waits ? Signal::Kind::Wait : Signal::Kind::Set, *pipe_of(statement)};
    const Exprs& x = arguments_of(statement);
    const auto number = [&](size_t position) { return static_cast<int>(as_integer(x[position]).value_or(-1)); };
    if (command == Command::SetFlag || command == Command::WaitFlag) {
      signal.flag = {number(0), number(1), number(2)};
      return signal;
    }
    const auto meeting = decoded<Meeting>(x[2]);
    const bool cube_waits = is_cubes(signal.pipe) == (waits || meeting != Meeting::CubeAndBoth);
    signal.flag = {-1 - number(2), cube_waits ? 1 : 0, number(1)};
    return meeting == Meeting::CubeAndOne ? Signal{} : signal;
  }

  void pair_up(const Sequence& sequence) {
    for (const Step& step : sequence.steps) {
      for (const Sequence& inner : step.blocks) pair_up(inner);
      const Signal signal = signal_of(step.statement);
      has_computed_ids_ |= signal.flag[2] < 0;
      const Sequence* expected = signal.kind == Signal::Kind::Set ? nullptr : &sequence;
      if ((signal.kind == Signal::Kind::Set || signal.kind == Signal::Kind::Wait) &&
          std::exchange(set_in_[signal.flag], expected ? nullptr : &sequence) != expected)
        unpaired_.insert(signal.flag);
      if (step.statement->is<Jump>()) give_up_on([](const Sequence* home) { return home != nullptr; });
    }
    give_up_on([&](const Sequence* home) { return home == &sequence; });
  }

  void give_up_on(FunctionRef<bool(const Sequence*)> is_left) {
    for (const auto& [flag, home] : set_in_) {
      if (is_left(home)) unpaired_.insert(flag);
    }
  }

  std::map<Flag, const Sequence*> set_in_;
  std::set<Flag> unpaired_;
  bool has_computed_ids_ = false;
};

class PathBuilder {
 public:
  explicit PathBuilder(const Sequence& top) : authors_(top) { follow(top); }

  std::vector<Point> points;

 private:
  using Ends = std::vector<size_t>;  // the points that lead to the next one to be added

  static void join(Ends& ends, const Ends& more) { ends.insert(ends.end(), more.begin(), more.end()); }

  size_t add(Point point) {
    for (const size_t end : ends_) points[end].next.push_back(points.size());
    ends_ = {points.size()};
    points.push_back(std::move(point));
    return ends_[0];
  }

  void follow(const Additions& additions) {
    for (const Addition& each : additions) {
      if (each.signal.kind != Signal::Kind::None) add({.signal = each.signal, .wait = each.wait});
    }
  }

  void follow(const Sequence& sequence) {
    follow(sequence.before);
    for (const Step& step : sequence.steps) {
      follow(step.before);
      step.blocks.empty() ? follow_leaf(step) : step.statement->is<If>() ? follow_branch(step) : follow_loop(step);
      follow(step.after);
    }
    follow(sequence.after);
  }

  void follow_leaf(const Step& step) {
    const Signal signal = authors_.of(step.statement);
    if (!step.touches.empty() || signal.kind != Signal::Kind::None) add({.step = &step, .signal = signal});
    const auto* jump = step.statement->as<Jump>();
    if (!jump) return;
    if (jump->kind != Jump::Kind::Return) join(jump->kind == Jump::Kind::Break ? breaks_ : continues_, ends_);
    ends_.clear();
  }

  void follow_branch(const Step& step) {
    const Ends entering = ends_;
    Ends leaving;
    for (const Sequence& arm : step.blocks) {
      if (arm.runs.max == 0) continue;
      ends_ = entering;
      follow(arm);
      join(leaving, ends_);
    }
    ends_ = leaving;
    add({});
  }

  void follow_loop(const Step& step) {
    const Sequence& body = step.blocks.front();
    const Ends outer_continues = std::exchange(continues_, {});
    const Ends outer_breaks = std::exchange(breaks_, body.runs.min < 1 ? ends_ : Ends());
    const size_t start = add({});
    follow(body);
    join(ends_, std::exchange(continues_, outer_continues));
    if (step.statement->is<For>()) join(breaks_, ends_);
    if (body.runs.max > 1) add({.repeat = &step, .next = {start}});
    ends_ = std::exchange(breaks_, outer_breaks);
    add({});
  }

  AuthorsSignals authors_;
  Ends ends_;
  Ends breaks_;
  Ends continues_;
};

}  // namespace

std::vector<Point> paths_through(const Sequence& top) { return PathBuilder(top).points; }

}  // namespace tilewright::ascend
