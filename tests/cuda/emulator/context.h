#pragma once

// Contexts and streams. Streams are lazy: queued work forms a graph of dependences, and a wait runs
// only the work that it depends on.

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "failure.h"

namespace braze::emulator {

/// Something that a stream does. It throws a Failure to fault the context.
using Work = std::function<void()>;

struct QueuedWork {
  Work work;
  /// Cleared, as `work` is, once the work has run.
  std::vector<std::shared_ptr<QueuedWork>> prerequisites;
};

/// What an event last recorded.
using Record = std::shared_ptr<std::shared_ptr<QueuedWork>>;

/// The calling thread's own capture mode.
CUstreamCaptureMode& capture_mode();

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  std::vector<Work> recorded = {};
  /// The events that each launch of the graph records.
  std::vector<Record> events = {};
  bool is_invalidated = false;
};

struct Stream {
  int card;
  unsigned long long id;
  /// Whether the stream synchronises with the legacy default stream.
  bool is_blocking;
  bool is_destroyed = false;
  std::shared_ptr<QueuedWork> last = {};
  std::optional<Capture> capture = {};

  /// Call before an operation that a capture forbids. If the stream is capturing, invalidates the
  /// capture and fails.
  void forbid_capture();
};

/// A card's primary context.
class Context {
 public:
  explicit Context(int card);

  [[nodiscard]] int card() const { return card_; }
  /// Throws the first fault, if there has been one.
  void check_health() const;
  /// Runs all queued work, and forgets any fault.
  void recover();

  Stream& create_stream(bool is_blocking);
  /// Fails if any blocking stream is capturing, and invalidates that capture.
  Stream& legacy_stream();
  Stream& per_thread_stream();

  /// Queues `work` after the stream's earlier work and after `prerequisite`. If the stream is
  /// capturing, records `work` instead.
  void enqueue(Stream& stream, Work work, std::shared_ptr<QueuedWork> prerequisite = {});
  /// Each wait throws the context's fault, if there is one.
  void wait_for(const std::shared_ptr<QueuedWork>& queued);
  void wait_for(Stream& stream);
  void wait_for_all();

  /// Call before an operation that may synchronise. If a capture's mode forbids that, invalidates
  /// the capture and fails.
  void forbid_unsafe_call();

 private:
  void run(const std::shared_ptr<QueuedWork>& queued);

  int card_;
  /// The first is the legacy default stream. A destroyed stream stays until its work is done.
  std::list<Stream> streams_;
  std::map<std::thread::id, Stream*> per_thread_streams_;
  std::optional<Failure> fault_;
};

}  // namespace braze::emulator
