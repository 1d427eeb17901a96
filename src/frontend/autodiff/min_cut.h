#pragma once

#include <cstddef>
#include <limits>
#include <vector>

namespace braze {

/// The cheapest edges to remove from a directed graph, so that no path leads from source to sink.
class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  /// The cost of an edge that may not be cut. Every path must have at least one finite edge.
  static constexpr double kUncuttable = std::numeric_limits<double>::infinity();

  explicit MinCut(int vertices) : edges_from_(vertices) {}

  /// Costs are whole numbers.
  void add_edge(int from, int to, double cost);
  /// Whether each vertex is on the source's side. Ties go to the cut with the fewest such vertices.
  std::vector<bool> solve();

 private:
  struct Edge {
    int to;
    double room;
  };

  [[nodiscard]] std::vector<int> distances() const;
  void saturate_shortest_paths(std::vector<int> distance);

  /// The reverse of edge `i` is edge `i ^ 1`.
  std::vector<Edge> edges_;
  std::vector<std::vector<size_t>> edges_from_;
};

}  // namespace braze
