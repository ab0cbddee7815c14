// The prelude's kernel wants all three matrices in one type, and the rows of b and c contiguous. A tile that only feeds
// products is held in that type from the start, so that the copy which fills it also converts it. Any other operand is
// staged through a tile of its own at each product.
#include "cpu/loops.h"
#include "cpu/passes.h"
#include "ir/traverse.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::cpu {

using namespace ir;

namespace {

DType product_type(const Gemm& gemm) {
  const DType type = computed_as(common_type(gemm.a.buffer()->type, gemm.c.buffer()->type));
  return type == DType::UInt32 ? DType::Int32 : type;
}

// Rows that are an odd number of cache lines apart spread a panel of columns over all of the cache's sets.
int64_t padded_row(int64_t length, DType type) {
  const int64_t line = 64 * 8 / bits(type);
  return length <= line ? length : (ceil_div(length, line) | 1) * line;
}

Buffer make_tile(const std::string& name, DType type, const Exprs& shape, bool padded, const Location& where) {
  Exprs whole = shape;
  if (padded) whole.back() = padded_row(known(shape.back()), type);
  const Buffer storage = make_buffer(name, Memory::Shared, type, whole, where);
  return make_view(name, storage->storage, type, shape, storage->strides);
}

// How the kernel uses a storage that is an operand of some product.
struct Role {
  Buffer view;          // null if there are several
  DType type;           // of a product that it takes part in
  bool padded = false;  // a product walks down its columns
  bool only_feeds_products = true;
};

std::unordered_map<Storage, Role> find_roles(const Block& body) {
  std::unordered_map<Storage, Role> roles;
  walk(body, [&](const Stmt& statement) {
    const auto* gemm = statement->as<Gemm>();
    if (!gemm) return;
    const auto role = [&](const Region& operand) -> Role& {
      return roles.try_emplace(operand.storage(), Role{operand.buffer(), product_type(*gemm)}).first->second;
    };
    role(gemm->a).padded |= gemm->transpose_a;
    role(gemm->b).padded |= !gemm->transpose_b;
    role(gemm->c).padded = true;
    role(gemm->c).only_feeds_products = false;
  });
  walk(body, [&](const Stmt& statement) {
    analysis::for_each_access(statement, [&](const analysis::Access& access) {
      const auto found = roles.find(access.element.storage());
      if (found == roles.end()) return;
      if (found->second.view != access.element.buffer) found->second.view = nullptr;
      if (access.reads() && (access.single || !statement->is<Gemm>())) found->second.only_feeds_products = false;
    });
  });
  return roles;
}

Block lay_out_operands(const Block& body) {
  std::unordered_map<Storage, Buffer> tiles;
  for (const auto& [storage, role] : find_roles(body)) {
    if (!role.view) continue;
    const DType type = role.only_feeds_products ? role.type : role.view->type;
    tiles[storage] = make_tile(role.view->name, type, role.view->shape, role.padded, storage->declared);
  }
  const Block redirected = rewrite_elements(body, [&](const Element& element) {
    const auto found = tiles.find(element.storage());
    return found == tiles.end() ? element : Element{found->second, element.indices};
  });
  return rewrite(redirected, [&](const Stmt& statement) -> Block {
    if (const auto* allocation = statement->as<Allocate>(); allocation && tiles.contains(allocation->buffer->storage)) {
      return {stmt(Allocate{tiles.at(allocation->buffer->storage)}, statement->where)};
    }
    if (const auto* store = statement->as<Store>(); store && store->value->type != store->target.buffer->type) {
      return {stmt(Store{store->target, cast(store->value, store->target.buffer->type)}, statement->where)};
    }
    return {statement};
  });
}

class ProductCall {
 public:
  explicit ProductCall(const Stmt& statement)
      : gemm_(*statement->as<Gemm>()), where_(statement->where), type_(product_type(gemm_)) {}

  Block lower() {
    const Region a = operand(gemm_.a, gemm_.a.storage() == gemm_.c.storage());
    const Region b = gemm_.transpose_b ? transposed(operand(gemm_.b, false))
                                       : operand(gemm_.b, gemm_.b.storage() == gemm_.c.storage());
    const Region c = operand(gemm_.c, false);
    const std::vector<int64_t> numbers = {gemm_.m(),
                                          gemm_.n(),
                                          gemm_.k(),
                                          gemm_.transpose_a ? 1 : row_stride(a),
                                          gemm_.transpose_a ? row_stride(a) : 1,
                                          row_stride(b),
                                          row_stride(c)};
    const Expr clear = gemm_.clear.defined() ? gemm_.clear : boolean(false);
    add(Call{concat(product_function, '<', join(numbers), '>'), {start(a), start(b), start(c), clear}});
    if (c.storage() != gemm_.c.storage()) copy(c, gemm_.c);
    return block_;
  }

 private:
  static int64_t row_stride(const Region& region) { return known(region.buffer()->strides.end()[-2]); }

  // A stray region has no meaning, but must not reach other memory.
  static Expr start(const Region& region) {
    Element corner = region.corner;
    for (size_t axis = 0; axis < corner.indices.size(); ++axis) {
      corner.indices[axis] =
          maximum(minimum(corner.indices[axis], region.buffer()->shape[axis] - region.extents[axis]), 0);
    }
    return address_of(corner);
  }

  Region operand(const Region& region, bool must_copy) {
    if (!must_copy && region.buffer()->type == type_ && fits_its_storage(region.buffer())) return region;
    Region staged = allocate(region.buffer()->name, region.extents.end()[-2], region.extents.back());
    copy(region, staged);
    return staged;
  }

  Region transposed(const Region& b) {
    Region panels = allocate("panels", gemm_.k(), gemm_.n());
    const std::vector<int64_t> numbers = {gemm_.n(), gemm_.k(), row_stride(b), row_stride(panels)};
    add(Call{concat("tw_transpose<", join(numbers), '>'), {start(b), start(panels)}});
    return panels;
  }

  Region allocate(const std::string& name, int64_t rows, int64_t columns) {
    const Buffer tile = make_tile(name, type_, {rows, columns}, true, where_);
    add(Allocate{tile});
    return whole(tile);
  }

  void copy(const Region& from, const Region& to) {
    const Var i = variable("i");
    const Var j = variable("j");
    const auto at = [&](const Region& region) {
      Element element = region.corner;
      element.indices.end()[-2] = element.indices.end()[-2] + i;
      element.indices.back() = element.indices.back() + j;
      return element;
    };
    const Stmt move = stmt(Store{at(to), cast(load(at(from)), to.buffer()->type)}, where_);
    add(Parallel{{i, j}, {from.extents.end()[-2], from.extents.back()}, {move}});
  }

  template <class Kind>
  void add(Kind what) {
    block_.push_back(stmt(std::move(what), where_));
  }

  const Gemm& gemm_;
  Location where_;
  DType type_;
  Block block_;
};

}  // namespace

Block lower_products(const Block& body, const Context& /*context*/) {
  return rewrite(lay_out_operands(body), [](const Stmt& statement) {
    return statement->is<Gemm>() ? ProductCall(statement).lower() : Block{statement};
  });
}

}  // namespace tilewright::cpu
