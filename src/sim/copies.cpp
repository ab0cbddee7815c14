#include "sim/copies.h"

#include <algorithm>
#include <utility>

#include "sim/actions.h"
#include "sim/evaluate.h"
#include "sim/reports.h"
#include "support/text.h"

namespace tilewright::sim {
namespace {

using Queues = std::unique_ptr<std::array<CopyQueue, warp_size>>;

CopyQueue& queue_of(Queues& queues, int lane) {
  if (!queues) queues = std::make_unique<Queues::element_type>();
  return (*queues)[lane];
}

void start(CopyQueue& queue, Copy copy) {
  copy.group = queue.commits;
  ++queue.started;
  queue.copies.push_back(std::move(copy));
}

void finish_store(Block& block, const Copy& copy, Time time) {
  // A persistent block awaits it in its next turn.
  Warp& warp = block.warps[copy.thread / warp_size];
  const int64_t present = std::exchange(warp.block, copy.block);
  for (const Piece& piece : copy.pieces) {
    settle({block, *copy.from, copy.thread, piece.source, piece.size}, Use::Read, stamp_of(copy.thread, time));
    const Request request{block, *copy.to, copy.thread, piece.address, piece.size};
    if (copy.adds) {
      update(request, ir::Combiner::Sum, copy.to->buffer->type, piece.datum);
    } else {
      write(request, piece.datum);
    }
  }
  warp.block = present;
}

uint64_t nearest_tf32(uint64_t bits) {
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return (is_nan ? bits | 0x400000 : bits + 0xFFF + (bits >> 13 & 1)) & ~uint64_t{0x1FFF};
}

// One thread's bulk copy. The box lies in shared memory row after row, before the swizzle.
class BoxCopy {
 public:
  BoxCopy(const Step& step, int lane)
      : step_(step.with(only(lane))),
        lane_(lane),
        statement_(step.statement<ir::BulkCopy>()),
        map_(step.block.launch.maps.at(statement_.map)),
        shared_(*step.instruction.places[0].site),
        global_(*step.instruction.places[1].site),
        size_(global_.element_bytes) {
    for (const Node& node : step.instruction.operands) {
      Value room;
      corner_.push_back(evaluate_known(step_, node, room, "an address").integer(lane));
    }
    require(corner_.size() == map_.shape.size() && global_.area->tensor >= 0,
            "a bulk copy does not fit its tensor map");
    check_corner();
  }

  Copy start() {
    const std::vector<int64_t>& box = map_.map.box;
    Copy copy{loads() ? &shared_ : &global_, loads() ? &global_ : &shared_, step_.warp.thread(lane_), step_.warp.block};
    copy.adds = statement_.add;
    copy.bytes = size_;
    for (const int64_t extent : box) copy.bytes *= extent;
    const int64_t start = locate(step_, 0, copy.bytes, 128).addresses[lane_];
    if (start == nowhere) return copy;

    const int64_t row_bytes = box.back() * size_;
    for (int64_t row = 0; row < copy.bytes / row_bytes; ++row) {
      const std::optional<int64_t> row_start = row_address(row);
      for (int64_t byte = 0; byte < row_bytes;) {
        const int64_t offset = corner_.back() * size_ + byte;
        const int64_t room = map_.shape.back() * size_ - offset;
        const bool inside = row_start && offset >= 0 && room > 0;
        const int size = byte % 8 == 0 && !copy.adds && !map_.map.rounds_to_tf32 && (!inside || room >= 8) ? 8 : size_;
        add_piece(copy, swizzled(start + row * row_bytes + byte, map_.map.swizzle_bytes),
                  inside ? *row_start + offset : nowhere, size);
        byte += size;
      }
    }
    return copy;
  }

 private:
  bool loads() const { return statement_.barrier.has_value(); }

  void check_corner() const {
    const auto refuse = [&](std::string_view problem) {
      report(step_, concat("a bulk copy at ", global_.buffer->name, "[", join(corner_), "] ", problem, "\nin ",
                           who(step_.block, step_.warp, step_.lanes)));
    };
    if (corner_.back() * size_ % 16 != 0) refuse("is misaligned: its rows must start at multiples of 16 bytes");
    if (!loads() && *std::min_element(corner_.begin(), corner_.end()) < 0) refuse("stores at a negative index");
  }

  // Of column 0 in the tensor, if the tensor has this row of the box.
  std::optional<int64_t> row_address(int64_t row) const {
    int64_t address = step_.block.launch.call.tensors[global_.area->tensor].address();
    for (size_t axis = corner_.size() - 1; axis-- > 0;) {
      const int64_t index = corner_[axis] + row % map_.map.box[axis];
      if (index < 0 || index >= map_.shape[axis]) return {};
      address += index * map_.strides[axis];
      row /= map_.map.box[axis];
    }
    return address;
  }

  void add_piece(Copy& copy, int64_t shared_address, int64_t global_address, int size) const {
    const Tensor& tensor = step_.block.launch.call.tensors[global_.area->tensor];
    require(global_address == nowhere || (tensor.holds(global_address) && tensor.holds(global_address + size - 1)),
            "a tensor map reaches outside its tensor");
    require(
        shared_address >= shared_.area->offset && shared_address + size <= shared_.area->offset + shared_.area->bytes,
        "a swizzle reaches outside its tile");
    const Request shared{step_.block, shared_, copy.thread, shared_address, size};
    if (loads()) {
      claim(shared);
      const Request global{step_.block, global_, copy.thread, global_address, size};
      Datum datum = global_address == nowhere ? Datum{} : read(global);
      if (map_.map.rounds_to_tf32) datum.bits = nearest_tf32(datum.bits);
      copy.pieces.push_back({shared_address, size, datum});
    } else if (global_address != nowhere) {
      copy.pieces.push_back({global_address, size, read(shared), shared_address});
    }
  }

  Step step_;
  int lane_;
  const ir::BulkCopy& statement_;
  const BoundMap& map_;
  const Site& shared_;
  const Site& global_;
  int size_;  // of an element
  std::vector<int64_t> corner_;
};

}  // namespace

void land(Block& block, const Copy& copy, const Stamp& completion) {
  for (const Piece& piece : copy.pieces) {
    land({block, *copy.to, copy.thread, piece.address, piece.size}, piece.datum, completion);
  }
}

void land_async_copies(Block& block, int thread, int64_t count, Time time) {
  CopyQueue& queue = queue_of(block.warps[thread / warp_size].async_copies, thread % warp_size);
  for (; queue.started - std::ssize(queue.copies) < count; queue.copies.pop_front()) {
    land(block, queue.copies.front(), stamp_of(thread, time));
  }
}

Outcome actions::async_copy(const Step& step) {
  const int bytes = step.statement<ir::AsyncCopy>().bytes;
  const int size = std::min(bytes, 8);
  Value room;
  const Lanes valid = evaluate_known(step, step.instruction.operands[0], room, "a branch").nonzero(step.lanes);
  const Located to = locate(step, 0, bytes);
  const Located from = valid != 0 ? locate(step.with(valid), 1, bytes) : Located{step.instruction.places[1].site};
  for (int lane : Each{step.lanes}) {
    Copy copy{to.site, from.site, step.warp.thread(lane), step.warp.block};
    for (int offset = 0; offset < bytes && to.addresses[lane] != nowhere; offset += size) {
      claim(to.request(step, lane, size, offset));
      copy.pieces.push_back(
          {to.at(lane, offset), size, has(valid, lane) ? read(from.request(step, lane, size, offset)) : Datum{}});
    }
    start(queue_of(step.warp.async_copies, lane), std::move(copy));
  }
  return done;
}

Outcome actions::bulk_copy(const Step& step) {
  for (int lane : Each{step.lanes}) {
    Copy copy = BoxCopy(step, lane).start();
    if (step.statement<ir::BulkCopy>().barrier) {
      mbarrier_at(step, locate(step.with(only(lane)), 2, 8), lane).loads.push_back(std::move(copy));
    } else {
      start(queue_of(step.warp.bulk_stores, lane), std::move(copy));
    }
  }
  ++step.block.progress;
  return done;
}

Outcome actions::commit(const Step& step) {
  Warp& warp = step.warp;
  const ir::Queue queue = step.statement<ir::Commit>().queue;
  if (queue == ir::Queue::Wgmma) {
    if (!gather_warp(step, "wgmma.commit_group")) return blocked;
    warp.wgmmas.groups.push_back(warp.wgmmas.started);
    return done;
  }
  for (int lane : Each{step.lanes}) {
    ++queue_of(queue == ir::Queue::AsyncCopy ? warp.async_copies : warp.bulk_stores, lane).commits;
  }
  return done;
}

Outcome actions::await(const Step& step) {
  const auto& await = step.statement<ir::Await>();
  if (await.queue == ir::Queue::Wgmma) return await_wgmmas(step, await.pending);
  const bool loads = await.queue == ir::Queue::AsyncCopy;
  const Time now = step.warp.clocks.now();
  for (int lane : Each{step.lanes}) {
    CopyQueue& queue = queue_of(loads ? step.warp.async_copies : step.warp.bulk_stores, lane);
    for (; !queue.copies.empty() && queue.copies.front().group < queue.commits - await.pending;
         queue.copies.pop_front()) {
      const Copy& copy = queue.copies.front();
      loads ? land(step.block, copy, stamp_of(copy.thread, now)) : finish_store(step.block, copy, now);
    }
  }
  return done;
}

Outcome actions::fence(const Step& step) {
  switch (step.statement<ir::Fence>().kind) {
    case ir::Fence::Kind::Wgmma: return fence_registers(step);
    case ir::Fence::Kind::AsyncProxy: step.warp.clocks.fence(step.lanes); break;
    case ir::Fence::Kind::BarrierInit: break;  // within one block, the barrier that follows it is enough
  }
  return done;
}

}  // namespace tilewright::sim
