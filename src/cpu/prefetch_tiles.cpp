#include <algorithm>

#include "cpu/loops.h"
#include "cpu/passes.h"
#include "ir/traverse.h"

namespace tilewright::cpu {

using namespace ir;

namespace {

constexpr int64_t smallest_worth_fetching = 512;  // bytes
constexpr size_t boxes_per_product = 2;

// What a parallel loop will load from a tensor in the next round: rows of consecutive elements.
struct Box {
  const Parallel* loop;
  Element element;  // of the loop's variables
  Exprs arguments;  // as the prelude's product takes them
};

std::optional<Box> next_box(const Parallel& loop, const Element& element, const For& outer,
                            const analysis::Facts& facts) {
  const int64_t bytes = bits(element.buffer->type) / 8;
  const std::optional<int64_t> count = as_integer(product(loop.extents));
  if (element.buffer->memory() != Memory::Global || loop.vars.empty() || loop.vars.size() > 2) return std::nullopt;
  if (count.value_or(0) * bytes < smallest_worth_fetching) return std::nullopt;

  const Element next{element.buffer, substitute(element.indices, {{outer.var, outer.var + 1}})};
  const auto at = [&](const Expr& row, const Expr& column) {
    ExprMap<Expr> point{{loop.vars.front(), row}};
    point[loop.vars.back()] = column;
    return Element{next.buffer, substitute(next.indices, point)};
  };
  const auto distance = [&](const Element& to) {
    return facts.simplify(offset_of(to, DType::Int64) - offset_of(at(0, 0), DType::Int64));
  };
  const Expr corner = offset_of(at(0, 0), DType::Int64);
  const bool moves = uses(corner, outer.var) && is_fixed(corner, declared_in(outer.body));
  const Var column = variable("column");
  if (!moves || !same(distance(at(0, column)), cast(column, DType::Int64))) return std::nullopt;
  const Expr rows = loop.vars.size() == 2 ? loop.extents.front() : 1;
  return Box{&loop, next, {address_of(at(0, 0)), distance(at(1, 0)) * bytes, rows, loop.extents.back() * bytes}};
}

bool is_product(const Stmt& statement) {
  return statement->is<Call>() && statement->as<Call>()->name.starts_with(product_function);
}

// Deals the boxes out to the products.
void fetch_in_products(Block& body, const std::vector<Box>& boxes) {
  auto box = boxes.begin();
  for (size_t turn = 0; turn < boxes_per_product; ++turn) {
    for (Stmt& statement : body) {
      if (!is_product(statement) || box == boxes.end()) continue;
      Call call = *statement->as<Call>();
      call.arguments.insert(call.arguments.end(), box->arguments.begin(), box->arguments.end());
      statement = stmt(call, statement->where);
      ++box;
    }
  }
}

// The costly loop must have the shape of the one that loads.
void fetch_in_loop(Block& body, const Box& box) {
  for (Stmt& statement : body) {
    const auto* loop = statement->as<Parallel>();
    if (!loop || loop == box.loop || !same(loop->extents, box.loop->extents)) continue;
    bool is_costly = false;
    walk_exprs(loop->body, [&](const Expr& expr) { is_costly |= is_elementary(expr); });
    if (!is_costly) continue;
    ExprMap<Expr> renamed;
    for (size_t axis = 0; axis < loop->vars.size(); ++axis) renamed[box.loop->vars[axis]] = loop->vars[axis];
    Parallel fetching = *loop;
    const Expr address = address_of({box.element.buffer, substitute(box.element.indices, renamed)});
    fetching.body.push_back(stmt(Call{std::string(prefetch_function), {address}}, statement->where));
    statement = stmt(fetching, statement->where);
    return;
  }
}

}  // namespace

Block prefetch_tiles(const Block& body, const Context& context) {
  return rewrite(body, [&](const Stmt& statement) -> Block {
    const auto* outer = statement->as<For>();
    if (!outer) return {statement};
    std::vector<Box> boxes;
    const auto declares_tensor = [](const Stmt& s) {
      return s->is<Allocate>() && s->as<Allocate>()->address.defined();
    };
    if (contains(outer->body, declares_tensor)) return {statement};
    for (const Stmt& inner : outer->body) {
      const auto* loop = inner->as<Parallel>();
      if (!loop) continue;
      walk_exprs(loop->body, [&](const Expr& expr) {
        if (!expr.is(Op::Load)) return;
        if (const auto box = next_box(*loop, expr->element(), *outer, context.facts)) boxes.push_back(*box);
      });
    }
    For fetching = *outer;
    if (std::any_of(outer->body.begin(), outer->body.end(), is_product)) {
      fetch_in_products(fetching.body, boxes);
    } else {
      for (const Box& box : boxes) fetch_in_loop(fetching.body, box);
    }
    return {stmt(fetching, statement->where)};
  });
}

}  // namespace tilewright::cpu
