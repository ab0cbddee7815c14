#include "ascend/model/launch.h"

#include <set>
#include <utility>

#include "support/text.h"

namespace tilewright::ascend {
namespace {

Location origin(const Launch& launch, int line) {
  const Location where = line < std::ssize(launch.origins) ? launch.origins[line] : nullptr;
  return where ? where : launch.kernel.where;
}

}  // namespace

void fault(const Launch& launch, CoreId core, int line, std::string_view message) {
  throw KernelFault(describe(
      origin(launch, line), "error",
      concat("on ", core_name(launch, core), ", ", message, note_on_undefined_reads(launch.trial, launch.origins))));
}

std::string line_name(const Launch& launch, int line) {
  const Location where = origin(launch, line);
  return where ? concat("line ", where->line) : "another line";
}

std::string core_name(const Launch& launch, CoreId core) {
  if (!launch.kernel.cores.is_mixed()) return concat("core ", core.block);
  return concat(core.is_cube() ? "the cube" : concat("vector core ", core.part), " of block ", core.block);
}

std::string note_on_undefined_reads(const Trial& trial, const std::vector<Location>& origins) {
  std::set<std::pair<int, std::string>> reads;
  for (const auto& [line, storage] : trial.undefined_reads) {
    if (origins[line]) reads.emplace(origins[line]->line, storage ? "of " + storage->name : "outside its tile");
  }
  std::string note;
  for (const auto& [line, place] : reads) note += concat("\nline ", line, " reads undefined bytes ", place);
  return note;
}

}  // namespace tilewright::ascend
