#include <algorithm>
#include <map>

#include "braze/ops.h"
#include "frontend/autodiff/gradients.h"
#include "frontend/autodiff/region_rules.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/movement.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/graph/regions.h"

namespace braze {
namespace {

using Values = std::vector<Value>;

/// A loop's step, computed for all iterations at once along a new first axis.
class AllSteps {
 public:
  /// `inputs` has the history of each carried value, and then each of the loop's other operands.
  AllSteps(const Value& loop, const Values& inputs)
      : builder_(Builder::of(loop)),
        step_(builder_.node(loop).defines[0]),
        steps_(trip_count(builder_.node(loop)).value()),
        fixed_(loop, 0) {
    const Graph& body = fixed_.graph();
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (i < builder_.node(loop).number) {
        sequences_.emplace(body.inputs[i].node, inputs[i]);
      } else {
        fixed_.set(body.inputs[i].node, inputs[i]);
      }
    }
    for (NodeId id = 0; id < body.size(); ++id) {
      const Node& node = body[id];
      if (node.op == Op::Input) continue;
      if (is_host(node.op) || depends_on_step(node.shape))
        refuse("a loop has no gradient if it holds a branch, a loop, or a size that varies");
      const auto varies = [&](NodeId operand) { return !fixed_.has(operand); };
      const Derivative* custom = fixed_.derivative(id);
      if (depends_on_step(node.indices)) {
        sequences_.emplace(id, node.op == Op::Sizes ? counted(node) : sliced(node));
      } else if (std::ranges::any_of(node.operands, varies) ||
                 (custom != nullptr && std::ranges::any_of(custom->operands, varies))) {
        add(id);
      } else {
        fixed_.add(id);
      }
    }
  }

  Value operator[](NodeId id) const {
    if (!fixed_.has(id)) return sequences_.at(id);
    return broadcast_to(fixed_[id], with_steps(fixed_[id].shape()));
  }
  /// The node's value, if it is the same at every step.
  [[nodiscard]] std::optional<Value> fixed(NodeId id) const {
    return fixed_.has(id) ? std::optional(fixed_[id]) : std::nullopt;
  }

 private:
  [[nodiscard]] bool depends_on_step(const std::vector<Index>& list) const {
    return std::ranges::any_of(list, [&](const Index& e) { return mentions(e, step_); });
  }

  [[nodiscard]] Shape with_steps(Shape shape) const {
    shape.insert(shape.begin(), steps_);
    return shape;
  }

  /// The value of `e` at step 0, and its change from each step to the next.
  [[nodiscard]] std::pair<Index, Index> line_of(const Index& e) const {
    const auto slope = coefficient_of(e, step_);
    if (!slope) refuse("a loop has no gradient if it computes {} from its step", e);
    return {e - *slope * step_, *slope};
  }

  /// The values of `list` at every step, as `[steps, shape...]`.
  [[nodiscard]] Value values_of(const std::vector<Index>& list, const Shape& shape) const {
    std::vector<Index> starts, slopes;
    for (const Index& e : list) std::tie(starts.emplace_back(), slopes.emplace_back()) = line_of(e);
    return builder_.sizes(starts, shape) +
           builder_.sizes(slopes, shape) *
               append_axes(builder_.iota(steps_), static_cast<int>(shape.size()));
  }

  [[nodiscard]] Value counted(const Node& sizes) const {
    return cast(values_of(sizes.indices, sizes.shape), sizes.dtype);
  }

  [[nodiscard]] Value sliced(const Node& node) const {
    if (node.op != Op::Slice) refuse("a loop has no gradient if its step decides a stride");
    const int axis = node.axes[0];
    const auto [start, slope] = line_of(node.indices[0]);
    const auto whole = fixed(node.operands[0]);
    if (const auto stride = slope.constant(); whole && stride && node.shape[axis] == 1)
      return unsqueeze(move_axis(slice(*whole, axis, start, steps_, *stride), axis, 0), {axis + 1});
    const auto rank = static_cast<int>(node.shape.size());
    const Value places = values_of(node.indices, Shape(rank, 1)) +
                         append_axes(builder_.iota(node.shape[axis]), rank - axis - 1) * node.step;
    std::vector<Subscript> subscripts;
    for (int i = whole ? 1 : 0; i <= rank; ++i)
      subscripts.push_back(i == axis + 1 ? Subscript(places) : i);
    return gather(whole.value_or((*this)[node.operands[0]]), subscripts, with_steps(node.shape));
  }

  /// Whether `node` can read this operand with no axis for the steps.
  [[nodiscard]] bool shares(const Node& node, size_t operand) const {
    const auto x = fixed(node.operands[operand]);
    return x && ((node.op == Op::Dot && operand == 1 && x->rank() == depth_rank(node) + 1) ||
                 (node.op == Op::Gather && operand == 0));
  }

  void add(NodeId id) {
    Node node = fixed_.graph()[id];
    node.shape = with_steps(node.shape);
    for (int& axis : node.axes) axis += axis >= 0 ? 1 : 0;
    if (node.op == Op::Transpose || node.op == Op::Strided || node.op == Op::Scatter ||
        (node.op == Op::Gather && !shares(node, 0))) {
      node.axes.insert(node.axes.begin(), 0);
    }
    if (node.op == Op::Strided) node.indices.insert(node.indices.begin(), 1);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      NodeId& operand = node.operands[i];
      operand = builder_.id(shares(node, i) ? fixed_[operand] : (*this)[operand]);
    }

    // No other kind of custom derivative stays valid once the operands have an axis for the steps.
    std::optional<Derivative> derivative;
    if (const Derivative* own = fixed_.derivative(id); own && own->reach == Reach::Element) {
      derivative = *own;
      for (NodeId& operand : derivative->operands) operand = builder_.id((*this)[operand]);
    }
    const Value sequence = builder_.add(std::move(node));
    if (derivative) builder_.derivatives().of_nodes[builder_.id(sequence)] = std::move(*derivative);
    sequences_.emplace(id, sequence);
  }

  Builder& builder_;
  Index step_;
  Index steps_;
  RegionCopy fixed_;
  std::map<NodeId, Value> sequences_;
};

class LoopRule {
 public:
  explicit LoopRule(const RegionSeeds& at)
      : at_(at), builder_(Builder::of(at.node)), node_(builder_.node(at.node)) {
    if (node_.defines.size() > 1 || !trip_count(node_))
      refuse("a loop has no gradient if it may stop early, or if its values change shape");
    steps_ = trip_count(node_).value();
    for (const auto& [slack, message] : body().requirements) {
      if (!mentions(slack, node_.defines[0]))
        builder_.facts().require({max(slack, -steps_), message});
    }
    for (int i = 0; i < node_.number; ++i) {
      inputs_.push_back(builder_.stack_of(at.node, body().inputs[i].node));
      if (is_float(inputs_.back().dtype())) states_.push_back(i);
    }
    for (const NodeId id : std::span(node_.operands).subspan(node_.number))
      inputs_.push_back(alias(builder_.value(id)));
  }

  std::vector<std::optional<Value>> gradients() {
    const AllSteps all(at_.node, inputs_);
    Values last;
    for (const int i : states_) {
      const Value initial = builder_.value(node_.operands[i]);
      last.push_back(at_.seeds.contains(i) ? at_.seeds.at(i) : filled(initial, initial.shape(), 0));
    }
    const Values back = loop(builder_, {steps_}, last, [&](const Index& step, const Values& later) {
      return Iteration{step_back(all, steps_ - 1 - step, later), later};
    });

    std::vector<std::optional<Value>> gradients(inputs_.size());
    Values ys, seeds, xs;
    for (size_t i = 0; i < states_.size(); ++i) {
      gradients[states_[i]] = back[i];
      ys.push_back(all[output(states_[i])]);
      seeds.push_back(assuming_shape(reversed(back[states_.size() + i], 0), ys.back().shape()));
    }
    for (auto stack = at_.seeds.lower_bound(node_.number); stack != at_.seeds.end(); ++stack) {
      ys.push_back(all[output(stack->first)]);
      seeds.push_back(stack->second);
    }
    for (size_t i = node_.number; i < inputs_.size(); ++i) {
      if (at_.wanted[i]) xs.push_back(inputs_[i]);
    }
    const auto found = gradients_if_any(ys, xs, seeds);
    for (size_t i = node_.number, next = 0; i < inputs_.size(); ++i) {
      if (at_.wanted[i]) gradients[i] = found[next++];
    }
    return gradients;
  }

 private:
  [[nodiscard]] const Graph& body() const { return *node_.regions[0]; }
  [[nodiscard]] NodeId output(int number) const { return body().outputs[number].node; }

  /// The gradients for the carried floats before `step`, given those after it.
  Values step_back(const AllSteps& all, const Index& step, const Values& later) {
    RegionCopy copy(at_.node, 0, {{name_of(node_.defines[0]), step}});
    for (NodeId id = 0; id < body().size(); ++id) {
      const auto row = [&] { return at_position(all[id], 0, step); };
      if (const auto fixed = all.fixed(id)) {
        copy.set(id, *fixed);
      } else if (body()[id].op == Op::Input) {
        copy.set(id, row());
      } else {
        copy.add(id);
        // Products have been computed for all steps at once. Other nodes are cheaper to recompute.
        const auto passes_on = [](const Backward& at) { return Gradients{at.seed}; };
        if (body()[id].op == Op::Dot)
          copy.set(id, with_derivative(row(), {copy[id]}, passes_on, Reach::Element));
      }
    }
    for (const auto& [slack, message] : body().requirements) {
      if (mentions(slack, node_.defines[0]))
        builder_.facts().require({substitute(slack, {{name_of(node_.defines[0]), step}}), message});
    }
    Values ys, seeds = later, xs;
    for (const int i : states_) {
      ys.push_back(copy[output(i)]);
      xs.push_back(copy[body().inputs[i].node]);
    }
    for (auto stack = at_.seeds.lower_bound(node_.number); stack != at_.seeds.end(); ++stack) {
      ys.push_back(copy[output(stack->first)]);
      seeds.push_back(at_position(stack->second, 0, step));
    }
    Values earlier;
    for (const std::optional<Value>& gradient : gradients_if_any(ys, xs, seeds)) {
      const Value& like = later[earlier.size()];
      earlier.push_back(gradient ? assuming_shape(*gradient, like.shape())
                                 : filled(like, like.shape(), 0));
    }
    return earlier;
  }

  const RegionSeeds& at_;
  Builder& builder_;
  Node node_;
  Index steps_;
  /// The history of each carried value, and then an alias of each other operand.
  Values inputs_;
  /// The numbers of the carried values that are floats.
  std::vector<int> states_;
};

}  // namespace

std::vector<std::optional<Value>> loop_gradients(const RegionSeeds& at) {
  return LoopRule(at).gradients();
}

}  // namespace braze
