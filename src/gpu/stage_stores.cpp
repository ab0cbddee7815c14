#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "gpu/bulk_copy.h"
#include "gpu/passes.h"
#include "gpu/products.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Facts;

namespace {

// Whether each round of the loop moves the element past all that one round reaches. `facts` hold at the element.
bool moves_on(const Stmt& loop, const Element& element, const Facts& facts) {
  const ExprSet inner = declared_in(loop->as<For>()->body);
  return std::any_of(element.indices.begin(), element.indices.end(), [&](const Expr& index) {
    const std::optional<analysis::Affine> form = analysis::affine_in(index, loop->as<For>()->var);
    if (!form) return false;
    analysis::Linear within{analysis::Linear::of(form->rest).terms};
    std::erase_if(within.terms, [&](const analysis::Linear::Term& term) { return !uses_any(term.atom, inner); });
    const analysis::Range reach = facts.range(within.to_expr(DType::Int64));
    return static_cast<double>(reach.max) - static_cast<double>(reach.min) <
           static_cast<double>(std::abs(form->stride));
  });
}

// Whether the rounds of a block all reach different tiles, by trying each. This settles T.Persistent, whose rounds
// number their tiles by quotients and remainders.
bool visits_tiles_once(const Block& rounds, const Parallel& loop, const Element& element, const Facts& facts) {
  constexpr int64_t most_cases = 1 << 14;
  ExprMap<Expr> origin;
  for (const Var& var : loop.vars) origin[var] = 0;
  const Exprs corner = substitute(element.indices, origin);
  Exprs vars;
  for (const Stmt& round : rounds) vars.push_back(round->as<For>()->var);
  Exprs key;  // the tile, and the block
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    const int64_t last = facts.range(facts.simplify(element.indices[axis] - corner[axis])).max;
    if (last < 0 || last > most_cases || !facts.divides(last + 1, corner[axis])) return false;
    key.push_back(corner[axis] / (last + 1));
    walk(corner[axis], [&](const Expr& part) {
      if (!part.is(Op::Variable) || uses_any(part, ExprSet(vars.begin(), vars.end()))) return;
      vars.push_back(part);
      key.push_back(part);
    });
  }

  const ExprSet inner = declared_in(rounds);
  std::vector<ExprMap<Scalar>> cases(1);
  for (size_t i = 0; i < vars.size(); ++i) {
    const auto [min, max] = facts.range(vars[i]);
    if ((i >= rounds.size() && inner.contains(vars[i])) || min < 0 || max >= most_cases / std::ssize(cases))
      return false;
    for (ExprMap<Scalar>& values : std::exchange(cases, {})) {
      for (int64_t value = min; value <= max; ++value) {
        values[vars[i]] = {vars[i]->type, value};
        cases.push_back(values);
      }
    }
    if (cases.empty()) return false;
  }
  std::set<std::vector<int64_t>> seen;
  return std::all_of(cases.begin(), cases.end(), [&](const ExprMap<Scalar>& values) {
    std::vector<int64_t> numbers;
    for (const Expr& part : key) numbers.push_back(evaluate(part, values).value_or(Scalar{}).integer);
    return seen.insert(numbers).second;
  });
}

class Stager {
 public:
  Stager(const Block& body, Lowering& lowering) : lowering_(lowering), accesses_(accesses_in(body)) {
    walk(body, [&](const Stmt& statement) {
      const Store* fill = overwrite_in(statement);
      if (!fill) return;
      const Expr value = sole_statement(*statement->as<Parallel>())->as<Store>()->value;
      if (value.is(Op::Load) && is_global(value->element())) loaded_.insert(fill->target.storage());
    });
  }

  Block run(const Block& block, Facts facts) {
    Block result;
    for (const Stmt& statement : block) {
      if (const auto* loop = statement->as<Parallel>()) {
        append(result, stage(*loop, statement->where, facts).value_or(Block{statement}));
      } else if (statement->is<Loop, ThreadScope>()) {
        result.push_back(statement);
      } else {
        if (statement->is<For>()) rounds_.push_back(statement);
        result.push_back(map_blocks(statement, [&](const Block& inner) { return descend(statement, inner, facts); }));
        if (statement->is<For>()) rounds_.pop_back();
      }
      facts.pass(statement);
    }
    return result;
  }

 private:
  Block descend(const Stmt& statement, const Block& inner, const Facts& facts) {
    const std::vector<analysis::Access> outer = excluded_;
    if (const auto* branch = statement->as<If>(); branch && rounds_.empty()) {
      const Block& other_arm = &inner == &branch->then_body ? branch->else_body : branch->then_body;
      for (const analysis::Access& access : accesses_in(other_arm)) excluded_.push_back(access);
    }
    Block result = run(inner, facts.inside(statement, inner));
    excluded_ = outer;
    return result;
  }

  // A bulk store is not ordered against the block's other accesses to its tensor, so there must be none that could
  // tell.
  bool is_alone(const Parallel& loop, const Element& target, bool add, Facts facts) const {
    const auto clashes = [&](const analysis::Access& access) {
      return access.element.storage() == target.storage() && !(add && access.use == analysis::Use::Atomic);
    };
    const auto others = std::count_if(accesses_.begin(), accesses_.end(), clashes) -
                        std::count_if(excluded_.begin(), excluded_.end(), clashes);
    for (size_t i = 0; i < loop.vars.size(); ++i) facts.bound(loop.vars[i], 0, loop.extents[i]);
    const auto keeps_apart = [&](const Stmt& round) { return moves_on(round, target, facts); };
    const auto& parameters = lowering_.function->parameters;
    if (std::any_of(parameters.begin(), parameters.end(), [](const Parameter& p) { return p.may_alias; })) return false;
    if (add) return others == 0;
    return others == 1 && (std::all_of(rounds_.begin(), rounds_.end(), keeps_apart) ||
                           visits_tiles_once(rounds_, loop, target, facts));
  }

  std::optional<Block> stage(const Parallel& loop, const Location& where, const Facts& here) {
    const Stmt sole = sole_statement(loop);
    const auto* store = sole ? sole->as<Store>() : nullptr;
    const auto* sum = sole ? sole->as<Atomic>() : nullptr;
    if (!store && !sum) return std::nullopt;
    const Element& target = store ? store->target : sum->target;
    const Expr& value = store ? store->value : sum->value;
    const DType type = target.buffer->type;
    if (!is_global(target) || offset_of(target)->reads || !is_alone(loop, target, sum != nullptr, here))
      return std::nullopt;
    if (target.buffer->rank() == 0 || !here.divides(128 / bits(type), target.buffer->shape.back())) return std::nullopt;
    if (sum && (type != DType::Float32 || !is_plain_sum(*sum))) return std::nullopt;

    if (value.is(Op::Load) && lowering_.swizzles.contains(value->buffer->storage)) {
      if (loaded_.contains(value->buffer->storage)) return std::nullopt;
      return send(loop, value->element(), target, sum != nullptr, where, here);
    }
    const layout::Fragment layout = lowering_.loops.at(loop.vars[0]);
    if (lowering_.plan.store_pieces == 0 || !is_accumulator_like(layout)) return std::nullopt;

    // Pieces are whole columns, and as wide as a swizzled panel at least.
    const int last = static_cast<int>(loop.vars.size()) - 1;
    const int64_t panels = std::max<int64_t>(known(loop.extents[last]) * bits(type) / 8 / 128, 1);
    int64_t pieces = std::gcd<int64_t>(lowering_.plan.store_pieces, panels);
    if (!layout.part(last, pieces)) pieces = 1;
    const layout::Fragment part = layout.part(last, pieces).value_or(layout);

    Block result;
    const Buffer staging =
        allocate(result, target.buffer->name + "_staging", Memory::Shared, type, part.shape(), where);
    if (const auto swizzle = widest_swizzle(staging)) lowering_.swizzles.emplace(staging->storage, *swizzle);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      Parallel fill{.extents = staging->shape};
      ExprMap<Expr> point;
      for (const Var& var : loop.vars) point[var] = fill.vars.emplace_back(variable(var->name));
      point[loop.vars[last]] = fill.vars[last] + piece * part.shape()[last];
      const Element tile{staging, fill.vars};
      fill.body = {stmt(Store{tile, substitute(value, point)}, where)};
      lowering_.loops.emplace(fill.vars[0], part);
      fill.allow_bulk = loop.allow_bulk;
      const std::optional<Block> sent =
          send(fill, tile, {target.buffer, substitute(target.indices, point)}, sum != nullptr, where, here);
      if (!sent) return std::nullopt;
      result.push_back(stmt(fill, where));
      append(result, *sent);
    }
    return result;
  }

  std::optional<Block> send(const Parallel& loop, const Element& tile, const Element& target, bool add,
                            const Location& where, const Facts& here) {
    const std::optional<BulkTransfer> transfer = BulkTransfer::match(loop, tile, target, lowering_, here);
    if (!transfer) return std::nullopt;
    // The engine clips a store at the far edges only.
    const Exprs& corner = transfer->global_corner().indices;
    if (!std::all_of(corner.begin(), corner.end(), [&](const Expr& index) { return here.proves(0 <= index); }))
      return std::nullopt;
    Block issue = transfer->issue(transfer->shared_corner(), std::nullopt, add, where, lowering_);
    issue.push_back(stmt(Commit{Queue::BulkStore}, where));
    return Block{stmt(If{eq(lowering_.thread(), 0), issue}, where)};
  }

  Lowering& lowering_;
  std::vector<analysis::Access> accesses_;
  std::vector<analysis::Access> excluded_;  // those in the other arms of the branches around here
  analysis::StorageSet loaded_;             // tiles that the producer may refill without awaiting a store from them
  Block rounds_;                            // the loops around here
};

}  // namespace

Block stage_stores(const Block& body, Lowering& lowering) {
  // A block that signals to others, or whose threads part, needs its stores done by the threads themselves.
  const auto needs_order = [](const Stmt& s) {
    return s->is<Jump, ThreadScope, Call>() || s->is(Barrier::Kind::Grid) ||
           (s->is<Atomic>() && !is_plain_sum(*s->as<Atomic>()));
  };
  if (!lowering.chip.is_hopper() || !lowering.function->options.implicit_barriers || contains(body, needs_order))
    return body;
  return Stager(body, lowering).run(body, lowering.facts);
}

}  // namespace tilewright::gpu
