#pragma once

#include <map>
#include <optional>
#include <vector>

#include "frontend/builder/builder.h"

namespace braze {

/// A branch or a loop's body, ready to go into an If or a While.
struct Region {
  /// Its inputs are the parameters, and then the captures.
  Graph graph;
  /// The nodes from outside that it reads.
  std::vector<NodeId> captures;
  Derivatives derivatives;
  /// All that was known of sizes at its end.
  SizeFacts facts;
};

/// While this lives, the builder's new nodes and assumptions belong to a region. They are built
/// among the model's own nodes, so they can use any earlier value, and are sealed afterwards.
class RegionBuilder {
 public:
  /// A loop's body has a `step`.
  explicit RegionBuilder(Builder& builder, const std::optional<Index>& step = std::nullopt);
  RegionBuilder(const RegionBuilder&) = delete;
  RegionBuilder& operator=(const RegionBuilder&) = delete;
  ~RegionBuilder();

  /// A value that the region is given each time that it runs.
  Value parameter(DType dtype, const Shape& shape);
  /// The region, with `results` as its outputs.
  Region finish(const std::vector<Value>& results);

 private:
  [[nodiscard]] bool is_own(NodeId id) const;

  Builder& builder_;
  NodeId first_;
  size_t outer_loops_;
  SizeFacts outer_facts_;
  std::map<Digest, Index> outer_sizes_;
  std::vector<NodeId> parameters_;
};

}  // namespace braze
