// Products finish in the order that they start, so what is in flight is a queue. A stage that a product reads cannot be
// released until that product is awaited: the release rides on it, and happens at whichever wait comes first.
//
//   for k: wait full[s]; wgmma; release s   =>   for k: wait full[s]; wgmma; await all but one; release the previous s
#include <algorithm>

#include "gpu/passes.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;

namespace {

struct Release {
  Buffer barriers;
  bool from_earlier_round;  // of which there may have been none
};

struct Product {
  Stmt statement;
  Buffer sums;
  std::vector<Buffer> operands;
  std::vector<Release> releases;

  bool reads(const Storage& storage) const {
    return std::any_of(operands.begin(), operands.end(), [&](const Buffer& b) { return b->storage == storage; });
  }
  bool releases_to(const Buffer& barriers) const {
    return std::any_of(releases.begin(), releases.end(), [&](const Release& r) { return r.barriers == barriers; });
  }
};
using Flight = std::vector<Product>;  // oldest first

bool has_product(const Block& block) {
  return contains(block, [](const Stmt& s) { return s->is<Wgmma>(); });
}

class Scheduler {
 public:
  Scheduler(const Block& body, const Lowering& lowering) : lowering_(lowering) {
    walk(body, [&](const Stmt& statement) {
      if (const auto* wgmma = statement->as<Wgmma>()) accumulators_.insert(wgmma->c.storage());
    });
  }

  Block run_and_drain(const Block& block) {
    Flight flight;
    Block result = run(block, flight);
    if (!flight.empty()) await(flight, flight.size(), result, flight.back().statement->where);
    return result;
  }

  Block declarations;

 private:
  Block run(const Block& block, Flight& flight) {
    Block result;
    for (const Stmt& statement : block) {
      if (const auto* release = statement->as<ReleaseStage>()) {
        defer(*release, flight, result, statement->where);
      } else if (!has_product({statement})) {
        await(flight, blocking(statement, flight), result, statement->where);
        result.push_back(map_blocks(statement, [&](const Block& inner) { return run_and_drain(inner); }));
      } else if (statement->is<Distributed>()) {
        start(statement, flight, result);
      } else {
        await(flight, flight.size(), result, statement->where);
        if (statement->is<For>() && overlap_rounds(statement, flight, result)) continue;
        result.push_back(map_blocks(statement, [&](const Block& inner) { return run_and_drain(inner); }));
      }
    }
    return result;
  }

  // How many of the oldest products must finish for `test` to hold of none in flight.
  static size_t through_last(const Flight& flight, FunctionRef<bool(const Product&)> test) {
    return flight.rend() - std::find_if(flight.rbegin(), flight.rend(), test);
  }

  // ptxas may run all products one at a time if an accumulator gets its first values while one is in flight.
  bool fills_sums(const analysis::Effects& effects) const {
    return std::any_of(accumulators_.begin(), accumulators_.end(), [&](const Storage& sums) {
      return effects.writes.contains(sums) && !effects.reads.contains(sums);
    });
  }

  // It may also do so if two products that read registers are in flight at a loop's back edge.
  static size_t all_but_one_from_registers(const Flight& flight) {
    const auto reads_registers = [](const Product& product) { return product.operands[0]->memory() == Memory::Local; };
    const auto last = static_cast<ptrdiff_t>(through_last(flight, reads_registers));
    return last == 0 ? 0 : through_last(Flight(flight.begin(), flight.begin() + last - 1), reads_registers);
  }

  size_t blocking(const Stmt& statement, const Flight& flight) const {
    if (flight.empty()) return 0;
    // An arrival or a barrier of the program's own may tell other threads that the operands are free.
    const auto signals = [](const Stmt& s) {
      return s->is<Barrier, Await>() || (s->is<Mbarrier>() && s->as<Mbarrier>()->kind != Mbarrier::Kind::Wait);
    };
    if (analysis::jumps_out({statement}) || contains({statement}, signals)) return flight.size();
    const analysis::Effects effects = analysis::effects_of(statement);
    if (fills_sums(effects)) return flight.size();
    return through_last(flight, [&](const Product& product) {
      const auto overwrites = [&](const Buffer& operand) { return effects.writes.contains(operand->storage); };
      return effects.touches(product.sums->storage) ||
             std::any_of(product.operands.begin(), product.operands.end(), overwrites);
    });
  }

  void start(const Stmt& statement, Flight& flight, Block& out) {
    Product product{statement};
    walk({statement}, [&](const Stmt& inner) {
      if (const auto* wgmma = inner->as<Wgmma>())
        product = {statement, wgmma->c.buffer, {wgmma->a.start.buffer, wgmma->b.start.buffer}};
    });
    const auto feeds = [&](const Product& other) {
      return product.reads(other.sums->storage) || other.reads(product.sums->storage);
    };
    await(flight, through_last(flight, feeds), out, statement->where);
    out.push_back(statement);
    flight.push_back(product);
  }

  void await(Flight& flight, size_t count, Block& out, const Location& where) {
    if (count == 0) return;
    const Flight done(flight.begin(), flight.begin() + static_cast<ptrdiff_t>(count));
    flight.erase(flight.begin(), flight.begin() + static_cast<ptrdiff_t>(count));
    Await wait{Queue::Wgmma, static_cast<int>(flight.size())};
    const auto settle = [&](const Buffer& buffer) {
      const auto busy = [&](const Product& other) { return other.sums == buffer || other.reads(buffer->storage); };
      const bool pinned = buffer->memory() == Memory::Local;
      if (pinned && std::any_of(flight.begin(), flight.end(), busy)) return;
      if (std::find(wait.settles.begin(), wait.settles.end(), buffer) == wait.settles.end())
        wait.settles.push_back(buffer);
    };
    for (const Product& product : done) {
      settle(product.sums);
      for (const Buffer& operand : product.operands) settle(operand);
    }
    out.push_back(stmt(wait, where));
    for (const Product& product : done) {
      for (const Release& release : product.releases) {
        const Expr stage = load(held(release.barriers));
        append(out, when(release.from_earlier_round ? 0 <= stage : boolean(true),
                         arrive({release.barriers, {stage}}, where), where));
      }
    }
  }

  // Whether a warp's lanes are sure to have met at a product since they last waited for a stage or fenced their reads.
  bool lanes_have_met(const Block& block) const {
    const auto parts = [](const Stmt& s) { return s->is(Mbarrier::Kind::Wait) || s->is(Fence::Kind::AsyncProxy); };
    for (auto statement = block.rbegin(); statement != block.rend(); ++statement) {
      const auto* wait = (*statement)->as<Await>();
      const auto* loop = (*statement)->as<For>();
      if (wait && wait->queue == Queue::Wgmma) return true;
      if (has_product({*statement}) && (*statement)->is<Distributed>()) return true;
      if (loop && lowering_.facts.proves(loop->begin < loop->end) && lanes_have_met(loop->body)) return true;
      if (contains({*statement}, parts)) return false;
    }
    return false;
  }

  // One lane of each warp arrives for all, which have just met at a wait or a warp barrier.
  Block arrive(const Element& barrier, const Location& where) const {
    return when(eq(lowering_.thread() % warp_size, 0), {stmt(Mbarrier{Mbarrier::Kind::Arrive, barrier}, where)}, where);
  }

  // The stage whose release is riding on a product.
  Element held(const Buffer& barriers) {
    Buffer& stage = held_[barriers->storage];
    if (!stage)
      stage = allocate(declarations, "held_stage", Memory::Local, DType::Int32, {1}, barriers->storage->declared);
    return {stage, {0}};
  }

  void defer(const ReleaseStage& release, Flight& flight, Block& out, const Location& where) {
    const Buffer& barriers = release.barrier.buffer;
    await(flight, through_last(flight, [&](const Product& p) { return p.releases_to(barriers); }), out, where);
    const size_t readers = through_last(flight, [&](const Product& product) {
      return std::any_of(release.tiles.begin(), release.tiles.end(),
                         [&](const Buffer& tile) { return product.reads(tile->storage); });
    });
    if (readers == 0) {
      if (!lanes_have_met(out)) out.push_back(stmt(Barrier{Barrier::Kind::Warp}, where));
      return append(out, arrive(release.barrier, where));
    }
    out.push_back(stmt(Store{held(barriers), release.barrier.indices[0]}, where));
    flight[readers - 1].releases.push_back({barriers, false});
  }

  // Lets a round's last products run on into the next, if every round then ends with the same ones in flight.
  bool overlap_rounds(const Stmt& statement, Flight& flight, Block& out) {
    For loop = *statement->as<For>();
    const auto obstructs = [&](const Stmt& s) {
      return has_product({s}) ? !s->is<Distributed>() : fills_sums(analysis::effects_of(s));
    };
    if (analysis::jumps_out(loop.body) || std::any_of(loop.body.begin(), loop.body.end(), obstructs)) return false;
    const analysis::StorageSet own = analysis::allocated_in(loop.body);
    const auto round = [&](Flight& state) {
      Block body = run(loop.body, state);
      // The producer cannot refill a ring of one stage until it is released, and a round's own tiles end with it.
      const auto ends_here = [&](const Product& product) {
        const auto starves = [](const Release& release) { return is_constant(release.barriers->shape[0], 1); };
        return std::any_of(product.releases.begin(), product.releases.end(), starves) ||
               std::any_of(own.begin(), own.end(), [&](const Storage& tile) { return product.reads(tile); });
      };
      await(state, std::max(through_last(state, ends_here), all_but_one_from_registers(state)), body, statement->where);
      for (Product& product : state) {
        for (Release& release : product.releases) release.from_earlier_round = true;
      }
      return body;
    };
    Flight first;
    round(first);
    Flight second = first;
    const Block body = round(second);
    const auto alike = [](const Product& a, const Product& b) {
      return a.statement == b.statement && a.releases.size() == b.releases.size();
    };
    if (!std::equal(first.begin(), first.end(), second.begin(), second.end(), alike)) return false;

    const Location& where = statement->where;
    Await settled{Queue::Wgmma, 0};
    for (const Product& product : first) {
      for (const Release& release : product.releases) out.push_back(stmt(Store{held(release.barriers), -1}, where));
      settled.settles.push_back(product.sums);
    }
    // Otherwise the sums could get their first values on the path that skips the loop, which joins one with products
    // in flight.
    if (!first.empty() && !(loop.end - loop.begin).is(Op::Constant)) out.push_back(stmt(settled, where));
    loop.body = body;
    out.push_back(stmt(loop, where));
    flight = second;
    return true;
  }

  const Lowering& lowering_;
  analysis::StorageSet accumulators_;
  StorageMap<Buffer> held_;
};

}  // namespace

Block await_products(const Block& body, Lowering& lowering) {
  Scheduler scheduler(body, lowering);
  const Block scheduled = scheduler.run_and_drain(body);
  append(scheduler.declarations, scheduled);
  return scheduler.declarations;
}

}  // namespace tilewright::gpu
