#pragma once

// How a gradient passes from a value back to what it was made from.

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "braze/model.h"
#include "ir/graph/graph.h"

namespace braze {

/// What one use of a value adds to its gradient.
struct Gradient {
  /// A slice along `axis` from `start`, of the value reshaped to `whole`.
  struct Piece {
    Shape whole;
    int axis;
    Index start;
  };

  Gradient(Value value) : value(std::move(value)) {}
  Gradient(Value value, std::optional<Value> mask)
      : value(std::move(value)), mask(std::move(mask)) {}
  Gradient(Value value, Piece piece) : value(std::move(value)), piece(std::move(piece)) {}

  Value value;
  /// The gradient is zero where the mask is false, even if `value` is NaN there. Elementwise ops
  /// pass the mask on, so that a NaN on the unchosen side of a select cannot spoil the chosen side.
  std::optional<Value> mask;
  /// If set, `value` covers only this piece, and the gradient is zero elsewhere.
  std::optional<Piece> piece;
  /// A scalar mask, from a select between whole tensors. Unlike `mask`, it passes through every op.
  std::optional<Value> condition;
};

struct Backward {
  std::vector<Value> operands;
  Value result;
  /// The gradient for the result.
  Value seed;
  /// Which operands need a gradient.
  std::vector<bool> wanted;
};

/// A gradient for each operand, where nullopt means zero. Trailing zeros may be left out.
using Gradients = std::vector<std::optional<Gradient>>;
/// A rule must not capture a Value, which would keep its own model alive.
using Rule = std::function<Gradients(const Backward&)>;

/// What one element of a result depends on.
enum class Reach : uint8_t {
  Element,   ///< The operands at its own position. The rule sees them broadcast to the result.
  Anywhere,  ///< Any of their elements. The rule gives each gradient its operand's shape.
};

/// A rule for a whole composite, in place of the rules of its primitives: one that is cheaper, or
/// that is right where the formula has a kink and the function has none.
struct Derivative {
  std::vector<NodeId> operands;
  Rule rule;
  Reach reach;
};

/// The custom derivatives of one graph's nodes.
struct Derivatives {
  std::map<NodeId, Derivative> of_nodes;
  /// For an If or a While, those within each of its regions.
  std::map<NodeId, std::vector<Derivatives>> of_regions;

  /// Null if the node has none.
  [[nodiscard]] const Derivative* find(NodeId id) const {
    const auto found = of_nodes.find(id);
    return found == of_nodes.end() ? nullptr : &found->second;
  }
};

/// `result`, whose gradient goes to `operands` by `rule`.
Value with_derivative(const Value& result, const std::vector<Value>& operands, Rule rule,
                      Reach reach = Reach::Anywhere);
/// The elementwise `y`, whose derivative for `x` is `slope(x, y)`.
Value with_slope(const Value& y, const Value& x, Value (*slope)(const Value& x, const Value& y));
/// The same elements in a new node, whose gradient is not mixed with that of other uses of `x`.
Value alias(const Value& x);

}  // namespace braze
