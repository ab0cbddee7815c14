#include "sim/history.h"

#include <utility>

namespace tilewright::sim {
namespace {

// The lanes of `stamp` that the observer may not come after.
Lanes unordered(const Stamp& stamp, const Observer& observer) {
  if (stamp.time == in_flight) return stamp.lanes;
  Lanes result = 0;
  for (int lane : Each{stamp.lanes}) {
    const int agent = stamp.first + lane;
    if (observer.clock[agent] < stamp.time && agent != observer.thread) result |= only(lane);
  }
  return result;
}

// The lanes of a thread's write that an engine's read may miss.
Lanes unfenced(const Access& write, const Access& access, const Observer& observer) {
  if (!access.by_engine || writes(access.use) || write.by_engine) return 0;
  const Stamp& stamp = write.stamp;
  Lanes result = 0;
  for (int lane : Each{stamp.lanes}) {
    if (observer.clock.fenced(stamp.first + lane) < stamp.time) result |= only(lane);
  }
  return result;
}

// The lanes of a thread's read that an engine's write may overtake. A warp issues its own instructions in order.
Lanes undrained(const Access& read, const Access& write, const Observer& observer) {
  const Stamp& stamp = read.stamp;
  if (!write.by_engine || read.by_engine || stamp.first == write.stamp.first) return 0;
  Lanes result = 0;
  for (int lane : Each{stamp.lanes}) {
    if (observer.clock.drained(stamp.first + lane) < stamp.time) result |= only(lane);
  }
  return result;
}

bool is_plain_write(const Access& access) { return access.use == Use::Write && access.stamp.time != in_flight; }

Conflict blame(Access earlier, Lanes lanes, Nibbles nibbles, bool lacks_only_fence) {
  earlier.stamp.lanes = lanes;
  earlier.nibbles &= nibbles;
  return {earlier, lacks_only_fence};
}

}  // namespace

Nibbles History::written(Word word) const {
  Nibbles result = 0;
  for (; word != 0; word = entries_[word].next)
    result |= is_plain_write(entries_[word].access) ? entries_[word].access.nibbles : 0;
  return result;
}

History::Verdict History::judge(Word word, const Access& access, const Observer& observer, Nibbles unchanged) const {
  Verdict verdict;
  Nibbles written = 0;
  Nibbles seen = 0;  // written by one that the observer comes after
  Nibbles unseen = 0;
  std::optional<Conflict> with_write;
  std::optional<Conflict> with_read;
  for (; word != 0; word = entries_[word].next) {
    const Access& earlier = entries_[word].access;
    const bool is_plain = is_plain_write(earlier);
    if (is_plain) written |= earlier.nibbles & access.nibbles;
    const Nibbles nibbles = earlier.nibbles & access.nibbles & ~(is_plain || !writes(earlier.use) ? unchanged : 0);
    if (nibbles == 0 || !conflict(earlier.use, access.use)) continue;
    const Lanes late = unordered(earlier.stamp, observer);
    if (!writes(earlier.use)) {
      if (late != 0) {
        with_read = blame(earlier, late, nibbles, false);
      } else if (const Lanes slow = undrained(earlier, access, observer); slow != 0 && !with_read) {
        with_read = blame(earlier, slow, nibbles, true);
      }
      continue;
    }
    const Lanes hidden = late | unfenced(earlier, access, observer);
    if (is_plain) {
      if (hidden != earlier.stamp.lanes) seen |= nibbles;
      if (hidden == 0) continue;
      unseen |= nibbles;
      with_write = blame(earlier, late != 0 ? late : hidden, nibbles, late == 0);
    } else if (hidden != 0) {
      verdict.conflict = blame(earlier, late != 0 ? late : hidden, nibbles, late == 0);
    }
  }
  verdict.follows_write = written == access.nibbles;
  if (verdict.conflict) return verdict;
  const bool races_with_write = (writes(access.use) ? unseen : unseen & ~seen) != 0;
  verdict.conflict = races_with_write ? with_write : with_read;
  return verdict;
}

History::Verdict History::record(Word& word, const Access& access, const Observer& observer, Nibbles unchanged) {
  if (unchanged != 0) unchanged &= written(word);
  const Verdict verdict = judge(word, access, observer, unchanged);
  const Nibbles replaced = access.use == Use::Write ? access.nibbles & ~unchanged : 0;
  const Stamp& stamp = access.stamp;

  bool merged = false;
  for (Word* link = &word; *link != 0;) {
    Entry& entry = entries_[*link];
    Access& earlier = entry.access;
    earlier.nibbles &= ~replaced;
    if (earlier.stamp.first == stamp.first && earlier.use == access.use && stamp.time != in_flight) {
      if (earlier.stamp.time == stamp.time && earlier.site == access.site && earlier.nibbles == access.nibbles) {
        earlier.stamp.lanes |= stamp.lanes;
        merged = true;
      } else if (earlier.stamp.time <= stamp.time && (earlier.nibbles & ~access.nibbles) == 0) {
        earlier.stamp.lanes &= ~stamp.lanes;  // whoever comes after the new access comes after the old
      }
    }
    if (earlier.nibbles != 0 && earlier.stamp.lanes != 0) {
      link = &entry.next;
    } else {
      const Word next = std::exchange(entry.next, free_);
      free_ = std::exchange(*link, next);
    }
  }
  if (merged) return verdict;

  if (free_ == 0) {
    free_ = static_cast<Word>(entries_.size());
    entries_.emplace_back();
  }
  const Word fresh = std::exchange(free_, entries_[free_].next);
  entries_[fresh] = {access, std::exchange(word, fresh)};
  return verdict;
}

void History::settle(Word word, const Access& access, const Stamp& completion) {
  for (; word != 0; word = entries_[word].next) {
    Access& earlier = entries_[word].access;
    if (earlier.stamp.time == in_flight && earlier.stamp.first == access.stamp.first &&
        earlier.stamp.lanes == access.stamp.lanes && earlier.use == access.use &&
        (earlier.nibbles & access.nibbles) != 0) {
      earlier.stamp = completion;
      return;
    }
  }
}

}  // namespace tilewright::sim
