#include "analysis/split_variables.h"

#include <set>

#include "analysis/effects.h"
#include "ir/traverse.h"

namespace tilewright::analysis {

using namespace ir;

namespace {

// The statements whose value the variable may hold.
using Sources = std::set<const StmtNode*>;

// Joins each statement that reads the variable with all those whose value it may see.
class Uses {
 public:
  Uses(const Block& body, Storage variable) : variable_(std::move(variable)) {
    Sources sources;
    Sources jumping;
    follow(body, sources, jumping);
  }

  // The same for all statements of one use.
  const StmtNode* leader(const StmtNode* statement) const {
    for (auto next = joined_.find(statement); next != joined_.end(); next = joined_.find(statement))
      statement = next->second;
    return statement;
  }

 private:
  void follow(const Block& block, Sources& sources, Sources& jumping) {
    for (const Stmt& statement : block) {
      bool sets = allocated_by(statement) == variable_;
      for_each_access(statement, [&](const Access& access) {
        if (access.element.storage() != variable_) return;
        sets |= access.writes();
        // A narrower view leaves some of the old value.
        if (!access.reads() && bits(access.element.buffer->type) == bits(variable_->type)) return;
        for (const StmtNode* source : sources) {
          if (leader(source) != leader(statement.get())) joined_[leader(source)] = leader(statement.get());
        }
      });
      if (sets) sources = {statement.get()};
      if (statement->is<Jump>()) jumping.insert(sources.begin(), sources.end());
      if (statement->is<If>()) {
        Sources otherwise = sources;
        follow(statement->as<If>()->then_body, sources, jumping);
        follow(statement->as<If>()->else_body, otherwise, jumping);
        sources.merge(otherwise);
      } else {
        for_each_block(statement, [&](const Block& body) { repeat(body, sources); });
      }
    }
  }

  // Any number of times, or none. What an earlier visit found is kept, or each loop around would double the work.
  void repeat(const Block& body, Sources& sources) {
    const auto [found, is_new] = at_start_.try_emplace(&body);
    Sources& known = found->second;
    const auto learns = [&](Sources& more) {
      const size_t before = known.size();
      known.merge(more);
      return known.size() > before;
    };
    for (bool has_news = learns(sources) || is_new; has_news;) {
      Sources after = known;
      Sources jumping;
      follow(body, after, jumping);
      after.merge(jumping);
      has_news = learns(after);
    }
    sources = known;
  }

  Storage variable_;
  std::unordered_map<const StmtNode*, const StmtNode*> joined_;
  std::unordered_map<const Block*, Sources> at_start_;
};

class Renamer {
 public:
  Renamer(const Block& body, const Storage& variable) : uses_(body, variable), variable_(variable) {}

  Block run(const Block& body) {
    const Block renamed = rename(body);
    return rewrite(renamed, [&](const Stmt& statement) {
      return allocated_by(statement) == variable_ ? allocations_ : Block{statement};
    });
  }

 private:
  Block rename(const Block& block) {
    Block result;
    for (const Stmt& original : block) {
      const auto moved = [&](const Element& element) {
        return element.storage() == variable_ ? Element{view_for(original, element.buffer), element.indices} : element;
      };
      const Stmt statement = map_exprs(original, [&](const Expr& expr) { return rewrite_elements(expr, moved); });
      result.push_back(map_blocks(map_elements(statement, moved), [&](const Block& inner) { return rename(inner); }));
    }
    return result;
  }

  Buffer view_for(const Stmt& statement, const Buffer& old) {
    Buffer& own = buffers_[uses_.leader(statement.get())];
    if (!own) {
      own = make_buffer(variable_->name, Memory::Local, variable_->type, variable_->shape, variable_->declared);
      allocations_.push_back(stmt(Allocate{own}, variable_->declared));
    }
    const bool as_declared = old->type == own->type && old->rank() == own->rank();
    return as_declared ? own : make_view(old->name, own->storage, old->type, old->shape);
  }

  Uses uses_;
  Storage variable_;
  std::unordered_map<const StmtNode*, Buffer> buffers_;
  Block allocations_;
};

}  // namespace

Block split_variable(const Block& body, const Storage& variable) { return Renamer(body, variable).run(body); }

}  // namespace tilewright::analysis
