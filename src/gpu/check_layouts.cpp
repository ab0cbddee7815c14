#include "analysis/uniformity.h"
#include "gpu/layouts.h"
#include "gpu/share.h"
#include "gpu/tiles.h"
#include "ir/print.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Access;
using analysis::Facts;
using analysis::StorageSet;

namespace {

class Checker {
 public:
  Checker(const Block& body, Lowering& lowering, Evictions& evictions)
      : lowering_(lowering), evictions_(evictions), uniformity_(body, lowering.thread()) {}

  Block run(const Block& block, Facts facts, Threads threads) {
    Block result;
    for (const Stmt& original : block) {
      Stmt statement = original;
      if (statement->is<Gemm, Reduce, FinalizeReducer>()) {
        check_collective(statement, threads);
      } else {
        StorageSet missed;
        // A copy can be made only where all threads meet, so anything that they may part in is checked as one.
        const bool as_one =
            statement->is<Parallel>() || (uniformity_.diverges(statement) && !statement->is<ThreadScope>());
        if (as_one) check_whole(statement, facts, threads, missed);
        if (!as_one) check(statement, {facts, threads, layout::Fragment::replicated({}, threads.count)}, missed);
        for (const Storage& fragment : missed) statement = read_from_copy(statement, fragment, threads, as_one, result);
        if (!as_one) {
          enclosing_.push_back({original, &result});
          statement = descend(statement, facts, threads);
          enclosing_.pop_back();
        }
      }
      result.push_back(statement);
      facts.pass(statement);
    }
    return result;
  }

 private:
  struct Site {
    Facts facts;
    Threads threads;
    layout::Fragment iterations;
    ExprMap<Expr> point = {};
    bool replicas_differ = false;  // threads that run one iteration may do different things
  };

  struct Enclosing {
    Stmt statement;
    Block* before;
  };

  // Outside all the loops in which the fragment keeps its value.
  Block& place_for_copy(const Storage& fragment, Block& here) const {
    Block* place = &here;
    for (auto outer = enclosing_.rbegin(); outer != enclosing_.rend(); ++outer) {
      const Stmt& statement = outer->statement;
      if (statement->is<ThreadScope>() || analysis::allocated_in({statement}).contains(fragment) ||
          analysis::effects_of(statement).writes.contains(fragment))
        break;
      if (statement->is<For, Loop>()) place = outer->before;
    }
    return *place;
  }

  Stmt descend(const Stmt& statement, const Facts& facts, Threads threads) {
    threads = threads_inside(statement, threads);
    return map_blocks(statement,
                      [&](const Block& inner) { return run(inner, facts.inside(statement, inner), threads); });
  }

  void evict(const Storage& fragment, const Location& where, std::string reason) {
    evictions_.push_back({fragment, where, std::move(reason)});
  }

  void check_collective(const Stmt& statement, Threads threads) {
    for_each_element(statement, [&](const Element& corner) {
      if (!is_fragment(corner)) return;
      const FragmentHome& home = lowering_.fragments.at(corner.storage());
      const bool is_result = statement->is<Reduce>() && corner.storage() == statement->as<Reduce>()->target.storage();
      if (!is_result && (home.threads != threads || !home.layout.reshaped(known(corner.buffer->shape)))) {
        evict(corner.storage(), statement->where, "other threads, or another shape, chose its layout");
      }
    });
  }

  void check_whole(const Stmt& statement, const Facts& facts, Threads threads, StorageSet& missed) {
    const auto* loop = statement->as<Parallel>();
    if (!loop)
      return check_all({statement}, {facts, threads, layout::Fragment::replicated({}, threads.count), {}, true},
                       missed);

    const layout::Fragment& iterations = lowering_.loops.at(loop->vars[0]);
    const Share share(iterations, threads, lowering_, facts);
    Site site{share.facts, threads, iterations};
    for (size_t i = 0; i < loop->vars.size(); ++i) site.point[loop->vars[i]] = share.point[i];
    // Only the first replica writes memory and makes calls, so the others must not depend on that.
    site.replicas_differ = contains(loop->body, [](const Stmt& s) { return s->is<Call>() && result_of(s).defined(); });
    const analysis::Effects effects = analysis::effects_of(statement);
    for (const Storage& storage : effects.writes) {
      const bool in_memory = storage->memory == Memory::Shared || storage->memory == Memory::Global;
      site.replicas_differ |= in_memory && effects.reads.contains(storage);
    }
    check_all(loop->body, site, missed);
  }

  void check_all(const Block& block, Site site, StorageSet& missed) {
    for (const Stmt& statement : block) {
      check(statement, site, missed);
      for_each_block(statement, [&](const Block& inner) {
        Site nested = site;
        if (statement->is<For>()) nested.facts = site.facts.inside(statement, inner);
        check_all(inner, nested, missed);
      });
    }
  }

  void check(const Stmt& statement, const Site& site, StorageSet& missed) {
    analysis::for_each_access(statement, [&](const Access& access) {
      if (!is_fragment(access.element)) return;
      const Storage& fragment = access.element.storage();
      const FragmentHome& home = lowering_.fragments.at(fragment);
      if (!access.single) return evict(fragment, statement->where, "its address is taken");
      const bool held = is_held(access.element, home, site);
      if (!access.writes()) {
        if (!held) missed.insert(fragment);
        return;
      }
      const bool accumulates = statement->is<Accumulate>();
      if (!held || home.threads != site.threads ||
          (!accumulates && !writes_every_replica(statement, home.layout, site))) {
        evict(fragment, statement->where,
              concat(to_text(access.element), " is written by threads other than those that hold it"));
      }
    });
  }

  bool is_held(const Element& element, const FragmentHome& home, const Site& site) const {
    if (!home.threads.contains(site.threads)) return false;
    const Exprs indices = site.facts.simplify(substitute(in_layout(element, home.layout), site.point));
    return site.facts.proves(home.layout.holds(lowering_.rank_in(home.threads), indices));
  }

  bool writes_every_replica(const Stmt& store, const layout::Fragment& layout, const Site& site) const {
    if (layout.replicas() == 1) return true;
    bool varies = false;
    if (site.point.empty()) for_each_expr(store, [&](const Expr& expr) { varies |= uniformity_.varies(expr); });
    return !varies && !site.replicas_differ && layout.replicas_agree_in(site.iterations);
  }

  Stmt read_from_copy(const Stmt& statement, const Storage& fragment, Threads threads, bool at_any_depth, Block& here) {
    const FragmentHome& home = lowering_.fragments.at(fragment);
    const Location& where = statement->where;
    if (home.threads != threads || (at_any_depth && analysis::effects_of(statement).writes.contains(fragment))) {
      evict(fragment, where, "it is read by threads other than those that hold it");
      return statement;
    }
    lowering_.remark(
        Remark::Kind::Fallback, where,
        concat(fragment->name, " passes through shared memory: other threads hold the elements needed here"));
    Block& before = place_for_copy(fragment, here);
    const layout::Shape& shape = home.layout.shape();
    const Buffer copy = allocate(before, fragment->name + "_shared", Memory::Shared, fragment->type, shape, where);
    lowering_.overflow.insert(copy->storage);

    Parallel spill{.extents = copy->shape};
    for (size_t axis = 0; axis < shape.size(); ++axis) spill.vars.push_back(variable("i"));
    spill.body = {stmt(Store{{copy, spill.vars}, load({moved_to(copy, fragment), spill.vars})}, where)};
    lowering_.loops.emplace(spill.vars[0], home.layout);
    before.push_back(stmt(spill, where));

    if (at_any_depth) return move_storage({statement}, fragment, copy)[0];
    const auto from_copy = [&](const Element& read) {
      return read.storage() == fragment ? Element{moved_to(read.buffer, copy->storage), read.indices} : read;
    };
    return map_exprs(statement, [&](const Expr& expr) { return rewrite_elements(expr, from_copy); });
  }

  Lowering& lowering_;
  Evictions& evictions_;
  analysis::Uniformity uniformity_;
  std::vector<Enclosing> enclosing_;
};

}  // namespace

Block check_layouts(const Block& body, Lowering& lowering, Evictions& evictions) {
  return Checker(body, lowering, evictions).run(body, lowering.facts, lowering.threads(lowering.facts));
}

}  // namespace tilewright::gpu
