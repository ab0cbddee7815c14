#include "ascend/model/memory.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "support/numbers.h"
#include "support/text.h"

namespace tilewright::ascend {
namespace {

using Use = History::Use;

uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }
std::string_view verb(Use use) { return use == Use::Read ? "reads" : use == Use::Write ? "writes" : "updates"; }

constexpr auto worse = [](char a, char b) { return std::max(a, b); };

uint64_t scrambled(uint64_t x) {
  x *= 0x9e3779b97f4a7c15;
  x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
  return x ^ x >> 32;
}

}  // namespace

BlockMemory::BlockMemory(const Launch& launch, History& global)
    : launch_(launch), spans_(launch.tensors), versions_(launch.trial.junk), global_(global) {
  const CoreKernel& kernel = launch.kernel;
  const int vector_cores = kernel.cores.is_mixed() ? 2 : 1;
  bytes_.assign(
      std::accumulate(kernel.used.begin(), kernel.used.end(), (vector_cores - 1) * kernel.bytes_in(Space::UB)),
      launch.trial.junk);
  undefined_.assign(bytes_.size(), holds_junk);
  for (const Allotment& tile : kernel.tiles) {
    for (int core = 0; core < (tile.space == Space::UB ? vector_cores : 1); ++core) add_span(tile, core);
  }
  lasting_spans_ = spans_.size();
}

void BlockMemory::add_span(const Allotment& tile, int vector_core) {
  const char* start = start_of(tile.space, vector_core) + tile.offset;
  spans_.push_back(
      {tile.storage, number(start), number(start) + tile.bytes, undefined_.data() + (start - bytes_.data())});
}

void BlockMemory::lend(const Allotment& scratch) {
  add_span(scratch, core_.part);
  std::memset(start_of(Space::UB, core_.part) + scratch.offset, launch_.trial.junk, scratch.bytes);
  std::memset(spans_.back().undefined, holds_junk, scratch.bytes);
}

char* BlockMemory::start_of(Space space, int vector_core) {
  const auto& used = launch_.kernel.used;
  if (space == Space::UB) return bytes_.data() + vector_core * used[0];
  return bytes_.data() + bytes_.size() -
         std::accumulate(used.begin() + static_cast<int>(space), used.end(), int64_t{0});
}

void BlockMemory::attend(CoreId core, tw_machine& machine) {
  core_ = core;
  machine.block = core.block;
  machine.part = core.part;
  machine.junk = launch_.trial.junk;
  machine.ub_bytes = launch_.kernel.bytes_in(Space::UB);
  for (int space = 0; space < tile_spaces; ++space)
    machine.spaces[space] = start_of(static_cast<Space>(space), core.part % 2);
}

void BlockMemory::add(std::vector<Run>& runs, const Run& run) {
  Run* last = runs.empty() ? nullptr : &runs.back();
  const bool continues = last && last->use == run.use && last->line == run.line && last->span == run.span &&
                         last->begin <= run.begin && run.begin <= last->end;
  continues ? void(last->end = std::max(last->end, run.end)) : runs.push_back(run);
}

void BlockMemory::check_fenced(const std::vector<Run>& stores, const Run& run, std::string_view fence) const {
  for (const Run& store : stores) {
    if (store.end <= run.begin || run.end <= store.begin) continue;
    fault(launch_, core_, run.line,
          concat("this ", verb(run.use), ' ', run.span->storage->name, " while the store at ",
                 line_name(launch_, store.line), " may be unfinished\nhelp: put T.simd.mem_bar(\"", fence,
                 "\") between them"));
  }
}

char* BlockMemory::undefined_at(const Run& run) {
  return run.span->undefined ? run.span->undefined + (run.begin - run.span->begin) : nullptr;
}

// The sum is the same however a range of bytes is cut up, and wherever its tile or tensor lies.
void BlockMemory::trace(const Run& run) const {
  const bool is_tile = run.span->storage->memory != ir::Memory::Global;
  const uintptr_t origin = is_tile ? number(bytes_.data()) : run.span->begin - scrambled(run.span - spans_.data() + 1);
  launch_.trial.traces[run.line] += scrambled(run.end - origin) - scrambled(run.begin - origin);
}

void BlockMemory::note_read_of(char undefined, const Run& run) const {
  const char* first = undefined_at(run);
  if (!first) return;
  const char worst = std::accumulate(first, first + (run.end - run.begin), holds_value, worse);
  if (worst < undefined) return;
  UndefinedRead& read = launch_.trial.undefined_reads.try_emplace(run.line, run.span->storage.get()).first->second;
  if (worst == holds_stale && rounds_->contains(run.span->storage.get())) read = {run.span->storage.get(), true};
}

long BlockMemory::access(const void* address, long bytes, tw_use use, int line) {
  if (use == tw_loads_lanes && !span_of(address, 1)) return launch_.trial.undefined_reads.try_emplace(line), 0;
  const Run run = note(address, bytes, use, line);
  const auto found = static_cast<long>(run.end - run.begin);
  char* undefined = undefined_at(run);
  if (run.use != Use::Write) note_read_of(found < bytes ? holds_value : holds_junk, run);
  if (undefined && run.use != Use::Read) std::memset(undefined, holds_value, found);
  return found;
}

const TensorSpan* BlockMemory::span_of(const void* address, long bytes) {
  const auto holds = [&](const TensorSpan& span) {
    return span.begin <= number(address) && number(address) + bytes <= span.end;
  };
  if (latest_ >= spans_.size() || !holds(spans_[latest_]))
    latest_ = std::find_if(spans_.begin(), spans_.end(), holds) - spans_.begin();
  return latest_ < spans_.size() ? &spans_[latest_] : nullptr;
}

BlockMemory::Run BlockMemory::note(const void* address, long bytes, tw_use use, int line) {
  const TensorSpan* span = span_of(address, use == tw_loads_lanes ? 1 : bytes);
  if (!span)
    fault(launch_, core_, line, concat("this access of ", bytes, " bytes does not lie within a tile or a tensor"));

  const Use kind = use == tw_updates_atomically                 ? Use::Atomic
                   : use == tw_writes || use == tw_stores_lanes ? Use::Write
                                                                : Use::Read;
  const Run run{number(address), std::min(number(address) + bytes, span->end), kind, line, span};
  if (use == tw_loads_lanes) check_fenced(unfenced_for_loads_, run, "VST_VLD");
  if (use == tw_stores_lanes) {
    check_fenced(unfenced_for_stores_, run, "VST_VST");
    add(unfenced_for_loads_, run);
    add(unfenced_for_stores_, run);
  }
  if (const auto round = rounds_->find(span->storage.get()); round != rounds_->end()) {
    char* start = bytes_.data() + (run.begin - number(bytes_.data()));
    versions_.prepare(*span, start, static_cast<long>(run.end - run.begin), kind, round->second);
  }
  span->undefined ? add(pending_, run) : trace(run);  // what nothing writes is in no race
  return run;
}

void BlockMemory::check_aligned(const void* address, long unit, int line) const {
  const auto offset = static_cast<int64_t>(number(address) - number(bytes_.data()));
  if (offset % unit == 0) return;
  fault(launch_, core_, line, concat("this address is ", floor_mod(offset, unit), " bytes past a multiple of ", unit));
}

void BlockMemory::check_reach(const void* base, const void* address, int line) const {
  const auto holds_both = [&](const TensorSpan& span) {
    return span.begin <= number(base) && number(address) < span.end;
  };
  if (std::none_of(spans_.begin(), spans_.end(), holds_both))
    fault(launch_, core_, line, "an active lane lies past the end of its tile");
}

void BlockMemory::fence(bool loads, bool stores) {
  if (loads) unfenced_for_loads_.clear();
  if (stores) unfenced_for_stores_.clear();
}

void BlockMemory::end_function(const Event& event, const Clock& clock) {
  commit(event, clock);
  fence(true, true);
  spans_.resize(lasting_spans_);
}

// A load writes on to the next 32 bytes: after each row, or only after the last if they are packed.
void BlockMemory::transfer(const tw_transfer& transfer, int line) {
  check_aligned(transfer.tile, block_bytes, line);
  const bool is_packed = transfer.tile_stride == transfer.length;
  if (transfer.rows > most_rows || (transfer.rows > 1 && !is_packed && transfer.tile_stride % block_bytes != 0)) {
    fault(launch_, core_, line, "a transfer has at most 4095 rows, which are packed or a multiple of 32 bytes apart");
  }
  for (long row = 0; row < transfer.rows; ++row) {
    char* near = transfer.tile + row * transfer.tile_stride;
    char* far = transfer.tensor + row * transfer.tensor_stride;
    const bool runs_on = transfer.loads && (!is_packed || row + 1 == transfer.rows);
    const long more = runs_on ? floor_mod(bytes_.data() - near - transfer.length, block_bytes) : 0;
    const auto [to, from] = transfer.loads ? std::pair(near, far) : std::pair(far, near);
    char* undefined =
        undefined_at(note(to, transfer.length + more, transfer.combine ? tw_updates_atomically : tw_writes, line));
    const Run source = note(from, transfer.length, tw_reads, line);
    const char* was_undefined = undefined_at(source);
    note_read_of(holds_stale, source);
    if (transfer.combine) {
      transfer.combine(to, from, transfer.length);
      std::transform(undefined, undefined + transfer.length, was_undefined, undefined, worse);
      continue;
    }
    std::memcpy(to, from, transfer.length);
    was_undefined ? std::memcpy(undefined, was_undefined, transfer.length)
                  : std::memset(undefined, holds_value, transfer.length);

    const bool pads = transfer.pad_bytes > 0;
    std::memset(undefined + transfer.length, pads ? holds_value : holds_junk, more);
    for (long byte = 0; byte < more; ++byte)
      to[transfer.length + byte] =
          pads ? static_cast<char>(transfer.pad >> byte % transfer.pad_bytes * 8) : launch_.trial.junk;
  }
}

void BlockMemory::commit(Event event, const Clock& clock) {
  // Threads take turns, so neighbouring accesses come far apart.
  std::sort(pending_.begin(), pending_.end(), [](const Run& a, const Run& b) {
    return a.line != b.line ? a.line < b.line : a.use != b.use ? a.use < b.use : a.begin < b.begin;
  });
  std::vector<Run> runs;
  for (const Run& run : pending_) add(runs, run);
  pending_.clear();
  for (const Run& run : runs) {
    trace(run);
    event.line = run.line;
    History& history = run.span->storage->memory == ir::Memory::Global ? global_ : local_;
    const auto earlier = history.record(run.begin, run.end, {event, run.use}, clock);
    if (!earlier) continue;
    const Event& other = earlier->event;
    const std::string_view help =
        other.core != core_        ? "arrive at a cross-core flag after the first, and wait for it before the second"
        : other.pipe == event.pipe ? "put T.ascend_pipe_barrier between them"
                                   : "set a flag after the first, and wait for it before the second";
    fault(launch_, core_, run.line,
          concat(name_of(event.pipe), ' ', verb(run.use), ' ', run.span->storage->name, " while ", name_of(other.pipe),
                 other.core != core_ ? " of " + core_name(launch_, other.core) : "", ' ', verb(earlier->use), " it at ",
                 line_name(launch_, other.line), ", which is a race\nhelp: ", help));
  }
}

}  // namespace tilewright::ascend
