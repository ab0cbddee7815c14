#include <algorithm>
#include <deque>
#include <numeric>

#include "analysis/uniformity.h"
#include "gpu/layouts.h"
#include "gpu/loop_site.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Access;
using layout::Fragment;

namespace {

// Whether the result may depend on which thread runs an iteration of a parallel loop.
bool sees_placement(const Block& body, const Var& thread) {
  const analysis::Uniformity uniformity(body, thread);
  return contains(body, [&](const Stmt& loop) {
    if (!loop->is<Parallel>()) return false;
    const ExprSet own = declared_in({loop});
    bool sees = contains({loop}, [](const Stmt& s) { return s->is<WarpOp, Call>(); });
    walk_exprs({loop}, [&](const Expr& e) { sees |= e.is(Op::Variable) && !own.contains(e) && uniformity.varies(e); });
    for (const Access& access : accesses_in({loop})) sees |= access.element.buffer->memory() == Memory::Local;
    return sees;
  });
}

class Inference {
 public:
  Inference(const Block& body, Lowering& lowering) : lowering_(lowering) {
    collect(body, lowering.facts);
    std::stable_sort(open_.begin(), open_.end(), [](const auto& a, const auto& b) { return a.priority > b.priority; });
  }

  void run() {
    for (size_t i = open_.size(); i-- > 0;) {
      const LoopSite& site = open_[i];
      if (!site.loop().placement) continue;
      if (const auto layout = placed(*site.loop().placement, site.shape(), site.threads, site.statement->where))
        settle(i, *layout);
    }
    while (!open_.empty()) {
      follow_reductions();
      if (follow_a_fragment()) continue;
      // Only a loop with fragments can give another something to follow.
      for (bool may_lead = false; !may_lead && !open_.empty();) {
        may_lead = !open_[0].fragments.empty();
        settle(0, free_choice(open_[0]));
      }
    }
    for (const auto& [buffer, threads] : all_) {
      const int last = static_cast<int>(buffer->rank()) - 1;
      if (!reduced_into_.contains(buffer->storage))
        home(buffer->storage, Fragment::coalesced(known(buffer->shape), threads.count, last, 1, last), threads);
      follow_reductions();
    }
    // Those whose source will have to move.
    for (const auto& [buffer, threads] : all_)
      home(buffer->storage, Fragment::replicated(known(buffer->shape), threads.count), threads);
  }

 private:
  void collect(const Block& block, analysis::Facts facts) {
    for (const Stmt& statement : block) {
      const Threads threads = lowering_.threads(facts);
      if (const auto* loop = statement->as<Parallel>()) {
        open_.emplace_back(statement, threads, facts.inside(statement, loop->body));
        for (const Access& access : accesses_in(loop->body)) {
          if (is_fragment(access.element)) note({access.element, access.use, false}, threads);
        }
        continue;
      }
      if (const auto* reduce = statement->as<Reduce>()) {
        reductions_.push_back(statement);
        unsettled_reductions_.push_back(statement);
        reduced_into_.insert(reduce->target.storage());
      }
      analysis::for_each_access(statement, [&](const Access& access) {
        if (is_fragment(access.element)) note(access, threads);
      });
      for_each_block(statement, [&](const Block& inner) { collect(inner, facts.inside(statement, inner)); });
      facts.pass(statement);
    }
  }

  void note(const Access& access, Threads threads) {
    constexpr int64_t small = 16;
    const Buffer& buffer = access.element.buffer;
    for (const auto& [annotated, placement] : lowering_.source->placements) {
      if (annotated->storage != buffer->storage || lowering_.fragments.contains(buffer->storage)) continue;
      if (const auto layout = placed(placement, known(annotated->shape), threads, buffer->storage->declared))
        home(buffer->storage, *layout, threads);
    }
    // Code outside parallel loops needs an element in every thread.
    const bool everywhere = access.single && !uses(offset_of(access.element), lowering_.thread());
    if (everywhere && known(product(buffer->shape)) <= small && threads.count == lowering_.source->thread_count()) {
      home(buffer->storage, Fragment::replicated(known(buffer->shape), threads.count), threads);
    }
    all_.emplace_back(buffer, threads);
  }

  // A layout that has no digits is only a hint, unless the program can tell.
  std::optional<Fragment> placed(const Placement& placement, const layout::Shape& shape, Threads threads,
                                 const Location& where) {
    for (const int first : {0, threads.first}) {
      const auto layout = layout::fit(shape, threads.count, placement.indices, placement.replica, placement.replicas,
                                      placement.thread - first);
      if (layout) return layout;
    }
    if (!sees_placement(lowering_.source->body, lowering_.thread())) {
      lowering_.remark(Remark::Kind::Missed, where, "the given layout is not a split into digits, so another is used");
      return std::nullopt;
    }
    fail(where,
         "this layout does not split the thread index into digits of the element's indices\n"
         "help: build the thread from `//`, `%`, `*` and `+` so that it stays below the thread count, or leave the "
         "layout out");
  }

  void home(const Storage& storage, const Fragment& layout, Threads threads) {
    lowering_.fragments.emplace(storage, FragmentHome{layout, threads});
  }

  const Fragment* held(const Element& element, Threads threads) const {
    const auto found = lowering_.fragments.find(element.storage());
    return found != lowering_.fragments.end() && found->second.threads == threads ? &found->second.layout : nullptr;
  }

  void settle(size_t index, const Fragment& layout) {
    const LoopSite& site = open_[index];
    lowering_.loops.insert_or_assign(site.loop().vars[0], layout);
    for (const Access& access : site.fragments) {
      if (lowering_.fragments.contains(access.element.storage()) || reduced_into_.contains(access.element.storage()))
        continue;
      if (const auto needed = site.needed_by(layout, access.element))
        home(access.element.storage(), *needed, site.threads);
    }
    open_.erase(open_.begin() + static_cast<ptrdiff_t>(index));
  }

  void follow_reductions() {
    std::erase_if(unsettled_reductions_,
                  [&](const Stmt& s) { return lowering_.fragments.contains(s->as<Reduce>()->target.storage()); });
    for (const Stmt& statement : unsettled_reductions_) {
      const Reduce& reduce = *statement->as<Reduce>();
      const auto source = lowering_.fragments.find(reduce.source.storage());
      if (source == lowering_.fragments.end() || lowering_.fragments.contains(reduce.target.storage())) continue;
      std::vector<int> axes(reduce.source.extents.size());
      std::iota(axes.begin(), axes.end(), 0);
      axes[reduce.axis] = -1;
      if (const auto layout = source->second.layout.reshaped(reduce.source.extents)) {
        home(reduce.target.storage(), layout->with_axes(axes, reduce.target.extents), source->second.threads);
      }
    }
  }

  // Settles the largest loop that runs over all of a fragment with a layout.
  bool follow_a_fragment() {
    for (size_t i = 0; i < open_.size(); ++i) {
      for (const Access& access : open_[i].fragments) {
        const Fragment* layout = held(access.element, open_[i].threads);
        if (!layout || !covers(open_[i].loop(), access.element) || waits_for_a_larger(i, access)) continue;
        if (const auto result = open_[i].following(*layout, access.element)) return settle(i, *result), true;
      }
    }
    return false;
  }

  // A loop that only reads the fragment should not decide for one that a larger loop has yet to ask for.
  bool waits_for_a_larger(size_t index, const Access& access) const {
    const Access& written = open_[index].fragments[0];
    if (access.writes() || !written.writes()) return false;
    for (size_t i = 0; i < index && open_[i].priority > open_[index].priority; ++i) {
      const auto shares = [&](const Access& other) { return other.element.storage() == written.element.storage(); };
      const bool reduces = reduced_into_.contains(access.element.storage());
      if (!reduces && std::any_of(open_[i].fragments.begin(), open_[i].fragments.end(), shares)) return true;
    }
    return false;
  }

  Fragment free_choice(const LoopSite& site) const {
    const Fragment fresh = dealt_in_order(site).value_or(
        Fragment::coalesced(site.shape(), site.threads.count, site.inner_axis, vector_width(site), reduced_axis(site)));
    for (const Access& access : site.fragments) {
      const Fragment* layout = held(access.element, site.threads);
      if (!layout || site.needed_by(fresh, access.element) == *layout) continue;
      const std::optional<Fragment> result = site.following(*layout, access.element);
      if (!result || layout->replicas() == site.threads.count) continue;
      if (access.writes() || result->slots() <= 2 * fresh.slots()) return *result;
    }
    return fresh;
  }

  // A program that places its own barriers leaves them out where each thread reads back what it wrote. It counts on
  // runs of elements going to the threads in row-major order, as they do in TileLang.
  std::optional<Fragment> dealt_in_order(const LoopSite& site) const {
    const auto in_shared = [](const Access& access) { return is_shared(access.element); };
    if (lowering_.function->options.implicit_barriers ||
        std::none_of(site.memory.begin(), site.memory.end(), in_shared))
      return std::nullopt;
    if (site.inner_axis + 1 != std::ssize(site.loop().vars)) return std::nullopt;
    return Fragment::coalesced({site.size()}, site.threads.count, 0, vector_width(site), 0).reshaped(site.shape());
  }

  int reduced_axis(const LoopSite& site) const {
    for (const Stmt& statement : reductions_) {
      const Reduce& reduce = *statement->as<Reduce>();
      layout::Shape shape = reduce.source.extents;
      const auto axis =
          std::count_if(shape.begin(), shape.begin() + reduce.axis, [](int64_t extent) { return extent > 1; });
      std::erase(shape, 1);
      if (shape == site.shape() && axis < shape.size()) return static_cast<int>(axis);
    }
    // An iteration that walks along an axis of a whole tile needs all of that axis in its thread, too.
    const std::vector<Var>& vars = site.loop().vars;
    for (const Access& access : site.fragments) {
      const auto unused = [&](const Var& var) { return !uses(offset_of(access.element), var); };
      const auto found = std::find_if(vars.begin(), vars.end(), unused);
      if (found != vars.end() && known(access.element.buffer->shape) == site.shape())
        return static_cast<int>(found - vars.begin());
    }
    return site.inner_axis;
  }

  // Enough for 16-byte accesses, in this loop and in those that are likely to follow it.
  int64_t vector_width(const LoopSite& site) const {
    constexpr size_t horizon = 32;
    int narrowest = 64;
    int widest = 0;
    for (size_t i = 0; i < std::min(open_.size(), horizon); ++i) {
      const LoopSite& other = open_[i];
      if (&other != &site && (other.fragments.empty() || site.fragments.empty() || other.size() != site.size()))
        continue;
      for (const Access& access : other.memory) {
        const Element& element = access.element;
        if (element.indices.empty() || !uses(element.indices.back(), other.loop().vars[other.inner_axis])) continue;
        narrowest = std::min(narrowest, bits(element.buffer->type));
        widest = std::max(widest, bits(element.buffer->type));
      }
    }
    return widest == 0 ? 1 : std::max(128 / widest, std::min(128 / narrowest, 8));
  }

  Lowering& lowering_;
  std::deque<LoopSite> open_;
  Block reductions_;
  Block unsettled_reductions_;
  analysis::StorageSet reduced_into_;
  std::vector<std::pair<Buffer, Threads>> all_;
};

}  // namespace

void infer_layouts(const Block& body, Lowering& lowering) { Inference(body, lowering).run(); }

}  // namespace tilewright::gpu
