#pragma once

#include "runtime/threads/job.h"

namespace braze::runtime {

/// The threads of a libgomp that the host program has loaded, as PyTorch does. They spin for
/// milliseconds after each of the host's operations, so a second pool would fight them for cores.
/// One thread may use this at a time.
class OpenMP {
 public:
  /// Looks for the library, unless nothing was loaded since the last look. The rest needs a yes.
  bool is_loaded();

  /// How many threads the host's own parallel regions get on the calling thread.
  [[nodiscard]] int team_size() const { return entries_.get_max_threads(); }

  /// The job has no more members than that.
  void run(const Job& job) const;

 private:
  struct Entries {
    void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
    int (*get_max_threads)() = nullptr;
    int (*get_thread_num)() = nullptr;
  };

  static Entries find_entries();

  Entries entries_;
  unsigned long long libraries_seen_ = 0;
};

}  // namespace braze::runtime
