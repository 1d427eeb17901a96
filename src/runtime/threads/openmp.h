#pragma once

#include "runtime/threads/launch_queue.h"

namespace braze::runtime {

/// Runs launches on the threads of a libgomp that the host program has loaded, as PyTorch does.
/// Those threads spin for milliseconds after each of the host's operations, so a second pool would
/// fight them for cores. Only one thread may use this object at a time.
class OpenMP {
 public:
  /// Whether the process has loaded libgomp. Searches again only if a library was loaded since the
  /// last search. Call the other methods only after this has returned true.
  bool is_loaded();

  /// How many threads the host's own parallel regions get on the calling thread.
  [[nodiscard]] int team_size() const { return entry_points_.get_max_threads(); }

  /// `queue` must be open to a team of at most `team_size()` seats.
  void work_through(LaunchQueue& queue) const;

 private:
  struct EntryPoints {
    void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
    int (*get_max_threads)() = nullptr;
    int (*get_thread_num)() = nullptr;
  };

  static EntryPoints find_entry_points();

  EntryPoints entry_points_;
  unsigned long long libraries_seen_ = 0;
};

}  // namespace braze::runtime
