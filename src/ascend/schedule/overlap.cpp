// Suppose that the accesses overlap. Then their starts are close on each axis, which limits how far each term of those
// starts can have moved from the first access to the second. If a term is left with no way to move, they cannot
// overlap:
//
//   Y[8 * i + j], j < 8, in two rounds of i:   8 * di + dj = 0 and -7 <= dj <= 7 give di = 0, but di >= 1
#include "ascend/schedule/overlap.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;
using analysis::Facts;
using analysis::Linear;

namespace {

// Inclusive bounds of an integer. Large ones are given up, so that the arithmetic on the others is exact.
struct Interval {
  static constexpr double infinity = std::numeric_limits<double>::infinity();
  static constexpr double limit = 0x1p46;
  double min = -infinity;
  double max = infinity;

  static Interval of(double min, double max) {
    return {min < -limit ? -infinity : std::min(min, limit), max > limit ? infinity : std::max(max, -limit)};
  }
  static Interval of(analysis::Range range) {
    return of(static_cast<double>(range.min), static_cast<double>(range.max));
  }
  Interval times(int64_t factor) const {
    const double a = min * static_cast<double>(factor), b = max * static_cast<double>(factor);
    return of(std::min(a, b), std::max(a, b));
  }
  // The integers whose multiples lie within it.
  Interval over(int64_t factor) const {
    const double a = min / static_cast<double>(factor), b = max / static_cast<double>(factor);
    return {std::ceil(std::min(a, b)), std::floor(std::max(a, b))};
  }
  Interval operator-(Interval other) const { return of(min - other.max, max - other.min); }
  Interval operator&(Interval other) const { return {std::max(min, other.min), std::min(max, other.max)}; }
  bool operator==(const Interval&) const = default;
  bool is_empty() const { return min > max; }
};

// A span whose start is `stride * high + low`, and which stays within one stride.
struct Digits {
  Span high;
  Span low;
};

std::optional<Digits> digits_of(const Span& span, const Expr& stride, int64_t factor, const Facts& facts) {
  Linear high, low = Linear::of(span.start);
  std::erase_if(low.terms, [&](const Linear::Term& term) {
    const auto& [atom, scale] = term;
    const bool is_multiple = atom.is(Op::Mul) && (same(atom[0], stride) || same(atom[1], stride));
    if (!is_multiple || scale % factor != 0) return false;
    high.add(Linear::of(atom[same(atom[0], stride) ? 1 : 0]), scale / factor);
    return true;
  });
  const Expr rest = low.to_expr(span.start->type);
  const auto fits = [&](const Expr& extent) { return facts.proves(rest >= 0 && rest + extent <= stride * factor); };
  if (!fits(span.extent) && (facts.range(span.extent).max > factor || !fits(factor))) return std::nullopt;
  return Digits{{high.to_expr(span.start->type), 1}, {rest, span.extent}};
}

// Whether a variable is greater in each round of the loop than at the same place in the round before.
bool counts_rounds(const Storage& counter, const Block& body) {
  const auto adds_to_it = [&](const Stmt& statement) {
    const auto* store = statement->as<Store>();
    if (!store || store->target.storage() != counter) return false;
    const Linear step = Linear::of(store->value - load(store->target));
    return step.terms.empty() && step.constant > 0;
  };
  const auto spoils_it = [&](const Stmt& statement) {
    bool is_written = statement->is<Allocate>() && statement->as<Allocate>()->buffer->storage == counter;
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      is_written |= access.writes() && access.element.storage() == counter;
    });
    const auto* jump = statement->as<Jump>();
    return jump ? jump->kind == Jump::Kind::Continue : is_written && !adds_to_it(statement);
  };
  return counter->memory == Memory::Local && is_constant(product(counter->shape), 1) &&
         analysis::is_index_type(counter->type) && std::any_of(body.begin(), body.end(), adds_to_it) &&
         !contains(body, spoils_it);
}

class TwoRuns {
 public:
  TwoRuns(const Facts& first, const Facts& second, const Stmt& loop) : first_(first), second_(second) {
    if (!loop) return;
    varying_ = declared_in({loop});
    if (const auto* counted = loop->as<For>()) suppose_distance(counted->var, counted->var, {.min = 1});
    for_each_block(loop, [&](const Block& body) {
      walk(body, [&](const Stmt& statement) {
        if (const auto* let = statement->as<Let>(); let && let->value->reads) follow_counter(*let, body);
      });
    });
  }

  void suppose_overlap(const Span& a, const Span& b) {
    if (!a.start.defined() || !b.start.defined()) return;
    const auto keeps_clear = [&](const Facts& facts, const Span& own, const Span& other) {
      return agree_on(other.start) && agree_on(other.extent) &&
             (facts.proves(own.start + own.extent <= other.start) ||
              facts.proves(other.start + other.extent <= own.start));
    };
    is_refuted_ = is_refuted_ || keeps_clear(first_, a, b) || keeps_clear(second_, b, a);
    const auto slack = [](const Facts& facts, const Span& span) {
      return std::max(Interval::of(facts.range(span.extent)).max - 1, 0.0);
    };
    suppose_distance(a.start, b.start, {-slack(second_, b), slack(first_, a)});

    for (const auto& [atom, factor] : Linear::of(a.start).terms) {
      for (const Expr& stride : atom.is(Op::Mul) && factor > 0 ? atom->operands : Exprs()) {
        if (!agree_on(stride)) continue;
        const auto x = digits_of(a, stride, factor, first_), y = digits_of(b, stride, factor, second_);
        if (x && y) return suppose_overlap(x->high, y->high), suppose_overlap(x->low, y->low);
      }
    }
  }

  bool agree_on(const Expr& expr) const {
    if (const auto found = moves_.find(expr); found != moves_.end() && found->second == Interval{0, 0}) return true;
    return !varying_.contains(expr) &&
           std::all_of(expr->operands.begin(), expr->operands.end(), [&](const Expr& part) { return agree_on(part); });
  }

  bool is_refuted() {
    constexpr int most_passes = 16;
    for (int pass = 0; pass < most_passes && !is_refuted_ && std::exchange(has_news_, false); ++pass) {
      for (size_t i = 0; i < distances_.size(); ++i) narrow_by(distances_[i]);
    }
    return is_refuted_;
  }

 private:
  // What `to` is in the second run, less what `from` is in the first.
  struct Distance {
    Linear from;
    Linear to;
    Interval bounds;
  };
  struct Part {
    int64_t factor;
    Interval values;
    Expr moving;  // the term, if both runs have it and `values` are its moves
  };

  void suppose_distance(const Expr& from, const Expr& to, Interval bounds) {
    distances_.push_back({Linear::of(from), Linear::of(to), bounds});
    has_news_ = true;
  }

  // For a name that is given to a multiple of a counter, plus something that stays.
  void follow_counter(const Let& let, const Block& body) {
    Linear changing = Linear::of(let.value);
    std::erase_if(changing.terms, [&](const Linear::Term& term) { return !term.atom->reads && agree_on(term.atom); });
    if (changing.terms.size() != 1) return;
    const auto& [atom, factor] = changing.terms.front();
    if (atom.is(Op::Load) && counts_rounds(atom->buffer->storage, body))
      suppose_distance(let.var, let.var, Interval{.min = 1}.times(factor));
  }

  Interval moves_of(const Expr& atom) const {
    if (agree_on(atom)) return {0, 0};
    const auto found = moves_.find(atom);
    return found != moves_.end() ? found->second : Interval::of(second_.range(atom)) - Interval::of(first_.range(atom));
  }

  std::vector<Part> parts_of(const Distance& distance) const {
    std::vector<Part> parts;
    Linear rest = distance.to;
    for (const auto& [atom, factor] : distance.from.terms) {
      const auto matches = [&](const Linear::Term& term) { return term.factor == factor && same(term.atom, atom); };
      parts.push_back(std::erase_if(rest.terms, matches) > 0 ? Part{factor, moves_of(atom), atom}
                                                             : Part{-factor, Interval::of(first_.range(atom))});
    }
    for (const auto& [atom, factor] : rest.terms) parts.push_back({factor, Interval::of(second_.range(atom))});
    const int64_t constant = distance.to.constant - distance.from.constant;
    parts.push_back({1, Interval::of({constant, constant})});
    return parts;
  }

  void narrow_by(Distance distance) {  // NOLINT(performance-unnecessary-value-param): the list may grow meanwhile
    const std::vector<Part> parts = parts_of(distance);
    const auto left_for = [&](const auto& is_chosen) {
      Interval left = distance.bounds;
      for (const Part& part : parts) left = is_chosen(part) ? left : left - part.values.times(part.factor);
      return left;
    };
    for (const Part& part : parts) {
      const Interval values =
          part.values & left_for([&](const Part& each) { return &each == &part; }).over(part.factor);
      is_refuted_ |= values.is_empty();
      if (part.moving.defined()) learn(part.moving, values);

      // Terms whose factors are multiples of this one's cannot fill the gaps between those.
      const auto is_multiple = [&](const Part& each) { return each.factor % part.factor == 0; };
      is_refuted_ |= left_for(is_multiple).over(part.factor).is_empty();
    }
  }

  // A number stays if its quotient and its remainder do.
  void learn(const Expr& atom, Interval moves) {
    if (std::exchange(moves_[atom], moves) == moves) return;
    has_news_ = true;
    if (moves != Interval{0, 0} || (!atom.is(Op::FloorDiv) && !atom.is(Op::FloorMod))) return;
    const Expr partner = make(atom.is(Op::FloorDiv) ? Op::FloorMod : Op::FloorDiv, atom->operands);
    if (agree_on(partner) && agree_on(atom[1])) suppose_distance(atom[0], atom[0], {0, 0});
  }

  const Facts& first_;
  const Facts& second_;
  ExprSet varying_;
  std::vector<Distance> distances_;
  ExprMap<Interval> moves_;
  bool has_news_ = false;
  bool is_refuted_ = false;
};

}  // namespace

bool may_overlap(const Footprint& first, const Footprint& second, const Stmt& loop) {
  TwoRuns runs(first.facts, second.facts, loop);
  runs.suppose_overlap(first.bytes, second.bytes);
  const Buffer &a = first.buffer, &b = second.buffer;
  const bool share_axes = bits(a->type) == bits(b->type) && same(a->shape, b->shape) && same(a->strides, b->strides) &&
                          first.axes.size() == second.axes.size() && runs.agree_on(product(a->strides));
  for (size_t axis = 0; share_axes && axis < first.axes.size(); ++axis)
    runs.suppose_overlap(first.axes[axis], second.axes[axis]);
  return !runs.is_refuted();
}

}  // namespace tilewright::ascend
