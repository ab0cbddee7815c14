#include "ascend/schedule/steps.h"

#include "ir/traverse.h"

namespace tilewright::ascend {

using namespace ir;
using analysis::Facts;

namespace {

// The vendor asks for a barrier between products that add into a tile of fewer fractals than this.
constexpr int least_unbarred_fractals = 10;

// Whether the first use of the tile is a parallel loop that stores each element, and reads none.
bool fills_first(const Block& body, const Storage& tile) {
  for (const Stmt& statement : body) {
    const analysis::Effects effects = analysis::effects_of(statement);
    if (!effects.touches(tile)) continue;
    const auto* loop = statement->as<Parallel>();
    if (!loop || effects.reads.contains(tile) || contains(loop->body, [](const Stmt& s) { return s->is<Jump>(); }))
      return false;
    for (const Stmt& inner : loop->body) {
      const auto* store = inner->as<Store>();
      if (store && store->target.storage() == tile && store->target.buffer->type == tile->type &&
          same(store->target.indices, loop->vars) && same(store->target.buffer->shape, tile->shape) &&
          same(loop->extents, tile->shape)) {
        return true;
      }
    }
    return false;
  }
  return false;
}

// Whether a box of this many elements is all of the tile.
bool covers(const Expr& address, const Expr& elements, const Facts& facts) {
  return facts.proves(eq(elements, bytes_of(address->buffer->storage) * 8 / bits(address->buffer->type)));
}

// Whether a copy, a product or a vector function leaves nothing of what the tile held.
bool replaces(const Stmt& statement, const Storage& tile, const Facts& facts) {
  if (const auto function = vector_function(statement)) return fills_first(function->body, tile);
  const std::optional<Command> command = command_of(statement);
  if (command == Command::CopyMatrix) {
    const MatrixCopy copy = MatrixCopy::of(statement);
    const bool is_split = copy.split != MatrixCopy::Split::None;
    return (copy.to_space != Space::UB || is_split) &&
           covers(copy.to, copy.rows * copy.columns / (is_split ? 2 : 1), facts);
  }
  if (command == Command::Multiply) {
    const Product product = Product::of(statement);
    return is_constant(product.clear, 1) && covers(product.c, product.m * product.n, facts);
  }
  if (command != Command::Load) return false;
  const Transfer transfer = Transfer::of(statement);
  return covers(transfer.tile, transfer.rows * transfer.length, facts);
}

bool is_small_for_products(const Storage& sums) {
  return padded_extent(sums, -2) * padded_extent(sums, -1) / (fractal_rows * fractal_rows) < least_unbarred_fractals;
}

// The pipe takes each storage once.
std::vector<Touch> touches_of(const Step& step, const Facts& facts) {
  const Stmt& statement = step.statement;
  const Pipe scalar = (step.owners & Owners::vectors) != 0 ? Pipe::S : Pipe::CubeS;
  const Pipe pipe = vector_function(statement) ? Pipe::V : pipe_of(statement).value_or(scalar);
  analysis::StorageSet all, written, own;
  for (const Footprint& footprint : step.footprints) {
    all.insert(footprint.buffer->storage);
    if (footprint.writes) written.insert(footprint.buffer->storage);
  }
  for (const Tile& tile : tiles_of({statement})) own.insert(tile.storage);
  std::vector<Touch> touches;
  for (const Storage& storage : all) {
    if (own.contains(storage)) continue;
    Touch& touch = touches.emplace_back(Touch{storage, pipe, written.contains(storage)});
    touch.replaces = touch.writes && storage->memory == Memory::Shared && replaces(statement, storage, facts);
    touch.lingers |= pipe == Pipe::M && touch.writes && is_small_for_products(storage);
  }
  return touches;
}

analysis::Range runs_of(const Stmt& statement, const Block& block, const Facts& facts) {
  if (const auto* branch = statement->as<If>()) {
    const Expr taken = &block == &branch->then_body ? branch->condition : !branch->condition;
    const bool is_side = is_cube_side(statement).has_value();
    if (is_side ? &block == &branch->then_body : facts.proves(taken)) return {1, 1};
    return {0, is_side || facts.proves(!taken) ? 0 : 1};
  }
  const auto* loop = statement->as<For>();
  if (!loop) return {.min = 1};
  const Expr count = loop->end - loop->begin;
  return {facts.proves(count >= 1) ? 1 : 0, facts.proves(count <= 1) ? 1 : facts.range(count).max};
}

// An empty sequence for a block of this loop or branch.
Sequence nested_in(const Sequence& outer, const Stmt& statement, const Block& block, const Facts& facts) {
  const auto* loop = statement->as<For>();
  return {.runs = runs_of(statement, block, facts),
          .repeats = outer.repeats || !statement->is<If>(),
          .stages = loop && loop->stages > 0 ? loop->stages : outer.stages};
}

struct StepBuilder {
  const Owners& owners;
  const Footprints& footprints;

  Step leaf(const Stmt& statement, Owners::Set set, const Facts& facts) const {
    Step step{
        .statement = statement, .owners = set, .footprints = footprints.of(footprints.spelled_out(statement), facts)};
    step.touches = touches_of(step, facts);
    return step;
  }

  Step nest(const Stmt& statement, Owners::Set set, const Facts& facts, const Sequence& outer) const {
    Step step{statement, set};
    const Stmt plain = footprints.spelled_out(statement);
    std::vector<const Block*> bodies;
    for_each_block(statement, [&](const Block& block) { bodies.push_back(&block); });
    for_each_block(plain, [&](const Block& block) {
      const Block& body = *bodies[step.blocks.size()];
      step.blocks.push_back(build(body, facts.inside(plain, block), set, nested_in(outer, plain, block, facts)));
      for (const Step& each : step.blocks.back().steps)
        step.touches.insert(step.touches.end(), each.touches.begin(), each.touches.end());
    });
    return step;
  }

  Sequence build(const Block& block, Facts facts, Owners::Set around, Sequence sequence) const {
    for (Stmt statement : block) {
      const auto* allocation = statement->as<Allocate>();
      const std::optional<Command> command = command_of(statement);
      if ((allocation && allocation->buffer->memory() == Memory::Shared) || command == Command::Core ||
          command == Command::Versions || command == Command::Reside)
        continue;
      const Owners::Set set = owners.of(statement, around);
      if (const auto* branch = statement->as<If>(); branch && branch->condition->reads) {
        const Var taken = variable("taken", DType::Bool);
        sequence.steps.push_back(leaf(stmt(Let{taken, branch->condition}, statement->where), set, facts));
        statement = stmt(If{taken, branch->then_body, branch->else_body}, statement->where);
      }
      const bool has_steps = statement->is<If, For, Loop>() && !vector_function(statement);
      sequence.steps.push_back(has_steps ? nest(statement, set, facts, sequence) : leaf(statement, set, facts));
      facts.pass(footprints.spelled_out(statement));
    }
    return sequence;
  }
};

}  // namespace

Sequence steps_of(const Block& body, const Facts& facts, const Owners& owners, const Footprints& footprints) {
  return StepBuilder{owners, footprints}.build(body, facts, owners.of_kernel(), {});
}

Block statements_of(const Sequence& sequence, const WaitSet& dropped) {
  Block result;
  const auto add = [&](const Additions& additions) {
    for (const Addition& each : additions) {
      if (!each.wait || !dropped.contains(*each.wait)) append(result, each.statements);
    }
  };
  add(sequence.before);
  for (const Step& step : sequence.steps) {
    add(step.before);
    auto block = step.blocks.begin();
    result.push_back(step.blocks.empty() ? step.statement : map_blocks(step.statement, [&](const Block&) {
      return statements_of(*block++, dropped);
    }));
    add(step.after);
  }
  add(sequence.after);
  return result;
}

void for_each_step(Sequence& sequence, FunctionRef<void(Step&)> visit) {
  for (Step& step : sequence.steps) {
    visit(step);
    for (Sequence& inner : step.blocks) for_each_step(inner, visit);
  }
}

}  // namespace tilewright::ascend
