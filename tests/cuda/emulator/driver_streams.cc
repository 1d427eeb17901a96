// The driver's calls for streams and events.

#include "machine.h"

using namespace braze::emulator;

namespace {

struct Event {
  int card;
  Record recorded = std::make_shared<Record::element_type>();
};

auto& events() {
  static auto* const handles = new Handles<CUevent, Event>("event");
  return *handles;
}

}  // namespace

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return call([&] {
    require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "the flags are unknown");
    Stream& stream = healthy_context().create_stream(/*is_blocking=*/flags == CU_STREAM_DEFAULT);
    result(handle) = machine().streams.add(&stream);
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return releasing_call([&] {
    check_owner(machine().streams[handle]->card, "stream");
    Stream& stream = *machine().streams.remove(handle);
    stream.is_destroyed = true;
    stream.capture.reset();
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call([&] {
    ++machine().counts.synchronizations;
    healthy_context().wait_for(find_stream(stream));
  });
}

CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
  return call([&] {
    Stream& stream = find_stream(handle);
    stream.forbid_capture();
    result(id) = stream.id;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return call([&] { result(event) = events().add({healthy_context().card()}); });
}

CUresult cuEventDestroy(CUevent event) {
  return releasing_call([&] { events().remove(event); });
}

// A card lets events fork and join a capture. That is not emulated.

CUresult cuEventRecordWithFlags(CUevent event, CUstream handle, unsigned flags) {
  return call([&] {
    check_owner(events()[event].card, "event");
    Stream& stream = find_stream(handle);
    if (flags == CU_EVENT_RECORD_EXTERNAL) {
      require(stream.capture.has_value(), CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
      return stream.capture->events.push_back(events()[event].recorded);
    }
    stream.forbid_capture();
    healthy_context().enqueue(stream, [] {});
    *events()[event].recorded = stream.last;
  });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return cuEventRecordWithFlags(event, handle, CU_EVENT_RECORD_DEFAULT);
}

CUresult cuEventQuery(CUevent event) {
  return call([&] {
    healthy_context().forbid_unsafe_call();
    const std::shared_ptr<QueuedWork>& last = *events()[event].recorded;
    require(!last || !last->work, CUDA_ERROR_NOT_READY, "the work has not run");
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return call([&] {
    ++machine().counts.synchronizations;
    healthy_context().forbid_unsafe_call();
    current_context().wait_for(*events()[event].recorded);
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
  return call([&] {
    Stream& stream = find_stream(handle);
    stream.forbid_capture();
    healthy_context().enqueue(stream, [] {}, *events()[event].recorded);
  });
}
