#pragma once

// Streams are lazy: queued work forms a graph of tasks, and a wait runs only those that it needs.

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "failure.h"

namespace braze::emulator {

/// Throws a Failure to fault the context.
using Work = std::function<void()>;

struct Task {
  Work work;
  /// Cleared, with `work`, once the task has run.
  std::vector<std::shared_ptr<Task>> prerequisites;
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  std::vector<Work> recorded = {};
  bool is_invalidated = false;
};

struct Stream {
  int card;
  unsigned long long id;
  /// Whether it takes turns with the legacy default stream.
  bool is_blocking;
  bool is_destroyed = false;
  std::shared_ptr<Task> last = {};
  std::optional<Capture> capture = {};

  /// For what a capture forbids: if there is one, spoils it and fails.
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
  /// Fails while a stream that takes turns with it is capturing, and spoils that capture.
  Stream& legacy_stream();
  Stream& per_thread_stream();

  /// Queues `work` to run after `prerequisite` too, or records it if the stream is capturing.
  void enqueue(Stream& stream, Work work, std::shared_ptr<Task> prerequisite = {});
  /// These throw any fault.
  void wait_for(const std::shared_ptr<Task>& task);
  void wait_for(Stream& stream);
  void wait_for_all();

  /// For a call that may synchronise: spoils the captures that forbid it, and fails if there are
  /// any.
  void forbid_unsafe_call();

 private:
  void run(const std::shared_ptr<Task>& task);

  int card_;
  /// The first is the legacy default stream. A destroyed one stays until its work is done.
  std::list<Stream> streams_;
  std::map<std::thread::id, Stream*> per_thread_streams_;
  std::optional<Failure> fault_;
};

}  // namespace braze::emulator
