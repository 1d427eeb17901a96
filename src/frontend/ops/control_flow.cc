#include "frontend/ops/control_flow.h"

#include <algorithm>
#include <map>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Copies into a loop's body the nodes that vary with its steps. Constants and views go there too,
/// so that the body can pack the constants and fuse the views. Any other node that the body reads
/// becomes an operand of the loop.
class BodyBuilder {
 public:
  BodyBuilder(const Graph& outer, Node& loop, const std::vector<NodeId>& parameters)
      : outer_(outer), loop_(loop) {
    for (const NodeId id : parameters) add_input(id);
    for (NodeId id = 0; id < outer.size(); ++id) {
      const Node& node = outer[id];
      Source source = node.op == Op::Input || node.body ? Source::Inputs : Source::Constants;
      if (inner_.contains(id)) source = Source::Steps;
      for (const NodeId operand : node.operands) source = std::max(source, sources_[operand]);
      sources_.push_back(source);
    }
  }

  Graph finish(NodeId result) && {
    std::vector<bool> is_needed(outer_.size());
    is_needed[result] = true;
    for (NodeId id = result; id >= 0; --id) {
      if (!is_needed[id] || stays_outside(id) || inner_.contains(id)) continue;
      for (const NodeId operand : outer_[id].operands) is_needed[operand] = true;
    }
    for (NodeId id = 0; id <= result; ++id) {
      if (is_needed[id] && !inner_.contains(id)) add(id);
    }
    body_.outputs = {{"next", inner_.at(result)}};
    return std::move(body_);
  }

 private:
  enum class Source : uint8_t { Constants, Inputs, Steps };

  [[nodiscard]] bool stays_outside(NodeId id) const {
    return sources_[id] == Source::Inputs && !is_view(outer_[id].op);
  }

  void add(NodeId id) {
    if (stays_outside(id)) {
      loop_.operands.push_back(id);
      return add_input(id);
    }
    Node node = outer_[id];
    if (node.body) internal_error("a loop is within another");
    for (NodeId& operand : node.operands) operand = inner_.at(operand);
    inner_[id] = append(body_, std::move(node));
  }

  void add_input(NodeId id) {
    inner_[id] =
        append(body_, {.op = Op::Input, .dtype = outer_[id].dtype, .shape = outer_[id].shape});
    body_.inputs.push_back({std::to_string(body_.inputs.size()), inner_[id]});
  }

  const Graph& outer_;
  Node& loop_;
  Graph body_;
  /// For each outer node, the greatest `Source` that it depends on.
  std::vector<Source> sources_;
  std::map<NodeId, NodeId> inner_;
};

bool assume_alike(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() &&
         std::ranges::equal(a.shape(), b.shape(), [&](const Index& x, const Index& y) {
           return Builder::of(a).facts().assume_equal(x, y);
         });
}

}  // namespace

Value row_parameter(const Value& sequence) {
  const Shape whole = sequence.shape();
  return Builder::of(sequence).add(
      {.op = Op::Input, .dtype = sequence.dtype(), .shape = {whole.begin() + 1, whole.end()}});
}

Value repeat(const std::vector<Value>& operands, const Index& steps, const LoopStep& step) {
  Builder& builder = Builder::of(operands[0]);
  Node loop{.op = Op::Recur, .dtype = operands[0].dtype(), .shape = operands[0].shape()};
  loop.shape.insert(loop.shape.begin(), steps + 1);
  loop.operands = {builder.id(broadcast_to(operands[0], loop.shape))};
  for (const Value& sequence : std::span(operands).subspan(1))
    loop.operands.push_back(builder.id(sequence));
  loop.body = std::make_shared<Graph>(
      BodyBuilder(builder.graph(), loop, step.parameters).finish(step.next));
  Value states = builder.add(std::move(loop));
  BuiltLoop& built =
      builder.new_loops().emplace_back(builder.id(states), std::vector<NodeId>(), step);
  for (const Value& operand : operands) built.operands.push_back(builder.id(operand));
  return states;
}

Value recur(const Value& initial, const Index& steps, const std::vector<Value>& sequences,
            const Advance& advance) {
  Builder& builder = Builder::of(initial);
  const Value state = row_parameter(unsqueeze(initial, {0}));
  std::vector<Value> operands = {initial};
  std::vector<NodeId> parameters = {builder.id(state)};
  std::vector<Value> rows;
  for (const Value& sequence : sequences) {
    if (!builder.facts().assume_equal(sequence.dim(0), steps))
      refuse("{} does not have {} steps", type_of(sequence), steps);
    operands.push_back(sequence);
    parameters.push_back(builder.id(rows.emplace_back(row_parameter(sequence))));
  }
  const Value next = advance(state, rows);
  if (!assume_alike(next, initial))
    refuse("a step turns the state {} into {}", type_of(initial), type_of(next));
  // The reshape is for sizes that were assumed equal but are different expressions.
  return repeat(operands, steps, {parameters, builder.id(reshape(next, initial.shape()))});
}

std::vector<Value> choose(const Value& condition, const Branch& if_true, const Branch& if_false) {
  if (condition.dtype() != DType::Bool || product(condition.shape()) != 1)
    refuse("the condition must be one bool, not {}", type_of(condition));
  Builder& builder = Builder::of(condition);
  const auto contents = builder.contents(condition);
  if (contents && prove_at_most(1, contents->front())) return if_true();
  if (contents && prove_at_most(contents->front(), 0)) return if_false();

  const Value holds = reshape(condition, {});
  std::vector<Value> results = builder.only_if(holds, if_true);
  const std::vector<Value> others = builder.only_if(~holds, if_false);
  if (results.size() != others.size())
    refuse("the branches give {} and {} results", results.size(), others.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].dtype() != others[i].dtype() || results[i].shape() != others[i].shape()) {
      // Report the types as built: each branch's assumptions have since narrowed the other's sizes.
      refuse("the branches give {} and {}, and the condition depends on {}",
             type_of(builder.node(results[i])), type_of(builder.node(others[i])),
             contents ? "sizes: pin or bound them so that it is known" : "tensor data");
    }
    results[i] = where(holds, results[i], others[i]);
  }
  return results;
}

}  // namespace braze
