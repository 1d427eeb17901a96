#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <vector>

#include "runtime/cuda/resources.h"

namespace braze::runtime::cuda {

/// Builds a graph from the work that `enqueue` gives to the stream that it is passed. That stream
/// is a new one, because the legacy default stream cannot be captured, and other threads may be
/// giving work to the caller's.
Owned<GraphExec> capture(const std::function<void(Stream)>& enqueue);

/// The most recent runs on one stream, and graphs of those that came twice.
class GraphCache {
 public:
  /// Every size and address that a run's launches depend on.
  using Key = std::vector<uintptr_t>;

  /// Null for a run that is not among them. Otherwise the place for its graph, which may be empty.
  Owned<GraphExec>* find(const Key& key);

  /// May forget the run that was least recently found, even while its graph is still running.
  void remember(const Key& key);

 private:
  struct Entry {
    Key key;
    Owned<GraphExec> graph;
  };

  std::list<Entry> entries_;  // most recent first
};

}  // namespace braze::runtime::cuda
