#pragma once

#include <mutex>
#include <unordered_set>

namespace braze::runtime {

class Workspace;

/// Calls `Workspace::tick` once a second on each workspace that it watches, so that memory goes
/// back even if no run follows. It has a thread only while it watches some.
class Sweeper {
 public:
  /// The process's one, which is never destroyed. A forked child gets another.
  static Sweeper& current();

  /// Until a tick returns false. Does nothing if it is watched already.
  void watch(Workspace* workspace);
  /// Returns once no tick is using the workspace.
  void forget(Workspace* workspace);

 private:
  void sweep();

  std::mutex mutex_;
  std::unordered_set<Workspace*> watched_;
  bool has_thread_ = false;
};

}  // namespace braze::runtime
