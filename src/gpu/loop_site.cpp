#include "gpu/loop_site.h"

#include <algorithm>
#include <deque>
#include <map>

#include "gpu/tiles.h"
#include "ir/traverse.h"

namespace tilewright::gpu {

using namespace ir;
using analysis::Access;
using layout::Fragment;

namespace {

// How one index of an access follows a loop's variable: as var * times / per, within one of `parts` equal parts of
// the axis, or not at all.
struct Link {
  int var = -1;
  int64_t times = 1;
  int64_t per = 1;
  int64_t parts = 1;
};

std::optional<Link> link_of(const Expr& index, int64_t extent, const LoopSite& site) {
  const Parallel& loop = site.loop();
  Link link;
  for (int i = 0; i < loop.vars.size(); ++i) {
    if (!uses(index, loop.vars[i])) continue;
    if (link.var >= 0) return std::nullopt;
    link.var = i;
  }
  if (link.var < 0) return index->reads ? std::nullopt : std::optional(link);

  const Var& var = loop.vars[link.var];
  if (index.is(Op::FloorDiv) && same(index[0], var) && as_integer(index[1]) > 0) {
    link.per = known(index[1]);
  } else if (const auto form = analysis::affine_in(index, var); form && form->stride > 0) {
    link.times = form->stride;
    const int64_t span = known(loop.extents[link.var]);
    if (link.times == 1 && extent > span && site.inside.divides(span, form->rest)) link.parts = extent / span;
    if (link.parts == 1 && !site.inside.proves(0 <= form->rest && form->rest < link.times)) return std::nullopt;
  } else {
    return std::nullopt;
  }
  return known(loop.extents[link.var]) * link.times * link.parts == extent * link.per ? std::optional(link)
                                                                                      : std::nullopt;
}

std::optional<std::vector<Link>> links_of(const Element& element, const LoopSite& site) {
  std::vector<Link> links;
  for (size_t axis = 0; axis < element.indices.size(); ++axis) {
    const std::optional<Link> link = link_of(element.indices[axis], known(element.buffer->shape[axis]), site);
    const auto repeats = [&](const Link& other) { return other.var >= 0 && other.var == link->var; };
    if (!link || std::any_of(links.begin(), links.end(), repeats)) return std::nullopt;
    links.push_back(*link);
  }
  return links;
}

// Large loops choose first, and the rows and columns that they use follow. A loop that walks over a fragment a piece at
// a time counts as just larger than the fragment: it can use few layouts, and a copy can use any.
int64_t priority_of(const LoopSite& site) {
  int64_t priority = 2 * site.size();
  for (const Access& access : site.fragments) {
    const std::optional<std::vector<Link>> links = links_of(access.element, site);
    for (size_t axis = 0; links && axis < links->size(); ++axis) {
      const Link& link = (*links)[axis];
      const bool in_pieces = link.parts > 1 || (link.var < 0 && known(access.element.buffer->shape[axis]) > 1);
      if (in_pieces) priority = std::max(priority, 2 * known(product(access.element.buffer->shape)) + 1);
    }
  }
  return priority;
}

int axis_along_memory(const LoopSite& site) {
  const std::vector<Var>& vars = site.loop().vars;
  for (const Access& access : site.memory) {
    for (int i = static_cast<int>(vars.size()) - 1; i >= 0 && !access.element.indices.empty(); --i) {
      const std::optional<analysis::Affine> form = analysis::affine_in(access.element.indices.back(), vars[i]);
      if (form && form->stride == 1 && known(site.loop().extents[i]) > 1) return i;
    }
  }
  return static_cast<int>(vars.size()) - 1;
}

}  // namespace

LoopSite::LoopSite(Stmt statement, Threads threads, analysis::Facts inside)
    : statement(std::move(statement)), threads(threads), inside(std::move(inside)) {
  const std::vector<Var>& vars = loop().vars;
  std::deque<Access> of_fragments;
  // By the number of variables that they follow: a gather moves far more data than the indices that steer it.
  std::map<int64_t, std::deque<Access>, std::greater<>> of_memory;
  for (const Access& access : accesses_in(loop().body)) {
    if (is_fragment(access.element)) {
      access.writes() ? of_fragments.push_front(access) : of_fragments.push_back(access);
    } else if (access.element.buffer->memory() != Memory::Local) {
      const Expr offset = offset_of(access.element);
      auto& peers = of_memory[std::count_if(vars.begin(), vars.end(), [&](const Var& v) { return uses(offset, v); })];
      is_global(access.element) ? peers.push_front(access) : peers.push_back(access);
    }
  }
  fragments.assign(of_fragments.begin(), of_fragments.end());
  for (const auto& [followed, peers] : of_memory) memory.insert(memory.end(), peers.begin(), peers.end());
  inner_axis = axis_along_memory(*this);
  priority = priority_of(*this);
}

std::optional<Fragment> LoopSite::needed_by(const Fragment& layout, const Element& element) const {
  constexpr int64_t most_copies = 64;
  const std::optional<std::vector<Link>> links = links_of(element, *this);
  if (!links) return std::nullopt;
  std::optional<Fragment> scaled = layout;
  std::vector<int> axes;
  for (const Link& link : *links) {
    axes.push_back(link.var);
    if (scaled && link.times > 1) scaled = scaled->refined(link.var, link.times);
    if (scaled && link.per > 1) scaled = scaled->coarsened(link.var, link.per);
    if (scaled && link.parts > 1) scaled = scaled->repeated(link.var, link.parts);
  }
  if (!scaled) return std::nullopt;
  Fragment result = scaled->with_axes(axes, known(element.buffer->shape));
  return result.slots() <= std::max(scaled->slots(), most_copies) ? std::optional(result) : std::nullopt;
}

std::optional<Fragment> LoopSite::following(const Fragment& held, const Element& element) const {
  const std::optional<std::vector<Link>> links = links_of(element, *this);
  std::optional<Fragment> scaled = held.reshaped(known(element.buffer->shape));
  if (!links) return std::nullopt;
  std::vector<int> axes(loop().vars.size(), -1);
  for (int axis = 0; axis < links->size(); ++axis) {
    const Link& link = (*links)[axis];
    if (link.var >= 0) axes[link.var] = axis;
    if (scaled && link.times > 1) scaled = scaled->coarsened(axis, link.times);
    if (scaled && link.per > 1) scaled = scaled->refined(axis, link.per);
    if (scaled && link.parts > 1) scaled = scaled->part(axis, link.parts);
  }
  return scaled ? std::optional(scaled->extended(axes, shape())) : std::nullopt;
}

}  // namespace tilewright::gpu
