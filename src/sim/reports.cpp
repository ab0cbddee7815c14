#include "sim/reports.h"

#include "support/text.h"

namespace tilewright::sim {
namespace {

std::string who(const Request& request) { return who(request.block, request.warp(), only(request.lane())); }

std::string_view engine(Route route) {
  switch (route) {
    case Route::AsyncCopy: return "an asynchronous copy";
    case Route::BulkCopy: return "a bulk copy";
    default: return "a wgmma";
  }
}

// "thread 3 writes it", "a bulk copy started by thread 3 reads it"
std::string deed(std::string_view doer, const Site& site, Use use) {
  const std::string_view verb = use == Use::AtomicWrite ? "updates it atomically"
                                : writes(use)           ? "writes it"
                                                        : "reads it";
  return concat(site.route == Route::Thread ? "" : concat(engine(site.route), " started by "), doer, " ", verb);
}

std::string deed(const Request& request, Use use) { return deed(who(request), request.site, use); }

std::string_view memory_name(const Site& site) { return site.memory == ir::Memory::Shared ? "shared" : "global"; }

const Site& site_numbered(const Block& block, uint32_t number) { return block.launch.call.code.sites[number]; }

std::string agent_name(const Block& block, const Stamp& stamp) {
  const int agent = stamp.first + first(stamp.lanes);
  if (agent < block.thread_agents()) return concat("thread ", agent);
  return agent < block.mbarrier_agent(0) ? concat("warpgroup ", agent - block.thread_agents()) : "this block";
}

}  // namespace

void report(const Step& step, std::string_view message) { throw KernelFault(describe(step.where(), "error", message)); }

void report_bad_index(const Step& step, const Site* site, int lane, int64_t index, int64_t extent) {
  if (!step.block.settings.checks(Check::Bounds)) return;
  report(step, concat("stray access", site != nullptr ? " to " + site->buffer->name : "", ": index ", index,
                      " is outside an axis of ", extent, " elements\nin ", who(step.block, step.warp, only(lane))));
}

void report_stray(const Step& step, const Site& site, int lane, int64_t position, int64_t elements) {
  if (!step.block.settings.checks(Check::Bounds)) return;
  const bool unmapped =
      site.area->address_slot >= 0 &&
      !tensor_at(step.block.launch.call, site, step.warp.variables[site.area->address_slot].integer(lane));
  report(step,
         concat("stray access to ", site.buffer->name, ": ", site.store ? "a write" : "a read", " from position ",
                position,
                unmapped ? " reaches no valid memory" : concat(" does not lie within its ", elements, " elements"),
                "\nin ", who(step.block, step.warp, only(lane))));
}

void report_misaligned(const Request& request, int alignment) {
  if (!request.block.settings.checks(Check::Alignment)) return;
  throw KernelFault(
      describe(request.site.where, "error",
               concat("misaligned access to ", name_of(request), ": it lies ", request.address % alignment,
                      " bytes past a multiple of ", alignment, "\nin ", who(request))));
}

void report_unwritten(Block& block, const Location& where, int thread, Origin origin, std::string_view effect) {
  const Site& site = site_numbered(block, origin.site);
  if (site.mishap <= Mishap::AbsentLane && !block.settings.checks(Check::Unwritten)) return;
  const auto name = [&](int number) { return who(block, block.warps[number / warp_size], only(number % warp_size)); };
  const std::string user = name(thread);
  const int reader = origin.thread;
  if (site.mishap == Mishap::Overflow) {
    throw KernelFault(two_sided(site.where,
                                concat("signed integer overflow\nin ", name(reader),
                                       "\nhelp: compute in int64 for a large position, or in an unsigned type to wrap"),
                                where, concat("the result ", effect, " in thread ", thread)));
  }
  if (site.mishap == Mishap::Division) {
    throw KernelFault(two_sided(site.where, "integer division by zero\nin " + name(reader), where,
                                concat("the result ", effect, " in thread ", thread)));
  }
  if (site.mishap == Mishap::AbsentLane) {
    throw KernelFault(
        two_sided(where, concat("undefined data ", effect, "\nin ", user), site.where,
                  concat("thread ", reader, " shuffled it from lane ", origin.offset, ", which took no part")));
  }
  const int tensor = site.area->tensor;
  const int64_t start = tensor >= 0 ? block.launch.call.tensors[tensor].address() : site.area->offset;
  const Request read{block, site, reader, start + origin.offset / 2, 1, 1U << origin.offset % 2};
  const std::string element = site.area->address_slot >= 0 ? site.buffer->name : name_of(read);
  throw KernelFault(two_sided(where, concat("unwritten data from ", element, " ", effect, "\nin ", user), site.where,
                              concat("thread ", reader, " read ", element, " here, before anything wrote it",
                                     site.area->tenant != 0 ? ", or after another buffer took its bytes" : "")));
}

void report_unwritten_output(const Request& request, const Datum& datum) {
  const Request element = request.narrowed(1U << std::countr_zero(datum.unknown & request.mask()) / 4);
  report_unwritten(request.block, request.site.where, request.thread, datum.origin, "reaches " + name_of(element));
}

void report_conflict(const Request& request, Use use, int64_t word_address, const Conflict& conflict) {
  const Block& block = request.block;
  const Access& earlier = conflict.earlier;
  const Site& site = site_numbered(block, earlier.site);
  const bool by_engine = earlier.stamp.time == in_flight || earlier.stamp.first >= block.thread_agents();
  const Check check = conflict.lacks_only_fence ? Check::Fences : by_engine ? Check::Awaits : Check::Races;
  if (!block.settings.checks(check)) return;

  const auto name_at = [&](const Site& through) {
    return name_of(Request{request.block, through, request.thread, word_address, 4}.narrowed(earlier.nibbles));
  };
  const std::string element = name_at(request.site);
  std::string note = deed(agent_name(block, earlier.stamp), site, earlier.use);
  if (site.area != request.site.area) note += " as " + name_at(site);
  std::string title = concat("race on ", element, " in ", memory_name(site), " memory");
  if (check == Check::Fences) {
    title = concat(element, writes(use) ? " is overwritten by " : " is read by ", engine(request.site.route),
                   " with no proxy fence after its ", writes(use) ? "read" : "write");
  } else if (check == Check::Awaits) {
    title = concat(element, " is used before ", engine(site.route), " is awaited");
  } else {
    note += ", with no barrier between the two";
  }
  throw KernelFault(two_sided(request.site.where, concat(title, "\n", deed(request, use)), site.where, note));
}

void report_conflict(const Request& request, Use use, const BlockAccess& earlier) {
  if (!request.block.settings.checks(Check::Races)) return;
  const Site& site = site_numbered(request.block, earlier.site);
  const int thread = earlier.thread;
  throw KernelFault(two_sided(
      request.site.where, concat("race on ", name_of(request), " between blocks\n", deed(request, use)), site.where,
      concat(
          deed(concat("thread ", thread, " of ", block_name(request.block.launch, earlier.block)), site, earlier.use),
          ", and blocks run in any order")));
}

void report_unawaited(const Request& request, Use use, const Site& operation) {
  if (!request.block.settings.checks(Check::Awaits)) return;
  throw KernelFault(two_sided(
      request.site.where, concat(name_of(request), " is used before a wgmma is awaited\n", deed(request, use)),
      operation.where, concat("this wgmma ", operation.store ? "writes" : "reads", " the register")));
}

void report_unfenced_register(const Request& request, const Site* access) {
  if (!request.block.settings.checks(Check::Fences)) return;
  const std::string message =
      concat("a wgmma uses ", name_of(request), " with no wgmma fence before it\nin ", who(request));
  throw KernelFault(access != nullptr
                        ? two_sided(request.site.where, message, access->where, "the register was last used here")
                        : describe(request.site.where, "error", message));
}

}  // namespace tilewright::sim
