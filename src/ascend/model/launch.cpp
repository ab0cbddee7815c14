#include "ascend/model/launch.h"

#include <set>
#include <utility>

#include "support/text.h"

namespace tilewright::ascend {
namespace {

Location origin(const Launch& launch, int line) {
  const Location where = line < std::ssize(launch.source.origins) ? launch.source.origins[line] : nullptr;
  return where ? where : launch.kernel.where;
}

std::string what_it_reads(const UndefinedRead& read) {
  if (!read.storage) return "undefined bytes outside its tile";
  const std::string& name = read.storage->name;
  if (read.is_stale) return concat("what an earlier iteration wrote to ", name, ", which has several versions");
  return read.storage->memory == ir::Memory::Local ? name + " before it is written" : "undefined bytes of " + name;
}

}  // namespace

void fault(const Launch& launch, CoreId core, int line, std::string_view message) {
  throw KernelFault(describe(origin(launch, line), "error",
                             concat("on ", core_name(launch, core), ", ", message,
                                    note_on_undefined_reads(launch.trial, launch.source.origins))));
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
  for (const auto& [line, read] : trial.undefined_reads) {
    if (origins[line]) reads.emplace(origins[line]->line, what_it_reads(read));
  }
  std::string note;
  for (const auto& [line, what] : reads) note += concat("\nline ", line, " reads ", what);
  return note;
}

std::string help_for_undefined_reads(const Trial& trial) {
  constexpr std::string_view usual = "\nhelp: write those bytes first, give the copy a pad_value, or mask them out";
  std::set<std::string> helps;
  for (const auto& [line, read] : trial.undefined_reads) {
    if (read.is_stale) {
      helps.insert(
          concat("\nhelp: to carry ", read.storage->name, " from one iteration to the next, give it one version"));
    } else if (read.storage && read.storage->memory == ir::Memory::Local) {
      helps.insert("\nhelp: a fragment or a local array starts undefined, so set it first, as with T.clear");
    } else {
      helps.emplace(usual);
    }
  }
  return helps.empty() ? std::string(usual) : join(helps, "");
}

}  // namespace tilewright::ascend
