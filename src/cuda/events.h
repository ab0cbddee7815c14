// What timing on a GPU needs, for programs that have no framework to provide it.
#pragma once

#include "cuda/api.h"
#include "support/function_ref.h"

namespace tilewright::cuda {

class Event {
 public:
  explicit Event(int device);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void record(Handle stream) const;
  void synchronize() const;
  // Waits for `later`.
  double milliseconds_until(const Event& later) const;

 private:
  int device_;
  Handle handle_ = nullptr;
};

// A batch of launches that is captured once and replayed with no work on the host.
class Graph {
 public:
  // Captures all that `enqueue` puts on the stream that it is given.
  Graph(int device, FunctionRef<void(Handle stream)> enqueue);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  void launch(Handle stream) const;

 private:
  int device_;
  Handle handle_ = nullptr;
};

}  // namespace tilewright::cuda
