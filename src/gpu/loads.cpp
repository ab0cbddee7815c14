#include "gpu/loads.h"

#include "analysis/stand_ins.h"
#include "gpu/bulk_copy.h"
#include "gpu/tiles.h"
#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::gpu {

using namespace ir;

std::optional<TileLoad> TileLoad::at(const Block& block, size_t index) {
  const Store* overwrite = overwrite_in(block[index]);
  if (!overwrite || !is_shared(overwrite->target) || index == 0 ||
      allocated_by(block[index - 1]) != overwrite->target.storage())
    return std::nullopt;
  const Parallel* loop = block[index]->as<Parallel>();
  const Expr value = sole_statement(*loop)->as<Store>()->value;
  const bool masked = value.is(Op::Select) && value[2].is(Op::Constant) && value[2]->value.to_bits() == 0;
  const Expr& read = masked ? value[1] : value;
  if (!read.is(Op::Load) || !is_global(read->element()) || loop->completes_on || loop->asynchronous)
    return std::nullopt;
  return TileLoad{loop, overwrite->target, read->element(), masked};
}

bool Foresight::sees(const Expr& expr) const {
  return !contains(expr, [&](const Expr& part) {
    if (part.is(Op::Variable)) return hidden_.contains(part);
    if (!part->buffer) return analysis::is_opaque(part);
    return !is_steady_(part->buffer->storage) || !sees(product(part->buffer->shape) + product(part->buffer->strides));
  });
}

bool Foresight::pass(const Stmt& statement) {
  bool seen = statement->is<Let, If, For, Assume>();
  for_each_expr(statement, [&](const Expr& expr) { seen = seen && sees(expr); });
  const Var declared = variable_of(statement);
  if (!seen && declared.defined()) hidden_.insert(declared);
  return seen;
}

bool Foresight::sees(const TileLoad& load) const { return sees(sole_statement(*load.loop)->as<Store>()->value); }

Buffer make_ring(const Storage& tile, int stages, Lowering& lowering) {
  const int64_t length = round_up(bytes_of(tile), 128) * 8 / bits(tile->type);
  // Reports and pictures show the storage, so it keeps the tile's axes unless the stages are padded.
  Exprs shape = length == known(product(tile->shape)) ? tile->shape : Exprs{length};
  shape.insert(shape.begin(), stages);
  const Buffer declared = make_buffer(tile->name, Memory::Shared, tile->type, shape, tile->declared);
  Buffer ring = make_view(tile->name, declared->storage, tile->type, {stages, length});
  if (const auto swizzle = lowering.swizzles.find(tile); swizzle != lowering.swizzles.end()) {
    lowering.swizzles.emplace(ring->storage, layout::Swizzle(swizzle->second));
  }
  return ring;
}

}  // namespace tilewright::gpu
