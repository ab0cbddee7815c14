#include "analysis/roles.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <vector>

#include "analysis/threads.h"
#include "ir/traverse.h"
#include "support/numbers.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

constexpr Threads everyone{0, std::numeric_limits<int>::max()};

void walk_roles(const Block& block, Threads role, FunctionRef<void(const Stmt&, Threads)> visit) {
  for (const Stmt& statement : block) {
    visit(statement, role);
    for_each_block(statement, [&](const Block& inner) { walk_roles(inner, threads_inside(statement, role), visit); });
  }
}

struct LocalUses {
  std::vector<Threads> readers;  // none holds another
  std::vector<Threads> writers;
  bool has_views = false;
};

std::unordered_map<Storage, LocalUses> uses_of_locals(const Block& body) {
  std::unordered_map<Storage, LocalUses> found;
  if (!contains(body, [](const Stmt& statement) { return statement->is<ThreadScope>(); })) return found;
  std::unordered_map<Storage, Buffer> allocated;
  walk_roles(body, everyone, [&](const Stmt& statement, Threads role) {
    if (const auto* allocation = statement->as<Allocate>()) allocated[allocation->buffer->storage] = allocation->buffer;
    for_each_access(statement, [&](const Access& access) {
      if (access.element.buffer->memory() != Memory::Local) return;
      auto& [readers, writers, has_views] = found[access.element.storage()];
      has_views |= access.element.buffer != allocated[access.element.storage()];
      if (access.writes() && !std::count(writers.begin(), writers.end(), role)) writers.push_back(role);
      if (!access.reads() || std::any_of(readers.begin(), readers.end(), [&](Threads r) { return r.contains(role); }))
        return;
      std::erase_if(readers, [&](Threads reader) { return role.contains(reader); });
      readers.push_back(role);
    });
  });
  return found;
}

bool are_apart(const std::vector<Threads>& roles) {
  return std::all_of(roles.begin(), roles.end(), [&](Threads role) {
    return std::count_if(roles.begin(), roles.end(), [&](Threads other) { return role.meets(other); }) == 1;
  });
}

class LocalSplitter {
 public:
  explicit LocalSplitter(const Block& body) : uses_(uses_of_locals(body)) {}

  Block run(const Block& block, Threads role) {
    Block result;
    for (const Stmt& statement : block) {
      const auto* store = statement->as<Store>();
      const auto* allocation = statement->as<Allocate>();
      if (allocation) split(allocation->buffer);
      const auto found = parts_.find(store ? store->target.buffer : allocation ? allocation->buffer : nullptr);
      if (found == parts_.end()) {
        result.push_back(map_blocks(renamed(statement, role),
                                    [&](const Block& inner) { return run(inner, threads_inside(statement, role)); }));
        continue;
      }
      for (const auto& [reader, part] : found->second) {
        if (!reader.meets(role)) continue;
        result.push_back(store
                             ? renamed(stmt(Store{{part, store->target.indices}, store->value}, statement->where), role)
                             : stmt(Allocate{part}, statement->where));
      }
    }
    return result;
  }

 private:
  void split(const Buffer& local) {
    const auto found = uses_.find(local->storage);
    if (found == uses_.end()) return;
    const auto& [readers, writers, has_views] = found->second;
    if (has_views || readers.size() < 2 || !are_apart(readers)) return;
    auto& parts = parts_[local] = {};
    for (const Threads reader : readers) {
      parts.emplace_back(reader,
                         make_buffer(local->name, Memory::Local, local->type, local->shape, local->storage->declared));
    }
  }

  Stmt renamed(const Stmt& statement, Threads role) const {
    const auto rename = [&](Element element) {
      if (const auto found = parts_.find(element.buffer); found != parts_.end()) {
        for (const auto& [reader, part] : found->second) element.buffer = reader.contains(role) ? part : element.buffer;
      }
      return element;
    };
    return map_exprs(map_elements(statement, rename), [&](const Expr& expr) { return rewrite_elements(expr, rename); });
  }

  std::unordered_map<Storage, LocalUses> uses_;
  std::unordered_map<Buffer, std::vector<std::pair<Threads, Buffer>>> parts_;
};

bool every_role_has_barrier(const Kernel& kernel) {
  std::vector<bool> waits(kernel.thread_count());
  walk_roles(kernel.body, everyone, [&](const Stmt& statement, Threads role) {
    if (statement->is(Barrier::Kind::Scope) && role != everyone)
      std::fill(waits.begin() + role.first, waits.begin() + role.end(), true);
  });
  return !std::count(waits.begin(), waits.end(), false);
}

}  // namespace

StorageSet locals_leaving_scopes(const Block& body) {
  StorageSet leaving;
  for (const auto& [local, uses] : uses_of_locals(body)) {
    for (const Threads writer : uses.writers) {
      if (std::any_of(uses.readers.begin(), uses.readers.end(),
                      [&](Threads reader) { return !writer.contains(reader); }))
        leaving.insert(local);
    }
  }
  return leaving;
}

Block split_locals_by_role(const Block& body) { return LocalSplitter(body).run(body, everyone); }

Function join_barriers_of_roles(Function function) {
  if (function.options.implicit_barriers) return function;
  for (Kernel& kernel : function.kernels) {
    if (!every_role_has_barrier(kernel)) continue;
    const Barrier of_block{Barrier::Kind::Named, 0, round_up(kernel.thread_count(), 32)};
    kernel.body = rewrite(kernel.body, [&](const Stmt& statement) {
      return Block{statement->is(Barrier::Kind::Scope) ? stmt(of_block, statement->where) : statement};
    });
  }
  return function;
}

}  // namespace tilewright::analysis
