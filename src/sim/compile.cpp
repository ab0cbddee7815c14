#include <algorithm>
#include <utility>

#include "sim/actions.h"
#include "sim/arithmetic.h"
#include "sim/legality.h"
#include "sim/places.h"
#include "support/text.h"

namespace tilewright::sim {
namespace {

using namespace ir;
using Direction = Places::Direction;

bool is_wait(const StmtNode& statement) {
  if (const auto* fence = statement.as<Fence>()) return fence->kind != Fence::Kind::BarrierInit;
  if (const auto* operation = statement.as<Mbarrier>()) return operation->kind == Mbarrier::Kind::Wait;
  return statement.is<Barrier, Await>();
}

Mishap mishap_of(const Expr& expr) {
  switch (expr->op) {
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::TruncDiv:
    case Op::TruncMod: return as_integer(expr[1]).value_or(0) == 0 ? Mishap::Division : Mishap::None;
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Neg: return expr->type == DType::Int32 || expr->type == DType::Int64 ? Mishap::Overflow : Mishap::None;
    default: return Mishap::None;
  }
}

// Four-bit elements are reached through their bytes (gpu/nibbles.h). To find races, these two tell which half counts.
bool loads_half(const Expr& expr) {
  if (!expr.is(Op::Cast) || expr->type != DType::Int4) return false;
  const Expr& byte = expr[0].is(Op::Shr) ? expr[0][0] : expr[0];
  return byte.is(Op::Load) && byte->type == DType::UInt8 && byte->buffer->memory() != Memory::Local;
}

bool store_half(const Stmt& first, const Stmt& second) {
  const auto* clear = first->as<Atomic>();
  const auto* set = second->as<Atomic>();
  return clear && set && clear->combiner == Combiner::BitAnd && set->combiner == Combiner::BitOr &&
         clear->target.buffer->type == DType::UInt8 && same(load(clear->target), load(set->target));
}

class Compiler {
 public:
  Compiler(Code& code, const gpu::Kernel& kernel) : code_(code), result_{&kernel}, places_(code, result_) {
    declare(kernel.thread);
    for (const Var& var : kernel.block) declare(var);
    for (const Var& var : kernel.scalars) declare(var);
    next_slot_ = result_.slots;
  }

  KernelCode run() && {
    add(result_.kernel->body);
    emit(actions::leave);
    return std::move(result_);
  }

 private:
  struct Exits {
    std::vector<int> breaks;
    std::vector<int> continues;
  };

  int declare(const Var& var) {
    if (var.defined()) slots_[var.get()] = next_slot_;
    result_.slots = std::max(result_.slots, next_slot_ + 1);
    return next_slot_++;
  }

  const Site* site(const Buffer& buffer, Direction direction = Direction::Load, Route route = Route::Thread) {
    return places_.access(source_->where, buffer, direction, route);
  }

  [[noreturn]] void refuse_foreign(const std::string& name) const {
    fail(source_->where,
         concat("the simulator cannot call the CUDA function ", name, "\nhelp: this kernel needs the target \"cuda\""));
  }

  Node node(const Expr& expr, const Site* access = nullptr) {
    Node result{expr->op, expr->type};
    switch (expr->op) {
      case Op::Constant: result.immediate = bits_of(expr->value); break;
      case Op::Variable:
        if (!slots_.contains(expr.get())) internal_error(concat("the variable ", expr->name, " is not declared"));
        result.immediate = slots_[expr.get()];
        break;
      case Op::Load: result.site = site(expr->buffer); break;
      case Op::Foreign: refuse_foreign(expr->name);
      case Op::Address:
        fail(source_->where, "the simulator cannot take an address\nhelp: this kernel needs the target \"cuda\"");
      case Op::InBounds: result.site = access; break;
      default:
        if (const Mishap mishap = mishap_of(expr); mishap != Mishap::None)
          result.site = places_.mishap(source_->where, mishap);
    }
    for (const Expr& operand : expr->operands)
      result.operands.push_back(node(operand, expr.is(Op::Load) ? result.site : access));
    if (loads_half(expr)) {
      Node& shifted = result.operands[0];
      const bool shifts = shifted.op == Op::Shr;
      (shifts ? shifted.operands[0] : shifted).operands.push_back(shifts ? shifted.operands[1] : node(0));
    }
    return result;
  }

  Place at(const Element& element, Direction direction, Route route = Route::Thread) {
    const Site* access = site(element.buffer, direction, route);
    return {access, node(element.indices.at(0), access)};
  }

  int here() const { return static_cast<int>(result_.instructions.size()); }
  Instruction& instruction(int number) { return result_.instructions[number]; }

  // An absent operand becomes -1, which as a mask is every lane.
  int emit(Action action, std::vector<Place> places = {}, const Exprs& operands = {}, const Var& result = {}) {
    Instruction made{action, source_, std::move(places)};
    for (const Expr& operand : operands) made.operands.push_back(node(operand.defined() ? operand : -1));
    if (result.defined()) made.result = declare(result);
    result_.instructions.push_back(std::move(made));
    return here() - 1;
  }

  void add(const Block& block) {
    const StmtNode* outer = source_;
    const int slots = next_slot_;
    for (size_t i = 0; i < block.size(); ++i) {
      const Stmt& statement = block[i];
      source_ = statement.get();
      require_legal(*statement, code_.program->chip);
      if (i + 1 < block.size() && store_half(statement, block[i + 1])) {
        const Atomic& clear = *statement->as<Atomic>();
        emit(actions::store_half, {at(clear.target, Direction::Store)}, {clear.value, block[++i]->as<Atomic>()->value});
        continue;
      }
      std::visit([this](const auto& kind) { add(kind); }, statement->what);
      if (is_wait(*statement)) {
        code_.waits.push_back(statement);
        result_.instructions.back().wait = static_cast<int>(code_.waits.size());
      }
    }
    source_ = outer;
    next_slot_ = slots;
  }

  void add_loop_body(const Block& body, Action back_edge, int top, int counter = -1) {
    loops_.emplace_back();
    add(body);
    const int last = emit(back_edge);
    instruction(last).target = top;
    instruction(last).result = counter;
    for (int jump : loops_.back().continues) instruction(jump).target = last;
    for (int jump : loops_.back().breaks) instruction(jump).target = here();
    loops_.pop_back();
  }

  void add(const For& loop) {
    const int counter = instruction(emit(actions::let, {}, {loop.begin}, loop.var)).result;
    const int test = emit(actions::branch, {}, {loop.var < loop.end});
    const std::optional<gpu::BlockMap>& map = result_.kernel->block_map;
    if (map && map->turn.get() == loop.var.get()) emit(actions::begin_turn, {}, {loop.var});
    add_loop_body(loop.body, actions::advance, test, counter);
    instruction(test).target = here();
  }

  void add(const Loop& loop) { add_loop_body(loop.body, actions::repeat, here()); }

  void add(const If& branch) {
    int skip = emit(actions::branch, {}, {branch.condition});
    add(branch.then_body);
    if (!branch.else_body.empty()) {
      const int over = emit(actions::jump);
      instruction(std::exchange(skip, over)).target = here();
      add(branch.else_body);
    }
    instruction(skip).target = here();
  }

  void add(const Jump& jump) {
    if (jump.kind == Jump::Kind::Return) {
      emit(actions::leave);
      return;
    }
    require(!loops_.empty(), "a jump stands outside any loop");
    (jump.kind == Jump::Kind::Break ? loops_.back().breaks : loops_.back().continues).push_back(emit(actions::jump));
  }

  void add(const Allocate& allocate) {
    if (allocate.buffer->memory() == Memory::Global) {
      instruction(emit(actions::let, {}, {allocate.address})).result =
          places_.area_of(allocate.buffer->storage).address_slot;
    } else if (allocate.buffer->memory() == Memory::Local) {
      emit(actions::allocate, {{site(allocate.buffer)}});
    }
  }

  void add(const Let& let) { emit(actions::let, {}, {let.value}, let.var); }
  void add(const Store& store) { emit(actions::store, {at(store.target, Direction::Store)}, {store.value}); }
  void add(const Print& print) { emit(actions::print, {}, print.values); }
  void add(const Assert& check) { emit(actions::check, {}, {check.condition}); }
  void add(const Call& call) { refuse_foreign(call.name); }
  void add(const Commit& /*commit*/) { emit(actions::commit); }
  void add(const Await& /*await*/) { emit(actions::await); }
  void add(const SetRegisters& /*registers*/) { emit(actions::set_registers); }
  void add(const WarpOp& op) {
    emit(actions::exchange, {{places_.mishap(source_->where, Mishap::AbsentLane)}}, {op.value, op.lane, op.mask},
         op.result);
  }

  void add(const Fence& fence) {
    std::vector<Place> places;
    for (const Buffer& buffer : fence.registers) places.push_back({site(buffer)});
    emit(actions::fence, std::move(places));
  }

  void add(const Atomic& atomic) {
    const Direction direction = atomic.kind == Atomic::Kind::Load ? Direction::Load : Direction::Store;
    emit(actions::atomic, {at(atomic.target, direction)}, {atomic.value}, atomic.result);
  }

  void add(const Barrier& barrier) {
    emit(barrier.kind == Barrier::Kind::Warp ? actions::warp_barrier : actions::barrier, {},
         {barrier.id, barrier.threads});
  }

  void add(const Mbarrier& operation) {
    if (mbarrier_storages_.insert(operation.barrier.storage().get()).second) {
      result_.mbarriers += static_cast<int>(places_.area_of(operation.barrier.storage()).bytes / 8);
    }
    emit(actions::mbarrier, {at(operation.barrier, Direction::Store)}, {operation.value});
  }

  void add(const Move& move) { emit(actions::move, {at(move.to, Direction::Store), at(move.from, Direction::Load)}); }

  void add(const AsyncCopy& copy) {
    emit(actions::async_copy,
         {at(copy.to, Direction::Store, Route::AsyncCopy), at(copy.from, Direction::Load, Route::AsyncCopy)},
         {copy.valid});
  }

  void add(const BulkCopy& copy) {
    const bool load = copy.barrier.has_value();
    std::vector<Place> places = {
        at(copy.shared, load ? Direction::Store : Direction::Load, Route::BulkCopy),
        {site(copy.global.buffer, load ? Direction::Load : Direction::Store, Route::BulkCopy)}};
    if (load) places.push_back(at(*copy.barrier, Direction::Store));
    emit(actions::bulk_copy, std::move(places), copy.global.indices);
  }

  void add(const MoveMatrix& move) {
    emit(actions::move_matrix, {at(move.registers, move.store ? Direction::Load : Direction::Store),
                                at(move.row, move.store ? Direction::Store : Direction::Load)});
  }

  void add(const Mma& mma) {
    emit(actions::mma, {at(mma.a, Direction::Load), at(mma.b, Direction::Load), at(mma.c, Direction::Store)});
  }

  void add(const Wgmma& wgmma) {
    emit(actions::wgmma,
         {at(wgmma.a.start, Direction::Load, Route::Wgmma), at(wgmma.b.start, Direction::Load, Route::Wgmma),
          at(wgmma.c, Direction::Store, Route::Wgmma)},
         {wgmma.accumulate});
  }

  template <class Other>
  void add(const Other& /*statement*/) {
    internal_error("the simulator was given a statement that is not thread IR");
  }

  Code& code_;
  KernelCode result_;
  const StmtNode* source_ = nullptr;
  int next_slot_ = 0;
  std::unordered_map<const ExprNode*, int> slots_;
  Places places_;
  std::unordered_set<const StorageNode*> mbarrier_storages_;
  std::vector<Exits> loops_;
};

void lay_out_launch(KernelCode& code, const runtime::Slots& arguments) {
  const gpu::Kernel& kernel = *code.kernel;
  code.grid = runtime::formulas(kernel.grid, arguments, kernel.where);
  code.scalars = runtime::formulas(kernel.scalars, arguments, kernel.where);
  for (const gpu::TensorMap& map : kernel.maps) code.maps.emplace_back(map.buffer, arguments);
  if (kernel.block_map) code.program_blocks.emplace(kernel.block_map->count, arguments, kernel.where);
}

}  // namespace

Code compile(const gpu::Program& program) {
  const Function& function = program.function;
  Code code{&program, runtime::slots_of(function)};
  if (program.processors.defined())
    code.arguments.emplace(program.processors, function.parameters.size() + function.sizes.size());
  code.tensors = runtime::geometries_of(function, code.arguments);
  code.sites.emplace_back();  // number 0 stands for none
  for (const gpu::Kernel& kernel : program.kernels) {
    require_legal(kernel, program.chip);
    code.kernels.push_back(Compiler(code, kernel).run());
    lay_out_launch(code.kernels.back(), code.arguments);
  }
  return code;
}

}  // namespace tilewright::sim
