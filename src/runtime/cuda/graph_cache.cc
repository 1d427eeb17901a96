#include "runtime/cuda/graph_cache.h"

#include <algorithm>
#include <iterator>

namespace braze::runtime::cuda {
namespace {

constexpr size_t kMostEntries = 32;

Owned<Graph> record(const std::function<void(Stream)>& enqueue) {
  const Owned<Stream> stream = create_stream();
  // The stricter modes forbid allocation during a capture, and the default one does so on every
  // thread.
  driver().begin_capture(stream.get(), kCaptureModeRelaxed);
  Graph graph = nullptr;
  try {
    enqueue(stream.get());
  } catch (...) {
    driver().end_capture.attempt(stream.get(), &graph);
    const Owned<Graph> incomplete(graph);
    throw;
  }
  driver().end_capture(stream.get(), &graph);
  return Owned<Graph>(graph);
}

}  // namespace

Owned<GraphExec> capture(const std::function<void(Stream)>& enqueue) {
  GraphExec graph = nullptr;
  driver().instantiate_graph(&graph, record(enqueue).get(), 0);
  return Owned<GraphExec>(graph);
}

Owned<GraphExec>* GraphCache::find(const Key& key) {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, entry);
  return &entry->graph;
}

void GraphCache::remember(const Key& key) {
  if (entries_.size() < kMostEntries) entries_.emplace_back();
  Entry& last = entries_.back();
  last.graph.reset();
  last.key = key;
  entries_.splice(entries_.begin(), entries_, std::prev(entries_.end()));
}

}  // namespace braze::runtime::cuda
