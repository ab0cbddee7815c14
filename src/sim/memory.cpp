#include "sim/memory.h"

#include <algorithm>
#include <utility>

#include "sim/arithmetic.h"
#include "sim/reports.h"

namespace tilewright::sim {
namespace {

using ir::Memory;

// Unwritten data starts its travels at the first read of it.
void start_trace(Datum& datum, const Site& site, int thread, int64_t offset) {
  datum.origin = {site.number, static_cast<uint32_t>(thread),
                  static_cast<uint32_t>(2 * offset + std::countr_zero(datum.unknown) / 4)};
}

inline Datum traced(Datum datum, const Site& site, int thread, int64_t offset) {
  if (datum.unknown != 0 && datum.origin.site == 0) start_trace(datum, site, thread, offset);
  return datum;
}

Datum fetched(Datum datum, const Request& request, int64_t offset) {
  datum.unknown &= request.mask();
  return traced(datum, request.site, request.thread, offset);
}

// What memory holds once a write of half a byte has joined the other half.
Datum merged(const Request& request, const Bytes& memory, int64_t at, const Datum& datum) {
  if (std::popcount(request.nibbles) > 1) return datum;
  const Datum old = memory.read(at, 1);
  const uint64_t mask = request.mask();
  return {(old.bits & ~mask) | (datum.bits & mask), (old.unknown & ~mask) | (datum.unknown & mask),
          (datum.unknown & mask) != 0 ? datum.origin : old.origin};
}

// The elements of a write that store what is there. They count singly, as the compiler may have joined them.
Nibbles unchanged_by(const Request& request, const Bytes& memory, int64_t at, const Datum& datum) {
  const uint64_t changes = (load_bits(memory.data() + at, request.size) ^ datum.bits) & request.mask();
  if (changes == 0) return request.nibbles;
  const int size = request.site.element_bytes;
  Nibbles result = 0;
  for (int byte = 0; byte < request.size; byte += size) {
    if ((changes >> 8 * byte & mask_of_bytes(size)) == 0) result |= ((1U << 2 * size) - 1) << 2 * byte;
  }
  return result;
}

History::Word& word_at(const Request& request, int64_t word) {
  Block& block = request.block;
  return request.site.memory == Memory::Shared ? block.shared_words[word] : block.global_words[word >> 5][word & 31];
}

// Calls `visit(word, nibbles)` for the one or two words that a request touches.
template <class Visit>
void for_each_word(const Request& request, Visit visit) {
  Nibbles nibbles = request.nibbles << 2 * (request.address & 3);
  for (int64_t word = request.address >> 2; nibbles != 0; ++word, nibbles >>= 8)
    visit(word, static_cast<uint8_t>(nibbles));
}

Stamp starting_stamp(const Request& request, Use use) {
  const Warp& warp = request.warp();
  const Route route = request.site.route;
  if (route == Route::Wgmma) return {warp.wgmmas.started, 1, static_cast<uint16_t>(request.block.wgmma_agent(warp))};
  const bool immediate = route == Route::Thread || (request.site.memory == Memory::Global && !writes(use));
  return stamp_of(request.thread, immediate ? warp.clocks.now() : in_flight);
}

// Checks an access against the block's others. Returns whether the block has written all of it.
bool record(const Request& request, Use use, Nibbles unchanged) {
  Block& block = request.block;
  if (!block.settings.checks_order()) return false;
  const Site& site = request.site;
  const bool by_engine = site.route >= Route::BulkCopy && site.memory == Memory::Shared;
  const Observer observer{request.warp().clocks.of(request.lane()), request.thread};
  const Stamp stamp = starting_stamp(request, use);
  bool follows_write = true;
  unchanged <<= 2 * (request.address & 3);
  for_each_word(request, [&](int64_t word, uint8_t nibbles) {
    const auto verdict = block.history.record(word_at(request, word), {stamp, site.number, use, nibbles, by_engine},
                                              observer, unchanged & nibbles);
    unchanged >>= 8;
    if (verdict.conflict) report_conflict(request, use, word * 4, *verdict.conflict);
    follows_write &= verdict.follows_write;
  });
  return follows_write;
}

// An ordinary access to a register that some wgmma uses.
void touch_register(const Request& request, Use use) {
  WgmmaQueue& queue = request.warp().wgmmas;
  for_each_word(request, [&](int64_t word, uint8_t /*nibbles*/) {
    RegisterUse& state = queue.registers[word];
    if (state.wgmma > queue.finished && (writes(use) || state.accumulator_start >= 0)) {
      report_unawaited(request, use, *state.wgmma_site);
    }
    state.access_fenced = false;
    state.write_fenced &= !writes(use);
    state.access_site = &request.site;
  });
}

bool is_touched(const Site& site) { return site.area->feeds_wgmma && site.route == Route::Thread; }

// Tiles that share bytes do not share contents: one finds the other's data unwritten.
bool has_other_tenant(const Request& request) {
  const uint16_t tenant = request.site.area->tenant;
  const std::vector<uint16_t>& tenants = request.block.tenants;
  return tenant != 0 &&
         (tenants[request.address / 4] != tenant || tenants[(request.address + request.size - 1) / 4] != tenant);
}

Datum fetch_shared(const Request& request) {
  Datum datum = request.block.shared.read(request.address, request.size);
  if (has_other_tenant(request)) datum = {datum.bits, mask_of_bytes(request.size)};
  return fetched(datum, request, request.address - request.site.area->offset);
}

void put_shared(const Request& request, const Datum& datum) {
  Block& block = request.block;
  if (const uint16_t tenant = request.site.area->tenant; tenant != 0) {
    for_each_word(request, [&](int64_t word, uint8_t /*nibbles*/) {
      if (std::exchange(block.tenants[word], tenant) != tenant) block.shared.forget(word * 4, 4);
    });
  }
  const Datum whole = merged(request, block.shared, request.address, datum);
  block.progress += block.shared.holds(request.address, request.size, whole.bits) ? 0 : 1;
  block.shared.write(request.address, request.size, whole);
}

// Global memory at one address, with other blocks kept out while this lives.
class GlobalCell {
 public:
  explicit GlobalCell(const Request& request)
      : request_(request),
        launch_(request.block.launch),
        tensor_(tensor_at(launch_.call, request.site, request.address)),
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        outside_(Bytes::borrow(reinterpret_cast<void*>(request.address))),
        memory_(tensor_ != nullptr ? tensor_->memory : outside_),
        offset_(tensor_ != nullptr ? request.address - tensor_->address() : 0) {
    if (tensor_ != nullptr ? launch_.may_change[tensor_ - launch_.call.tensors.data()] : launch_.may_change.back()) {
      lock_ = std::unique_lock(launch_.history.mutex_for(request.address));
    }
  }

  Datum fetch() const { return fetched(memory_.read(offset_, request_.size), request_, offset_); }
  Nibbles unchanged(const Datum& datum) const { return unchanged_by(request_, memory_, offset_, datum); }

  void put(const Datum& datum) {
    if ((datum.unknown & request_.mask()) != 0 && (tensor_ == nullptr || !tensor_->is_scratch)) {
      report_unwritten_output(request_, datum);
    }
    const Datum whole = merged(request_, memory_, offset_, datum);
    request_.block.progress += memory_.holds(offset_, request_.size, whole.bits) ? 0 : 1;
    memory_.write(offset_, request_.size, whole);
  }

  void check(Use use, Nibbles unchanged) {
    Block& block = request_.block;
    if (!lock_ || !block.settings.checks_order()) return;
    const bool follows_write = record(request_, use, unchanged);
    const bool never_awaited = writes(use) && request_.site.route == Route::BulkCopy;
    const BlockAccess access{static_cast<uint32_t>(request_.warp().block),
                             never_awaited ? in_flight : block.horizon.epoch, request_.site.number,
                             static_cast<uint32_t>(request_.thread), use};
    if (!writes(use) && follows_write) unchanged = request_.nibbles;
    if (const auto race =
            launch_.history.record(request_.address, request_.nibbles, access, block.horizon, unchanged)) {
      report_conflict(request_.narrowed(race->nibbles), use, race->earlier);
    }
  }

 private:
  const Request& request_;
  Launch& launch_;
  Tensor* tensor_;
  Bytes outside_;
  Bytes& memory_;
  int64_t offset_;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace

Datum read(const Request& request, Use use) {
  const Site& site = request.site;
  if (request.address == nowhere) return {mask_of_bytes(request.size)};
  if (site.memory == Memory::Local) {
    if (is_touched(site)) touch_register(request, use);
    const Datum datum =
        request.warp().registers.read(Warp::register_address(request.address, request.lane()), request.size);
    return traced(datum, site, request.thread, request.address - site.area->offset);
  }
  if (site.memory == Memory::Shared) {
    record(request, use, 0);
    return fetch_shared(request);
  }
  GlobalCell cell(request);
  cell.check(use, 0);
  return cell.fetch();
}

void write(const Request& request, const Datum& datum, Use use) {
  if (request.address == nowhere) return;
  if (request.site.memory == Memory::Local) {
    if (is_touched(request.site)) touch_register(request, use);
    Bytes& registers = request.warp().registers;
    const int64_t at = Warp::register_address(request.address, request.lane());
    request.block.progress += registers.holds(at, request.size, datum.bits) ? 0 : 1;
    registers.write(at, request.size, datum);
  } else if (request.site.memory == Memory::Shared) {
    const bool may_repeat = use == Use::Write && !has_other_tenant(request);
    record(request, use, may_repeat ? unchanged_by(request, request.block.shared, request.address, datum) : 0);
    put_shared(request, datum);
  } else {
    GlobalCell cell(request);
    cell.check(use, use == Use::Write ? cell.unchanged(datum) : 0);
    cell.put(datum);
  }
}

Datum update(const Request& request, ir::Combiner combiner, DType type, const Datum& value) {
  if (request.address == nowhere) return {};
  if (request.site.memory == Memory::Shared) {
    record(request, Use::AtomicWrite, 0);
    const Datum old = fetch_shared(request);
    put_shared(request, combine(combiner, type, old, value));
    return old;
  }
  GlobalCell cell(request);
  cell.check(Use::AtomicWrite, 0);
  const Datum old = cell.fetch();
  cell.put(combine(combiner, type, old, value));
  return old;
}

void read_all(const Step& step, const Located& place, int size, Value& value, int64_t offset) {
  const Site& site = *place.site;
  const int leader = first(step.lanes);
  if (site.memory == Memory::Local && place.uniform && place.addresses[leader] != nowhere) {
    const int64_t address = place.addresses[leader] + offset;
    if (is_touched(site)) touch_register(place.request(step, leader, size, offset), Use::Read);
    for (int lane : Each{step.lanes}) {
      const Datum datum = step.warp.registers.read(Warp::register_address(address, lane), size);
      value.set(lane, traced(datum, site, step.warp.thread(lane), address - site.area->offset));
    }
    return;
  }
  for (int lane : Each{step.lanes}) value.set(lane, read(place.request(step, lane, size, offset)));
}

void write_all(const Step& step, const Located& place, int size, const Value& value, int64_t offset) {
  const Site& site = *place.site;
  const int leader = first(step.lanes);
  if (site.memory == Memory::Local && place.uniform && place.addresses[leader] != nowhere) {
    const int64_t address = place.addresses[leader] + offset;
    if (is_touched(site)) touch_register(place.request(step, leader, size, offset), Use::Write);
    bool same = true;
    for (int lane : Each{step.lanes}) {
      const int64_t at = Warp::register_address(address, lane);
      same = same && step.warp.registers.holds(at, size, value[lane]);
      step.warp.registers.write(at, size, value.get(lane));
    }
    step.block.progress += same ? 0 : 1;
    return;
  }
  for (int lane : Each{step.lanes}) write(place.request(step, lane, size, offset), value.get(lane));
}

void claim(const Request& request) { record(request, Use::Write, 0); }

void land(const Request& request, const Datum& datum, const Stamp& completion) {
  put_shared(request, datum);
  settle(request, Use::Write, completion);
}

void settle(const Request& request, Use use, const Stamp& completion) {
  for_each_word(request, [&](int64_t word, uint8_t nibbles) {
    const Access access{stamp_of(request.thread, in_flight), request.site.number, use, nibbles};
    request.block.history.settle(word_at(request, word), access, completion);
  });
}

}  // namespace tilewright::sim
