#include "cuda/events.h"

#include "cuda/per_device.h"

namespace tilewright::cuda {

Event::Event(int device) : device_(device) {
  const UsingDevice scope(device);
  check(api().cuEventCreate(&handle_, 0), "make an event");
}

Event::~Event() {
  release_on(device_, [&] { api().cuEventDestroy(handle_); });
}

void Event::record(Handle stream) const {
  const UsingDevice scope(device_);
  check(api().cuEventRecord(handle_, stream), "record an event");
}

void Event::synchronize() const {
  const UsingDevice scope(device_);
  check(api().cuEventSynchronize(handle_), "wait for an event");
}

double Event::milliseconds_until(const Event& later) const {
  const UsingDevice scope(device_);
  later.synchronize();
  float milliseconds = 0;
  check(api().cuEventElapsedTime(&milliseconds, handle_, later.handle_), "time two events");
  return milliseconds;
}

Graph::Graph(int device, FunctionRef<void(Handle)> enqueue) : device_(device) {
  const UsingDevice scope(device);
  // The stream is kept, because memory that `enqueue` allocates will be freed on it.
  static PerDevice streams;
  const Handle stream = streams.get(device, [] {
    Handle made = nullptr;
    check(api().cuStreamCreate(&made, stream_non_blocking), "make a stream");
    return made;
  });

  check(api().cuStreamBeginCapture(stream, capture_mode_relaxed), "start to capture a graph");
  Handle graph = nullptr;
  try {
    enqueue(stream);
  } catch (...) {
    if (api().cuStreamEndCapture(stream, &graph) == 0) api().cuGraphDestroy(graph);
    throw;
  }
  check(api().cuStreamEndCapture(stream, &graph), "capture a graph");
  const Result result = api().cuGraphInstantiateWithFlags(&handle_, graph, graph_frees_on_launch);
  api().cuGraphDestroy(graph);
  check(result, "prepare a graph");
}

Graph::~Graph() {
  release_on(device_, [&] { api().cuGraphExecDestroy(handle_); });
}

void Graph::launch(Handle stream) const {
  const UsingDevice scope(device_);
  check(api().cuGraphLaunch(handle_, stream), "launch a graph");
}

}  // namespace tilewright::cuda
