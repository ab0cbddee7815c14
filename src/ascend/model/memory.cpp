#include "ascend/model/memory.h"

#include <algorithm>
#include <cstring>

#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::ascend {
namespace {

using Use = History::Use;

constexpr char junk = static_cast<char>(0xff);  // a NaN in each float type

uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }
std::string_view verb(Use use) { return use == Use::Read ? "reads" : use == Use::Write ? "writes" : "updates"; }
std::string_view pipe_name(Pipe pipe) { return pipe_names[static_cast<int>(pipe)]; }

Location origin(const Launch& launch, int line) {
  const Location where = line < std::ssize(launch.origins) ? launch.origins[line] : nullptr;
  return where ? where : launch.kernel.where;
}

}  // namespace

void fault(const Launch& launch, int core, int line, std::string_view message) {
  throw KernelFault(describe(origin(launch, line), "error", concat("on core ", core, ", ", message)));
}

std::string line_name(const Launch& launch, int line) {
  const Location where = origin(launch, line);
  return where ? concat("line ", where->line) : "another line";
}

CoreMemory::CoreMemory(const Launch& launch, int core, History& global)
    : launch_(launch), core_(core), bytes_(launch.kernel.ub_bytes, junk), spans_(launch.tensors), global_(global) {
  const auto add_tiles = [&](const std::vector<Allotment>& tiles) {
    for (const auto& [storage, offset, bytes] : tiles)
      spans_.push_back({storage, number(ub()) + offset, number(ub()) + offset + bytes});
  };
  add_tiles(launch.kernel.tiles);
  for (const Routine& routine : launch.kernel.routines) add_tiles(routine.scratch);
}

void CoreMemory::add(std::vector<Run>& runs, const Run& run) {
  Run* last = runs.empty() ? nullptr : &runs.back();
  const bool continues = last && last->use == run.use && last->line == run.line && last->storage == run.storage &&
                         last->begin <= run.begin && run.begin <= last->end;
  continues ? void(last->end = std::max(last->end, run.end)) : runs.push_back(run);
}

void CoreMemory::check_fenced(const std::vector<Run>& stores, const Run& run, std::string_view fence) const {
  for (const Run& store : stores) {
    if (store.end <= run.begin || run.end <= store.begin) continue;
    fault(launch_, core_, run.line,
          concat("this ", verb(run.use), ' ', run.storage->name, " while the store at ", line_name(launch_, store.line),
                 " may be unfinished\nhelp: put T.simd.mem_bar(\"", fence, "\") between them"));
  }
}

long CoreMemory::access(const void* address, long bytes, tw_use use, int line) {
  const uintptr_t begin = number(address);
  const auto holds = [&](const TensorSpan& span) {
    return span.begin <= begin && begin + (use == tw_loads_lanes ? 1 : bytes) <= span.end;
  };
  if (latest_ >= spans_.size() || !holds(spans_[latest_]))
    latest_ = std::find_if(spans_.begin(), spans_.end(), holds) - spans_.begin();
  if (latest_ == spans_.size())
    fault(launch_, core_, line, concat("this access of ", bytes, " bytes does not lie within a tile or a tensor"));

  const TensorSpan& span = spans_[latest_];
  const Use kind = use == tw_updates_atomically                 ? Use::Atomic
                   : use == tw_writes || use == tw_stores_lanes ? Use::Write
                                                                : Use::Read;
  const Run run{begin, std::min(begin + bytes, span.end), kind, line, span.storage.get()};
  if (use == tw_loads_lanes) check_fenced(unfenced_for_loads_, run, "VST_VLD");
  if (use == tw_stores_lanes) {
    check_fenced(unfenced_for_stores_, run, "VST_VST");
    add(unfenced_for_loads_, run);
    add(unfenced_for_stores_, run);
  }
  if (span.storage->memory != ir::Memory::Global || kind != Use::Read || launch_.kernel.written.contains(span.storage))
    add(pending_, run);
  return static_cast<long>(run.end - run.begin);
}

void CoreMemory::check_aligned(const void* address, int line) const {
  const auto offset = static_cast<int64_t>(number(address) - number(bytes_.data()));
  if (offset % block_bytes == 0) return;
  fault(launch_, core_, line,
        concat("this address is ", floor_mod(offset, block_bytes), " bytes past a multiple of 32 in UB"));
}

void CoreMemory::check_reach(const void* base, const void* address, int line) const {
  const auto holds_both = [&](const TensorSpan& span) {
    return span.begin <= number(base) && number(address) < span.end;
  };
  if (std::none_of(spans_.begin(), spans_.end(), holds_both))
    fault(launch_, core_, line, "an active lane lies past the end of its tile");
}

void CoreMemory::fence(bool loads, bool stores) {
  if (loads) unfenced_for_loads_.clear();
  if (stores) unfenced_for_stores_.clear();
}

// A load writes on to the next 32 bytes: after each row, or only after the last if they are packed.
void CoreMemory::transfer(const tw_transfer& transfer, int line) {
  check_aligned(transfer.tile, line);
  const bool is_packed = transfer.tile_stride == transfer.length;
  if (transfer.rows > most_rows || (transfer.rows > 1 && !is_packed && transfer.tile_stride % block_bytes != 0)) {
    fault(launch_, core_, line, "a transfer has at most 4095 rows, which are packed or a multiple of 32 bytes apart");
  }
  for (long row = 0; row < transfer.rows; ++row) {
    char* near = transfer.tile + row * transfer.tile_stride;
    char* far = transfer.tensor + row * transfer.tensor_stride;
    const bool runs_on = transfer.loads && (!is_packed || row + 1 == transfer.rows);
    const long more = runs_on ? floor_mod(ub() - near - transfer.length, block_bytes) : 0;
    access(near, transfer.length + more, transfer.loads ? tw_writes : tw_reads, line);
    access(far, transfer.length, transfer.loads ? tw_reads : tw_writes, line);
    std::memcpy(transfer.loads ? near : far, transfer.loads ? far : near, transfer.length);
    for (long byte = 0; byte < more; ++byte) {
      near[transfer.length + byte] =
          transfer.pad_bytes > 0 ? static_cast<char>(transfer.pad >> byte % transfer.pad_bytes * 8) : junk;
    }
  }
}

void CoreMemory::commit(Event event, const Clock& clock) {
  // Threads take turns, so neighbouring accesses come far apart.
  std::sort(pending_.begin(), pending_.end(), [](const Run& a, const Run& b) {
    return a.line != b.line ? a.line < b.line : a.use != b.use ? a.use < b.use : a.begin < b.begin;
  });
  std::vector<Run> runs;
  for (const Run& run : pending_) add(runs, run);
  pending_.clear();
  for (const Run& run : runs) {
    event.line = run.line;
    History& history = run.storage->memory == ir::Memory::Global ? global_ : local_;
    const auto earlier = history.record(run.begin, run.end, {event, run.use}, clock);
    if (!earlier) continue;
    const Event& other = earlier->event;
    const std::string_view help =
        other.core != core_        ? "arrive at a cross-core flag after the first, and wait for it before the second"
        : other.pipe == event.pipe ? "put T.ascend_pipe_barrier between them"
                                   : "set a flag after the first, and wait for it before the second";
    fault(launch_, core_, run.line,
          concat(pipe_name(event.pipe), ' ', verb(run.use), ' ', run.storage->name, " while ", pipe_name(other.pipe),
                 other.core != core_ ? concat(" of core ", other.core) : "", ' ', verb(earlier->use), " it at ",
                 line_name(launch_, other.line), ", which is a race\nhelp: ", help));
  }
}

}  // namespace tilewright::ascend
