#include "ascend/schedule/hazards.h"

#include <algorithm>
#include <array>
#include <compare>
#include <map>
#include <set>
#include <utility>

#include "ascend/schedule/overlap.h"

namespace tilewright::ascend {

using namespace ir;

namespace {

using Pipes = unsigned;

constexpr int most_counted_rounds = 16;

Pipes only(Pipe pipe) { return 1U << static_cast<int>(pipe); }

Pipes all_beside(Pipe pipe) {
  const Pipes vectors = only(Pipe::S) | only(Pipe::V) | only(Pipe::MTE2) | only(Pipe::MTE3) | only(Pipe::All);
  return is_cubes(pipe) ? ~vectors : vectors;
}

// What the scalar pipe has waited for is over for all the work that it queues. Its own accesses need flags.
Pipes reached_by(Pipe pipe) { return on_cube(pipe) == Pipe::CubeS ? all_beside(pipe) : only(pipe); }

}  // namespace

class Hazards::Search {
 public:
  Search(Hazards& hazards, const Origin& origin, const WaitSet& dropped)
      : hazards_(hazards), points_(hazards.points_), origin_(origin), dropped_(dropped) {
    const Touch* touch = origin.touch;
    pipe_ = touch ? touch->pipe : points_[origin.point].signal.pipe;
    if (!touch) rivals_ = only(static_cast<Pipe>(points_[origin.point].signal.flag[0]));
    for (const Origin& other : hazards.origins_) {
      if (touch && other.touch && is_rival(*other.touch)) rivals_ |= only(other.touch->pipe);
    }
    go_on({.point = origin.point, .heard = !touch ? reached_by(pipe_) : touch->lingers ? 0 : only(pipe_)}, {});
  }

  Verdict run() {
    while (!open_.empty() && !verdict_.has_race && !verdict_.set_too_soon) {
      const Place place = open_.extract(open_.begin()).value();
      visit(place, found_.at(place));
    }
    return verdict_;
  }

 private:
  struct Place {
    size_t point;
    Pipes heard;
    size_t repeat = 0;  // the end of the outermost loop around the origin that has gone round since
    int rounds = 0;     // how often it has, if it is short
    int turns = 0;      // of the origin's ring
    int sets = 0;       // of the origin's flag
    auto operator<=>(const Place&) const = default;
  };
  // The flags that hold the news, each with the turns that its ring has made since it was set.
  using Bearers = std::set<std::tuple<std::array<int, 3>, const Ring*, int>>;

  bool is_rival(const Touch& other) const {
    return (origin_.touch->writes || other.writes) && hazards_.share_memory(origin_.touch->storage, other.storage);
  }

  // Where paths meet, only what holds on both is kept.
  void go_on(Place place, const Bearers& bearers) {
    if ((rivals_ & ~place.heard) == 0) return;
    for (const size_t next : points_[place.point].next) {
      place.point = next;
      const auto [known, is_new] = found_.try_emplace(place, bearers);
      if (std::erase_if(known->second, [&](const auto& each) { return !bearers.contains(each); }) > 0 || is_new)
        open_.insert(place);
    }
  }

  void visit(Place place, Bearers bearers) {
    const Point& point = points_[place.point];
    if (point.repeat && point.next[0] <= origin_.point && origin_.point < place.point && place.repeat <= place.point) {
      const int64_t most = point.repeat->blocks.front().runs.max;
      place.rounds = place.repeat == place.point && most <= most_counted_rounds ? place.rounds + 1 : 1;
      place.repeat = place.point;
      if (place.rounds >= most) return;
    }
    if (point.step && origin_.touch && place.turns == 0) check_access(*point.step, place);
    if (!point.wait || !dropped_.contains(*point.wait)) {
      if (pass(point, place, bearers) && point.wait) verdict_.relies_on.insert(*point.wait);
    }
    go_on(place, bearers);
  }

  void check_access(const Step& step, const Place& place) {
    const auto is_exposed = [&](const Touch& touch) {
      return (place.heard & only(touch.pipe)) == 0 && is_rival(touch);
    };
    if (std::none_of(step.touches.begin(), step.touches.end(), is_exposed)) return;
    verdict_.has_race = hazards_.conflict(origin_, step, place.rounds > 0 ? points_[place.repeat].repeat : nullptr);
  }

  // Whether the signal spreads the news.
  bool pass(const Point& point, Place& place, Bearers& bearers) {
    const Signal& signal = point.signal;
    const Pipes can_vouch = place.heard | only(pipe_), before = place.heard;
    const Bearers::value_type flag{signal.flag, signal.ring, 0};
    switch (signal.kind) {
      case Signal::Kind::None: return false;
      case Signal::Kind::Turn: turn(*signal.ring, place, bearers); return false;
      case Signal::Kind::Set:
        if (!origin_.touch && signal.flag == points_[origin_.point].signal.flag && place.turns == 0 &&
            ++place.sets == signal.capacity)
          verdict_.set_too_soon = point.wait;
        return (can_vouch & only(signal.pipe)) != 0 && bearers.insert(flag).second;
      case Signal::Kind::Wait:
        if (bearers.erase(flag) > 0) place.heard |= reached_by(signal.pipe);
        break;
      case Signal::Kind::Drain: {
        const Pipes drained = on_cube(signal.pipe) == Pipe::CubeAll ? all_beside(signal.pipe) : only(signal.pipe);
        if ((can_vouch & drained) != 0) place.heard |= drained;
      }
    }
    return place.heard != before;
  }

  void turn(const Ring& ring, Place& place, Bearers& bearers) const {
    if (&ring == origin_.ring) place.turns = (place.turns + 1) % ring.versions;
    Bearers turned;
    for (const auto& [flag, own, turns] : bearers)
      turned.insert({flag, own, own == &ring ? (turns + 1) % ring.versions : turns});
    bearers = std::move(turned);
  }

  Hazards& hazards_;
  const std::vector<Point>& points_;
  const Origin& origin_;
  const WaitSet& dropped_;
  Pipe pipe_;
  Pipes rivals_ = 0;  // the search ends once they have all heard
  std::map<Place, Bearers> found_;
  std::set<Place> open_;
  Verdict verdict_;
};

Hazards::Hazards(const Sequence& top, analysis::StorageSet aliases)
    : points_(paths_through(top)), aliases_(std::move(aliases)) {
  std::unordered_map<Storage, const Ring*> rings;
  for (size_t index = 0; index < points_.size(); ++index) {
    const auto& [step, repeat, signal, wait, next] = points_[index];
    if (signal.kind == Signal::Kind::Turn) {
      for (const Storage& storage : signal.ring->storages) rings[storage] = signal.ring;
    }
    if (signal.kind == Signal::Kind::Wait && wait) origins_.push_back({index, nullptr, signal.ring});
    if (!step) continue;
    for (const Touch& touch : step->touches) origins_.push_back({index, &touch, rings[touch.storage]});
  }
}

Hazards::Verdict Hazards::check(const Origin& origin, const WaitSet& dropped) {
  const std::optional<int> own = points_[origin.point].wait;
  return own && dropped.contains(*own) ? Verdict{} : Search(*this, origin, dropped).run();
}

bool Hazards::share_memory(const Storage& a, const Storage& b) const {
  return a == b || (aliases_.contains(a) && aliases_.contains(b));
}

bool Hazards::conflict(const Origin& origin, const Step& later, const Step* loop) {
  const auto [answer, is_new] = conflicts_.try_emplace({origin.touch, &later, loop}, false);
  if (!is_new) return answer->second;
  const Storage& storage = origin.touch->storage;
  const Step& earlier = *points_[origin.point].step;
  const std::optional<Combiner> combiner = combiner_of(earlier.statement);
  if (combiner && combiner == combiner_of(later.statement)) return false;  // their order does not matter
  for (const Footprint& first : earlier.footprints) {
    for (const Footprint& second : later.footprints) {
      const Storage& other = second.buffer->storage;
      if (first.buffer->storage != storage || !share_memory(storage, other) || (!first.writes && !second.writes))
        continue;
      if (other != storage || may_overlap(first, second, loop ? loop->statement : nullptr))
        return answer->second = true;
    }
  }
  return false;
}

}  // namespace tilewright::ascend
