#include "frontend/autodiff/gradient_outputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "braze/grad.h"
#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/control_flow.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze {
namespace {

[[noreturn]] void refuse_unknown(const std::string& name, const Graph& graph,
                                 const std::vector<std::string>& weights) {
  const std::set<std::string_view> is_weight(weights.begin(), weights.end());
  std::vector<std::string> known;
  for (const Port& input : graph.inputs) {
    if (!is_weight.contains(input.name)) known.push_back(input.name);
  }
  known.insert(known.end(), weights.begin(), weights.end());
  constexpr size_t kNamesShown = 20;
  const size_t rest = known.size() - std::min(known.size(), kNamesShown);
  known.resize(known.size() - rest);
  refuse("there is no input or weight '{}' to differentiate for: the model has '{}'{}", name,
         fmt::join(known, "', '"), rest > 0 ? fmt::format(" and {} more", rest) : "");
}

std::vector<Value> values_named(Builder& builder, const std::vector<std::string>& variables,
                                const std::vector<std::string>& weights) {
  std::map<std::string_view, NodeId> inputs;
  for (const Port& input : builder.graph().inputs) inputs.emplace(input.name, input.node);
  std::set<std::string_view> seen;
  std::vector<Value> values;
  for (const std::string& name : variables) {
    if (!seen.insert(name).second) refuse("two gradients are for '{}'", name);
    const auto input = inputs.find(name);
    if (input == inputs.end()) refuse_unknown(name, builder.graph(), weights);
    const Value& value = values.emplace_back(builder.value(input->second));
    if (!is_float(value.dtype())) refuse("'{}' is {}, and has no gradient", name, type_of(value));
  }
  return values;
}

}  // namespace

void add_gradient_outputs(Builder& builder, const std::vector<std::string>& variables,
                          const std::vector<std::string>& weights) {
  if (variables.empty()) return;
  const std::vector<Value> xs = values_named(builder, variables, weights);
  std::vector<Port> results = builder.graph().outputs;
  std::erase_if(results, [&](const Port& y) { return !is_float(builder.graph()[y.node].dtype); });
  if (results.empty()) refuse("no output is a float, so there is nothing to differentiate");

  builder.set_origin("");
  const auto is_scalar = [&](const Port& y) { return product(builder.value(y.node).shape()) == 1; };
  std::vector<Value> gradients;
  if (std::ranges::count_if(results, is_scalar) == 1) {
    gradients = grad(builder.value(std::ranges::find_if(results, is_scalar)->node), xs);
  } else {
    std::vector<Value> ys, seeds;
    for (const auto& [name, node, _] : results) {
      const Value& y = ys.emplace_back(builder.value(node));
      // An input cannot have a size that the run computes, so it gets one of its own.
      Shape shape = y.shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (!builder.facts().is_known_by(shape[axis], 0))
          shape[axis] = Dim::named(fmt::format("{}.grad.{}", name, axis));
      }
      seeds.push_back(assuming_shape(builder.input(name + ".grad", y.dtype(), shape), y.shape()));
    }
    gradients = grad(ys, xs, seeds);
  }
  for (size_t i = 0; i < xs.size(); ++i) builder.output(variables[i] + ".grad", gradients[i]);
}

}  // namespace braze
