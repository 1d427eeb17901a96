#pragma once

#include <mutex>
#include <unordered_set>

namespace braze::runtime {

class Workspace;

/// Calls `Workspace::tick` once a second on each workspace that it watches, so that memory returns
/// to the system even if no run follows. Its thread exists only while it has workspaces to watch.
class MemoryReclaimer {
 public:
  /// The process's instance, which is never destroyed. A forked child gets a new one.
  static MemoryReclaimer& current();

  /// Ticks `workspace` until a tick returns false. Watching a workspace twice has no effect.
  void watch(Workspace* workspace);
  /// Stops watching `workspace`, and waits for any tick that is in progress.
  void forget(Workspace* workspace);

 private:
  void tick_while_watching();

  std::mutex mutex_;
  std::unordered_set<Workspace*> watched_;
  bool has_thread_ = false;
};

}  // namespace braze::runtime
