// The reverse pass.

#include "braze/grad.h"

#include <algorithm>
#include <map>

#include "braze/ops.h"
#include "frontend/autodiff/gradient_sum.h"
#include "frontend/autodiff/gradients.h"
#include "frontend/autodiff/primitive_rules.h"
#include "frontend/autodiff/region_rules.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/movement.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze {
namespace {

std::optional<Value> both(const std::optional<Value>& a, const std::optional<Value>& b) {
  if (a && b) return *a & *b;
  return a ? a : b;
}

/// Whether two shapes differ in rank or in a fixed size. Symbolic sizes may be equal by assumption.
bool is_unlike(const Shape& a, const Shape& b) {
  return !std::ranges::equal(
      a, b, [](const Dim& x, const Dim& y) { return !x.constant() || !y.constant() || x == y; });
}

class ReversePass {
 public:
  ReversePass(Builder& builder, const std::vector<Value>& xs)
      : builder_(builder), varies_(builder.graph().size()) {
    NodeId first = builder.graph().size();
    for (const Value& x : xs) {
      varies_[builder.id(x)] = true;
      found_[builder.id(x)] = std::nullopt;
      first = std::min(first, builder.id(x));
    }
    for (NodeId id = first; id < builder.graph().size(); ++id) {
      const Node& node = builder.graph()[id];
      if ((is_float(node.dtype) || !node.regions.empty()) && has_varying_operand(id))
        varies_[id] = true;
    }
  }

  void add(NodeId id, Gradient gradient) {
    if (varies_[id]) pending_[id].push_back(std::move(gradient));
  }

  /// Users come after their operands, so the last pending node has all of its terms.
  void run() {
    const std::string caller = builder_.facts().origin();
    while (!pending_.empty()) {
      const auto entry = pending_.extract(std::prev(pending_.end()));
      const NodeId id = entry.key();
      const std::string origin = builder_.graph()[id].origin;
      builder_.set_origin(origin.empty() ? caller : "the gradient of " + origin);
      if (!builder_.graph()[id].regions.empty()) {
        pass_through_regions(id);
        continue;
      }
      const Gradient sum = sum_of(entry.mapped(), builder_.value(id).shape());
      if (found_.contains(id)) found_[id] = masked(masked(sum.value, sum.mask), sum.condition);
      if (has_varying_operand(id)) pass_back(id, sum);
    }
    builder_.set_origin(caller);
  }

  [[nodiscard]] const std::optional<Value>& gradient_of(const Value& x) const {
    return found_.at(builder_.id(x));
  }

 private:
  [[nodiscard]] const std::vector<NodeId>& operands_of(NodeId id) const {
    const Derivative* derivative = builder_.derivatives().find(id);
    return derivative != nullptr ? derivative->operands : builder_.graph()[id].operands;
  }

  [[nodiscard]] bool has_varying_operand(NodeId id) const {
    return std::ranges::any_of(operands_of(id), [&](NodeId operand) { return varies_[operand]; });
  }

  void pass_through_regions(NodeId id) {
    const std::vector<NodeId> operands = builder_.graph()[id].operands;
    RegionSeeds at{builder_.value(id), std::move(seeds_.at(id)), {}};
    for (const NodeId operand : operands) at.wanted.push_back(varies_[operand]);
    const auto gradients =
        builder_.graph()[id].op == Op::If ? branch_gradients(at) : loop_gradients(at);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (const auto& gradient = gradients[i])
        add(operands[i], assuming_shape(*gradient, builder_.value(operands[i]).shape()));
    }
  }

  void pass_back(NodeId id, const Gradient& sum) {
    // Copy these: the rules add nodes, which invalidates references into the graph.
    const Node node = builder_.graph()[id];
    const std::vector<NodeId> operands = operands_of(id);
    const Derivative* derivative = builder_.derivatives().find(id);
    if (derivative == nullptr && node.op == Op::Result) {
      // The If or While gets the seeds of all its results at once.
      seeds_[operands[0]].emplace(node.number, masked(masked(sum.value, sum.mask), sum.condition));
      pending_.try_emplace(operands[0]);
      return;
    }
    std::optional<Value> mask;
    if (derivative != nullptr ? derivative->reach == Reach::Element : is_elementwise(node.op)) {
      mask = sum.mask;
    } else if (sum.mask && derivative == nullptr && node.op == Op::Reshape) {
      const Value full = broadcast_to(*sum.mask, sum.value.shape());
      mask = reshape(full, builder_.value(operands[0]).shape());
    }

    const Builder::OneOperator scope(builder_);
    Backward at{{}, builder_.value(id), mask ? sum.value : masked(sum.value, sum.mask), {}};
    for (const NodeId operand : operands) {
      at.operands.push_back(builder_.value(operand));
      at.wanted.push_back(varies_[operand]);
    }
    Gradients gradients = derivative != nullptr ? derivative->rule(at) : Gradients();
    gradients.resize(operands.size());
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (!at.wanted[i]) continue;
      auto gradient = derivative != nullptr ? gradients[i] : primitive_gradient(node, at, i);
      if (!gradient) continue;
      if (!gradient->piece && is_unlike(gradient->value.shape(), at.operands[i].shape()))
        refuse("{} cannot be the gradient of {}", type_of(gradient->value),
               type_of(at.operands[i]));
      gradient->mask = both(gradient->mask, mask);
      gradient->condition = both(gradient->condition, sum.condition);
      add(operands[i], std::move(*gradient));
    }
  }

  Builder& builder_;
  /// Whether each node depends on a variable, in a way that has a derivative.
  std::vector<bool> varies_;
  std::map<NodeId, std::vector<Gradient>> pending_;
  std::map<NodeId, std::optional<Value>> found_;
  std::map<NodeId, std::map<int, Value>> seeds_;
};

void check_is_float(const Value& value) {
  if (!is_float(value.dtype())) refuse("only floats have gradients, and not {}", type_of(value));
}

}  // namespace

std::vector<std::optional<Value>> gradients_if_any(const std::vector<Value>& ys,
                                                   const std::vector<Value>& xs,
                                                   const std::vector<Value>& seeds) {
  if (xs.empty()) return {};
  Builder& builder = Builder::of(xs[0]);
  ReversePass pass(builder, xs);
  for (size_t i = 0; i < ys.size(); ++i) pass.add(builder.id(ys[i]), seeds[i]);
  pass.run();
  std::vector<std::optional<Value>> gradients;
  gradients.reserve(xs.size());
  for (const Value& x : xs) gradients.push_back(pass.gradient_of(x));
  return gradients;
}

std::vector<Value> grad(const std::vector<Value>& ys, const std::vector<Value>& xs,
                        const std::vector<Value>& seeds) {
  if (ys.size() != seeds.size()) refuse("{} values have {} seeds", ys.size(), seeds.size());
  for (const Value& x : xs) {
    check_is_float(x);
    // Ops on a constant may have been folded already, so its gradient would be incomplete.
    if (Builder::of(x).node(x).op == Op::Constant)
      refuse("the constant {} has no gradient: make it an input", type_of(x));
  }
  std::vector<Value> full_seeds;
  for (size_t i = 0; i < ys.size(); ++i) {
    check_is_float(ys[i]);
    if (Builder::of(ys[i]).node(seeds[i]).dtype != ys[i].dtype())
      refuse("{} cannot be the seed of {}", type_of(seeds[i]), type_of(ys[i]));
    full_seeds.push_back(broadcast_to(seeds[i], ys[i].shape()));
  }
  std::vector<Value> gradients;
  for (const std::optional<Value>& gradient : gradients_if_any(ys, xs, full_seeds)) {
    const Value& x = xs[gradients.size()];
    gradients.push_back(gradient ? *gradient : filled(x, x.shape(), 0));
  }
  return gradients;
}

std::vector<Value> grad(const Value& y, const std::vector<Value>& xs) {
  if (product(y.shape()) != 1)
    refuse("{} has more than one element: sum it, or give a seed", type_of(y));
  return grad({y}, xs, {filled(y, {}, 1)});
}

Value grad(const Value& y, const Value& x) { return grad(y, std::vector{x})[0]; }

}  // namespace braze
