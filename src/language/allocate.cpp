#include <algorithm>
#include <limits>

#include "language/builder.h"
#include "language/memory.h"

namespace tilewright::language {
namespace {

constexpr int64_t max_tile_elements = int64_t{1} << 24;
constexpr size_t max_rank = 16;

void check_rank(const Values& shape) {
  if (shape.size() > max_rank) refuse("a buffer may have at most ", max_rank, " dimensions, not ", shape.size());
}

ir::Exprs tile_shape(const Values& shape) {
  check_rank(shape);
  ir::Exprs extents;
  int64_t elements = 1;
  for (const Value& value : shape) {
    const int64_t extent = static_integer(value, "a tile's extent");
    if (extent < 0) refuse("a tile's extents cannot be negative, but one is ", extent);
    if (extent > max_tile_elements / elements) {
      refuse("a tile may have at most ", max_tile_elements, " elements\nhelp: work through the data in a loop");
    }
    elements *= std::max<int64_t>(extent, 1);
    extents.push_back(extent);
  }
  return extents;
}

ir::Expr total_bits(const ir::Exprs& shape, DType type) {
  ir::Expr total = ir::integer(bits(type), DType::Int64);
  for (const ir::Expr& extent : shape) total = total * widened(extent);
  return builder().simplify(total);
}

// Passes substitute Lets and then drop them, but do not look into shapes. So shapes go round them.
ir::Exprs settled(ir::Exprs exprs) {
  for (ir::Expr& expr : exprs) expr = builder().expand(builder().pin(expr, "extent"));
  return exprs;
}

}  // namespace

Type type_of(const ir::Buffer& buffer) {
  if (const Builder* b = Builder::active()) {
    if (const auto found = b->packed.find(buffer); found != b->packed.end()) return found->second;
  }
  return buffer->type;
}

ir::Buffer typed(ir::Buffer buffer, Type type) {
  if (type.lanes > 1) builder().packed.emplace(buffer, type);
  return buffer;
}

ir::Exprs global_shape(const Values& shape, const Values& strides) {
  check_rank(shape);
  if (!strides.empty() && strides.size() != shape.size()) {
    refuse("a tensor with ", shape.size(), " dimensions needs as many strides, not ", strides.size());
  }
  const ir::Exprs extents = as_indices(shape, "a tensor's extent");
  double elements = 1;
  for (const ir::Expr& extent : extents) {
    if (ir::as_integer(extent).value_or(0) < 0) refuse("a tensor's extents cannot be negative, but one is ", extent);
    elements *= static_cast<double>(ir::as_integer(extent).value_or(1));
  }
  if (elements > 0x1p56) refuse("a tensor of ", shape_text(extents), " elements is too large for any memory");
  return extents;
}

ir::Buffer allocate(ir::Memory memory, const Values& shape, Type type, std::string name) {
  Builder& b = builder();
  b.kernel();
  const bool per_iteration = b.inside(Scope::Kind::Parallel);
  if (per_iteration && memory == ir::Memory::Shared) {
    refuse("the whole block shares this tile, so it cannot be allocated inside T.Parallel\n",
           "help: allocate it before the loop, or use T.alloc_local");
  }
  if (per_iteration) memory = ir::Memory::Local;
  const ir::Buffer buffer =
      b.provisional(ir::make_buffer(std::move(name), memory, type.stored(), tile_shape(shape), b.where));
  b.declare(buffer->storage);
  // A program may size a tile to nothing where an option leaves it unused.
  if (!ir::is_constant(ir::product(buffer->shape), 0)) b.emit(ir::Allocate{buffer});
  return typed(buffer, type);
}

Value alloc_var(Type type, const Value& initial) {
  const ir::Buffer buffer = allocate(ir::Memory::Local, {1}, type, "variable");
  builder().role(buffer->storage).kind = Role::Kind::Variable;
  const Value variable = element(buffer, {0});
  store(variable, initial);
  return variable;
}

bool is_variable(const Value& value) {
  return value.expr.is(ir::Op::Load) && builder().role(value.expr->buffer->storage).kind == Role::Kind::Variable;
}

ir::Buffer streamed(const ir::Buffer& buffer) {
  builder().check(buffer);
  return buffer->memory() == ir::Memory::Global ? typed(ir::streamed(buffer), type_of(buffer)) : buffer;
}

ir::Buffer alias(const ir::Buffer& buffer, const Values& shape, Type type, const Values& strides) {
  Builder& b = builder();
  b.check(buffer);
  const auto named = [&](ir::Exprs extents, ir::Exprs steps) {
    return typed(b.provisional(
                     ir::make_view(buffer->name, buffer->storage, type.stored(), std::move(extents), std::move(steps))),
                 type);
  };
  if (buffer->memory() == ir::Memory::Global) {
    const ir::Exprs extents = settled(global_shape(shape, strides));
    for (const ir::Expr& extent : extents) {
      if (extent->operands.empty() || extent->type != DType::Int32 || !b.is_host_value(extent)) continue;
      b.function.preconditions.push_back(
          {widened(extent) <= std::numeric_limits<int32_t>::max(),
           concat("the extent ", extent, " must fit in int32; for more, make its T.dynamic sizes int64"), b.where});
    }
    return named(extents, settled(as_indices(strides, "a stride")));
  }
  const ir::Exprs extents = tile_shape(shape);
  if (!strides.empty() && !ir::same(settled(as_indices(strides, "a stride")), ir::row_major_strides(extents))) {
    refuse("only views of global memory may have their own strides");
  }
  const int64_t bytes = (ir::known(total_bits(extents, type.stored())) + 7) / 8;
  if (bytes > ir::bytes_of(buffer->storage)) {
    refuse("a view of ", bytes, " bytes does not fit in ", buffer->name, ", which has ", ir::bytes_of(buffer->storage));
  }
  return named(extents, {});
}

ir::Buffer view(const ir::Buffer& buffer, std::optional<Values> shape, std::optional<Type> given_type) {
  Builder& b = builder();
  const Type type = given_type.value_or(type_of(buffer));
  const int from = bits(buffer->type), to = bits(type.stored());
  if (!shape) {
    shape.emplace(buffer->shape.begin(), buffer->shape.end());
    if (from != to && !shape->empty()) shape->back() = b.simplify(buffer->shape.back() * from / to);
  }
  const ir::Exprs extents = as_indices(*shape, "a view's extent"), row_major = ir::row_major_strides(buffer->shape);
  for (const ir::Expr& extent : extents) {
    if (ir::as_integer(extent).value_or(0) < 0)
      refuse("a view's extent cannot be ", extent, "\nhelp: none is inferred, so write each one out");
  }
  for (size_t axis = 0; axis < buffer->rank(); ++axis) {
    if (ir::is_constant(buffer->shape[axis], 1) || b.proves(ir::eq(buffer->strides[axis], row_major[axis]))) continue;
    if (from == to && ir::same(extents, buffer->shape)) {
      return alias(buffer, *shape, type, {buffer->strides.begin(), buffer->strides.end()});
    }
    refuse("cannot reshape ", buffer->name, ", whose elements are not contiguous");
  }

  const ir::Expr had = total_bits(buffer->shape, buffer->type), has = total_bits(extents, type.stored());
  const std::string mismatch =
      concat("cannot view ", buffer->name, " (", shape_text(buffer->shape), " of ", type_of(buffer), ") as ",
             shape_text(extents), " of ", type, ": the sizes differ");
  if (b.proves(ir::ne(had, has))) refuse(mismatch);
  if (!b.proves(has <= had) && b.is_host_value(has) && b.is_host_value(had) && b.always_runs()) {
    b.function.preconditions.push_back({has <= had, mismatch, b.where});
  }
  return alias(buffer, *shape, type);
}

ir::Buffer make_tensor(const Value& address, const Values& shape, Type type, const Values& strides) {
  Builder& b = builder();
  if (address.expr.is(ir::Op::Address)) {
    for (const ir::Expr& index : address.expr->operands) {
      if (!ir::is_constant(index, 0))
        refuse("a view of ", address.expr->buffer->name, " must start at its first element");
    }
    return alias(address.expr->buffer, shape, type, strides);
  }
  if (address.type != Type(DType::Int64) && address.type != Type(DType::UInt64)) {
    refuse("T.make_tensor needs a T.ptr or a 64-bit address, but ", address.expr, " is ", address.type);
  }
  const ir::Exprs extents = settled(global_shape(shape, strides)), steps = settled(as_indices(strides, "a stride"));
  const ir::Buffer tensor =
      b.provisional(ir::make_buffer("tensor", ir::Memory::Global, type.stored(), extents, b.where, steps));
  b.declare(tensor->storage);
  const ir::Stmt start = ir::stmt(ir::Allocate{tensor, ir::cast(address.expr, DType::Int64)}, b.where);
  if (b.inside(Scope::Kind::Kernel)) {
    b.add(start);
  } else {
    b.scopes.back().body.push_back(start);  // for each later kernel
  }
  return typed(tensor, type);
}

}  // namespace tilewright::language
