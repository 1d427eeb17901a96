#include "frontend/autodiff/gradient_outputs.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "braze/grad.h"
#include "frontend/composites.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

Value variable_named(Builder& builder, const std::string& name,
                     const std::vector<std::string>& weights) {
  std::vector<std::string> known;
  for (const Port& input : builder.graph().inputs) {
    Value value = builder.value(input.node);
    if (input.name == name) {
      if (!is_float(value.dtype())) refuse("'{}' is {}, and has no gradient", name, type_of(value));
      return value;
    }
    if (std::ranges::count(weights, input.name) == 0) known.push_back(input.name);
  }
  known.insert(known.end(), weights.begin(), weights.end());
  constexpr size_t kNamesShown = 20;
  const size_t rest = known.size() - std::min(known.size(), kNamesShown);
  known.resize(known.size() - rest);
  refuse("there is no input or weight '{}' to differentiate for: the model has '{}'{}", name,
         fmt::join(known, "', '"), rest > 0 ? fmt::format(" and {} more", rest) : "");
}

}  // namespace

void add_gradient_outputs(Builder& builder, const std::vector<std::string>& variables,
                          const std::vector<std::string>& weights) {
  if (variables.empty()) return;
  std::vector<Value> xs;
  for (const std::string& name : variables) {
    if (std::ranges::count(variables, name) > 1) refuse("two gradients are for '{}'", name);
    xs.push_back(variable_named(builder, name, weights));
  }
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
    for (const auto& [name, node] : results) {
      const Value& y = ys.emplace_back(builder.value(node));
      seeds.push_back(builder.input(name + ".grad", y.dtype(), y.shape()));
    }
    gradients = grad(ys, xs, seeds);
  }
  for (size_t i = 0; i < xs.size(); ++i) builder.output(variables[i] + ".grad", gradients[i]);
}

}  // namespace braze
