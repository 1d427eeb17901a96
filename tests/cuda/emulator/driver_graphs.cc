// The driver's calls for stream capture and graphs.

#include "machine.h"

using namespace braze::emulator;

namespace {

struct Graph {
  int card;
  std::shared_ptr<const std::vector<Work>> nodes;
  std::vector<Record> events;
};

auto& graphs() {
  static auto* const handles = new Handles<CUgraph, Graph>("graph");
  return *handles;
}

auto& executable_graphs() {
  static auto* const handles = new Handles<CUgraphExec, Graph>("executable graph");
  return *handles;
}

}  // namespace

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call([&] {
    healthy_context();
    require(handle != nullptr && handle != CU_STREAM_LEGACY, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the legacy default stream cannot capture");
    Stream& stream = find_stream(handle);
    require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    stream.capture = {.mode = mode, .thread = std::this_thread::get_id()};
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call([&] {
    const std::optional<Capture>& capture = find_stream(handle).capture;
    result(status) = !capture                  ? CU_STREAM_CAPTURE_STATUS_NONE
                     : capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return guarded([&] {
    result(graph) = nullptr;
    Stream& stream = find_stream(handle);
    std::optional<Capture> capture = std::exchange(stream.capture, std::nullopt);
    count_call();  // Even a call that fails ends the capture.
    require(capture.has_value(), CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                capture->thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    require(!capture->is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "an earlier error spoiled the capture");
    *graph = graphs().add({stream.card,
                           std::make_shared<std::vector<Work>>(std::move(capture->recorded)),
                           capture->events});
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return guarded([&] { std::swap(result(mode), capture_mode()); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return releasing_call([&] { graphs().remove(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return call([&] {
    healthy_context();
    require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "the flags are not emulated");
    check_owner(graphs()[graph].card, "graph");
    result(executable) = executable_graphs().add(graphs()[graph]);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return call([&] {
    const Graph& graph = executable_graphs()[executable];
    check_owner(graph.card, "graph");
    Stream& stream = find_stream(handle);
    stream.forbid_capture();
    healthy_context().enqueue(stream, [nodes = graph.nodes] {
      for (const Work& node : *nodes) node();
    });
    for (const Record& event : graph.events) *event = stream.last;
    ++machine().counts.graph_launches;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return releasing_call([&] { executable_graphs().remove(executable); });
}
