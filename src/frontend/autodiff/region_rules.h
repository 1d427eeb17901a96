#pragma once

// The gradients of an If and of a While.

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "frontend/builder/builder.h"

namespace braze {

struct RegionSeeds {
  /// The If or the While.
  Value node;
  /// The gradients for those of its results that have one, by number.
  std::map<int, Value> seeds;
  /// Which operands need a gradient.
  std::vector<bool> wanted;
};

/// A second If, each of whose branches computes its forward branch again, and then the gradients.
std::vector<std::optional<Value>> branch_gradients(const RegionSeeds& at);

/// A second loop, backwards, that carries only the gradients for the carried values. The other
/// gradients then come from every step at once, so that a weight's is one large product. Throws
/// unless the loop's length is known before it starts, and its body is straight-line code of fixed
/// shapes.
std::vector<std::optional<Value>> loop_gradients(const RegionSeeds& at);

/// Builds the nodes of a region again, in the builder's current graph and with their derivatives.
class RegionCopy {
 public:
  /// Of the region with this `number` in `node`. Its symbols are replaced as `symbols` says.
  RegionCopy(const Value& node, size_t number, Substitution symbols = {});

  [[nodiscard]] const Graph& graph() const { return *graph_; }
  [[nodiscard]] const Derivative* derivative(NodeId id) const { return derivatives_.find(id); }

  void set(NodeId id, const Value& value) { copies_.insert_or_assign(id, value); }
  [[nodiscard]] bool has(NodeId id) const { return copies_.contains(id); }
  /// Copies node `id`, whose operands must have their copies.
  void add(NodeId id);
  Value operator[](NodeId id) const { return copies_.at(id); }

 private:
  Builder& builder_;
  std::shared_ptr<const Graph> graph_;
  Derivatives derivatives_;
  Substitution symbols_;
  std::map<NodeId, Value> copies_;
};

}  // namespace braze
