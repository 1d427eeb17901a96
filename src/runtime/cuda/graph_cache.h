#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <vector>

#include "runtime/cuda/resources.h"

namespace braze::runtime::cuda {

/// Builds a CUDA graph from the work that `enqueue` puts on the stream passed to it. That stream is
/// a new one, because the legacy default stream cannot be captured, and other threads may be using
/// the caller's stream.
Owned<GraphExec> capture(const std::function<void(Stream)>& enqueue);

/// Remembers the most recent runs on one stream, and a CUDA graph for each run that has repeated.
class GraphCache {
 public:
  /// Every size and address that a run's launches depend on.
  using Key = std::vector<uintptr_t>;

  /// Returns null for a run that is not remembered. Otherwise returns the slot for its graph, which
  /// is empty until the caller fills it.
  Owned<GraphExec>* find(const Key& key);

  /// Adds a run. A full cache drops its least recently used entry, even if that graph is running.
  void remember(const Key& key);

 private:
  struct Entry {
    Key key;
    Owned<GraphExec> graph;
  };

  std::list<Entry> entries_;  // most recent first
};

}  // namespace braze::runtime::cuda
