#include "cpu/passes.h"
#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::cpu {

using namespace ir;

namespace {

constexpr int warp_size = 32;

Expr bit_and(const Expr& a, const Expr& b) { return make(Op::BitAnd, {a, b}); }
Expr bit_at(const Expr& position, const Expr& is_set) {
  return make(Op::Shl, {cast(is_set, DType::UInt32), cast(position, DType::UInt32)});
}

// Relies on the implicit order between statements, which converge_threads keeps under any branch.
class Exchange {
 public:
  Exchange(const ir::Kernel& kernel, const Stmt& statement)
      : op_(*statement->as<WarpOp>()),
        where_(statement->where),
        warps_(ceil_div(kernel.thread_count(), warp_size)),
        thread_(kernel.thread),
        warp_(thread_ / warp_size),
        lane_(thread_ % warp_size) {}

  Block lower() {
    const Expr value = result();
    if (op_.result.defined()) add(Let{op_.result, cast(value, op_.result->type)});
    return block_;
  }

 private:
  Expr result() {
    switch (op_.kind) {
      case WarpOp::Kind::Ballot:
      case WarpOp::Kind::Any: return ballot(cast(op_.value, DType::Bool));
      case WarpOp::Kind::All: return eq(ballot(!op_.value), 0);
      case WarpOp::Kind::ActiveMask: return ballot(boolean(true));
      case WarpOp::Kind::MatchAny: return matches();
      default: return load({publish(op_.value), {warp_ * warp_size + source_lane()}});
    }
  }

  // A lane whose source lies outside its group of `width` keeps its own value.
  Expr source_lane() const {
    const Expr operand = cast(op_.lane, DType::Int32) % warp_size;
    const Expr position = lane_ % op_.width;
    const Expr group = lane_ - position;
    switch (op_.kind) {
      case WarpOp::Kind::Shuffle: return group + operand % op_.width;
      case WarpOp::Kind::ShuffleUp: return select(operand <= position, lane_ - operand, lane_);
      case WarpOp::Kind::ShuffleDown: return select(position + operand < op_.width, lane_ + operand, lane_);
      default: return select((lane_ ^ operand) < group + op_.width, lane_ ^ operand, lane_);
    }
  }

  Expr ballot(const Expr& vote) {
    const Element votes{allocate("votes", Memory::Shared, DType::UInt32, warps_), {warp_}};
    add(Store{votes, integer(0, DType::UInt32)});
    add(Atomic{Atomic::Kind::Update, Combiner::BitOr, votes, bit_at(lane_, vote)});
    return op_.mask.defined() ? bit_and(load(votes), op_.mask) : load(votes);
  }

  Expr matches() {
    const DType type = op_.value->type;
    const DType word = bits(type) == 64 ? DType::UInt64 : DType::UInt32;
    const Buffer values = publish(is_float(type) ? bitcast(cast(op_.value, computed_as(type)), word) : op_.value);
    const Element found{allocate("matches", Memory::Local, DType::UInt32, 1), {0}};
    const Var other = variable("other");
    const Expr is_equal = eq(load({values, {warp_ * warp_size + other}}), load({values, {thread_}}));
    add(Store{found, integer(0, DType::UInt32)});
    add(For{other, 0, warp_size, {stmt(Store{found, load(found) + bit_at(other, is_equal)}, where_)}});
    return bit_and(load(found), ballot(boolean(true)));
  }

  Buffer publish(const Expr& value) {
    Buffer lanes = allocate("lanes", Memory::Shared, value->type, warps_ * warp_size);
    add(Store{{lanes, {thread_}}, value});
    return lanes;
  }

  Buffer allocate(const char* name, Memory memory, DType type, int64_t size) {
    Buffer buffer = make_buffer(name, memory, type, {size}, where_);
    add(Allocate{buffer});
    return buffer;
  }

  template <class Kind>
  void add(Kind what) {
    block_.push_back(stmt(std::move(what), where_));
  }

  const WarpOp& op_;
  Location where_;
  int64_t warps_;
  Expr thread_, warp_, lane_;
  Block block_;
};

}  // namespace

Block lower_warp_ops(const Block& body, const Context& context) {
  return rewrite(body, [&](const Stmt& statement) -> Block {
    if (statement->is<WarpOp>()) return Exchange(context.kernel, statement).lower();
    if (statement->is<Commit, Await, Fence, SetRegisters>()) return {};
    if (const auto* mbarrier = statement->as<Mbarrier>()) {
      return mbarrier->kind == Mbarrier::Kind::Wait ? Block{stmt(Barrier{}, statement->where)} : Block{};
    }
    if (const auto* loop = statement->as<Parallel>(); loop && loop->completes_on) {
      Parallel at_once = *loop;
      at_once.completes_on.reset();
      return {stmt(at_once, statement->where)};
    }
    return {statement};
  });
}

}  // namespace tilewright::cpu
