#include "context.h"

namespace braze::emulator {
namespace {

bool is_pending(const std::shared_ptr<QueuedWork>& queued) { return queued && queued->work; }

}  // namespace

CUstreamCaptureMode& capture_mode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

void Stream::forbid_capture() {
  if (!capture) return;
  capture->is_invalidated = true;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this is not allowed while a stream is capturing");
}

Context::Context(int card) : card_(card) { create_stream(/*is_blocking=*/true); }

void Context::check_health() const {
  if (fault_) throw Failure(*fault_);
}

void Context::recover() {
  for (const Stream& stream : streams_) run(stream.last);
  fault_.reset();
}

Stream& Context::create_stream(bool is_blocking) {
  static unsigned long long last_id = 0;
  streams_.remove_if([](const Stream& old) { return old.is_destroyed && !is_pending(old.last); });
  return streams_.emplace_back(Stream{.card = card_, .id = ++last_id, .is_blocking = is_blocking});
}

Stream& Context::legacy_stream() {
  for (Stream& stream : streams_) {
    if (!stream.is_blocking || !stream.capture) continue;
    stream.capture->is_invalidated = true;
    fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
         "the legacy default stream would wait for a stream that is capturing");
  }
  return streams_.front();
}

Stream& Context::per_thread_stream() {
  Stream*& stream = per_thread_streams_[std::this_thread::get_id()];
  if (!stream) stream = &create_stream(/*is_blocking=*/true);
  return *stream;
}

void Context::enqueue(Stream& stream, Work work, std::shared_ptr<QueuedWork> prerequisite) {
  if (stream.capture) {
    require(!stream.capture->is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "an earlier error spoiled the capture");
    stream.capture->recorded.push_back(std::move(work));
    return;
  }
  QueuedWork queued = {std::move(work), {stream.last, std::move(prerequisite)}};
  if (&stream == &streams_.front()) {
    for (const Stream& other : streams_) {
      if (other.is_blocking) queued.prerequisites.push_back(other.last);
    }
  } else if (stream.is_blocking) {
    queued.prerequisites.push_back(streams_.front().last);
  }
  stream.last = std::make_shared<QueuedWork>(std::move(queued));
}

void Context::run(const std::shared_ptr<QueuedWork>& queued) {
  // Not recursive, because a queue may be very long.
  std::vector<std::shared_ptr<QueuedWork>> path = {queued};
  while (!path.empty()) {
    const std::shared_ptr<QueuedWork> next = path.back();
    if (!is_pending(next)) {
      path.pop_back();
    } else if (!next->prerequisites.empty()) {
      for (auto& before : std::exchange(next->prerequisites, {})) path.push_back(std::move(before));
    } else {
      // Work goes on after a fault, so that allocations and frees are right after `recover`.
      try {
        std::exchange(next->work, nullptr)();
      } catch (const Failure& failure) {
        if (!fault_) fault_ = failure;
      }
    }
  }
}

void Context::wait_for(const std::shared_ptr<QueuedWork>& queued) {
  run(queued);
  check_health();
}

void Context::wait_for(Stream& stream) {
  stream.forbid_capture();
  enqueue(stream, [] {});
  wait_for(stream.last);
}

void Context::wait_for_all() {
  for (Stream& stream : streams_) stream.forbid_capture();
  // Newest first, which is the order least likely to hide a missing dependence.
  for (auto stream = streams_.rbegin(); stream != streams_.rend(); ++stream) wait_for(stream->last);
}

void Context::forbid_unsafe_call() {
  if (capture_mode() == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (Stream& stream : streams_) {
    if (!stream.capture || stream.capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    if (stream.capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
        stream.capture->thread == std::this_thread::get_id()) {
      stream.forbid_capture();
    }
  }
}

}  // namespace braze::emulator
