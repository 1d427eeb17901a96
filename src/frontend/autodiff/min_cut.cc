// Dinic's algorithm for the greatest flow, whose saturated edges are the cut.

#include "frontend/autodiff/min_cut.h"

#include <algorithm>

namespace braze {
namespace {

constexpr int kUnreached = -1;

}  // namespace

void MinCut::add_edge(int from, int to, double cost) {
  edges_from_[from].push_back(edges_.size());
  edges_.push_back({to, cost});
  edges_from_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

std::vector<int> MinCut::distances() const {
  std::vector<int> distance(edges_from_.size(), kUnreached);
  distance[kSource] = 0;
  std::vector<int> queue = {kSource};
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const size_t edge : edges_from_[queue[i]]) {
      const auto [to, room] = edges_[edge];
      if (room <= 0 || distance[to] != kUnreached) continue;
      distance[to] = distance[queue[i]] + 1;
      queue.push_back(to);
    }
  }
  return distance;
}

void MinCut::saturate_shortest_paths(std::vector<int> distance) {
  std::vector<size_t> tried(edges_from_.size());
  std::vector<size_t> path;
  while (distance[kSource] != kUnreached) {
    const int at = path.empty() ? kSource : edges_[path.back()].to;
    if (at == kSink) {
      double flow = kUncuttable;
      for (const size_t edge : path) flow = std::min(flow, edges_[edge].room);
      for (const size_t edge : path) {
        edges_[edge].room -= flow;
        edges_[edge ^ 1].room += flow;
      }
      path.clear();
    } else if (tried[at] == edges_from_[at].size()) {
      distance[at] = kUnreached;
      if (!path.empty()) path.pop_back();
    } else if (const size_t edge = edges_from_[at][tried[at]];
               edges_[edge].room > 0 && distance[edges_[edge].to] == distance[at] + 1) {
      path.push_back(edge);
    } else {
      ++tried[at];
    }
  }
}

std::vector<bool> MinCut::solve() {
  std::vector<int> distance = distances();
  for (; distance[kSink] != kUnreached; distance = distances()) saturate_shortest_paths(distance);
  std::vector<bool> is_reached(distance.size());
  for (size_t i = 0; i < distance.size(); ++i) is_reached[i] = distance[i] != kUnreached;
  return is_reached;
}

}  // namespace braze
