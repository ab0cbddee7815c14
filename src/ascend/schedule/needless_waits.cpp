// Tries the schedule without each wait in turn, from the highest number down.
#include <algorithm>
#include <map>
#include <utility>

#include "ascend/schedule/hazards.h"

namespace tilewright::ascend {
namespace {

class Thinner {
 public:
  Thinner(const Sequence& top, const analysis::StorageSet& aliases, int waits)
      : hazards_(top, aliases), waits_(waits) {}

  WaitSet run() {
    for (const Hazards::Origin& origin : hazards_.origins()) {
      const Hazards::Verdict verdict = hazards_.check(origin, {});
      if (verdict.has_race || verdict.set_too_soon) return {};  // nothing can be proved
      relies_on_.push_back(verdict.relies_on);
    }
    // A wait may be needed only for the sake of a flag that goes later.
    for (bool has_dropped = true; has_dropped;) {
      has_dropped = false;
      for (int wait = waits_; wait-- > 0;) has_dropped |= !dropped_.contains(wait) && try_without({wait});
    }
    return dropped_;
  }

 private:
  // Two flags that go opposite ways may be needed only by each other, so one that would be set too soon goes as well.
  bool try_without(WaitSet waits) {
    WaitSet all = dropped_;
    all.insert(waits.begin(), waits.end());
    std::map<size_t, WaitSet> changes;
    for (size_t index = 0; index < relies_on_.size(); ++index) {
      if (std::none_of(waits.begin(), waits.end(), [&](int wait) { return relies_on_[index].contains(wait); }))
        continue;
      Hazards::Verdict verdict = hazards_.check(hazards_.origins()[index], all);
      if (verdict.has_race) return false;
      if (verdict.set_too_soon) return waits.insert(*verdict.set_too_soon), try_without(waits);
      changes[index] = std::move(verdict.relies_on);
    }
    for (auto& [index, change] : changes) relies_on_[index] = std::move(change);
    dropped_ = std::move(all);
    return true;
  }

  Hazards hazards_;
  int waits_;
  WaitSet dropped_;
  std::vector<WaitSet> relies_on_;  // of each origin
};

}  // namespace

WaitSet needless_waits(const Sequence& top, const analysis::StorageSet& aliases, int waits) {
  return Thinner(top, aliases, waits).run();
}

}  // namespace tilewright::ascend
