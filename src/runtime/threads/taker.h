#pragma once

#include <cfenv>
#include <cstddef>
#include <cstdint>

#include "runtime/threads/launch_queue.h"

namespace braze::runtime {

/// One thread's part in working through an open queue. The caller's taker alone would finish every
/// launch, so the thread of any other seat may start late, leave early, or never come.
///
/// A taker starts on the oldest launch whose dependences have finished, at its own share. Launches
/// of one size have the same shares, so a thread finds its data still in its cache. It goes on to
/// the next shares for as long as they have tasks left, and then to a later launch. Only after a
/// long wait does it look at every share.
///
/// Each piece that a taker runs is half of what is left of a share, which gives few pieces, and
/// small ones at the end. Pieces are capped so that a run can still be stopped.
class Taker {
 public:
  /// A helper borrows the caller's rounding and flushing of subnormals, or results would depend on
  /// who ran which task.
  Taker(LaunchQueue& queue, int seat);
  Taker(const Taker&) = delete;
  Taker& operator=(const Taker&) = delete;
  ~Taker();

  /// Works on one launch, or else waits for one to finish. Returns false once the queue is done or
  /// stopped, or the team's allowance leaves no room for this seat.
  bool step();
  /// For a seat that `step` has no room for: sleeps until a launch ends, by when there may be room
  /// again. Returns false once the queue is done or stopped.
  bool stand_by();

 private:
  using Entry = LaunchQueue::Entry;

  [[nodiscard]] bool should_leave() const;
  static bool is_finished(Entry& entry);
  /// Passes `visit` the unfinished launches that wait for none, in order, until it returns true.
  bool any_ready(auto visit);
  bool take_own_share(size_t position);
  bool take_any_share(size_t position);
  /// Returns how many tasks it ran.
  int64_t drain(size_t position, int share);
  void run(const Entry& entry, int64_t begin, int64_t end);
  /// Returns whether `tasks` were any.
  bool report(Entry& entry, int64_t tasks);
  void announce();

  LaunchQueue& queue_;
  const Team team_;
  int seat_;
  /// Every launch before this one has finished.
  size_t oldest_ = 0;
  /// Whether the others have yet to hear of a tiny launch. One signal serves several of those.
  bool has_news_ = false;
  femode_t own_float_mode_ = {};
};

}  // namespace braze::runtime
