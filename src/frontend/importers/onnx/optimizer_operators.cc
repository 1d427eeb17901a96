// One step of an optimiser. Its inputs are the learning rate, the number of steps so far, and then
// lists of equal length: the weights, their gradients, and each kind of state.

#include "frontend/importers/onnx/operators.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::onnx {
namespace {

/// From a tensor of weights, its gradient and its states, to the new weights and the new states.
using Update = std::function<std::vector<Value>(const Value& x, const Value& gradient,
                                                const std::vector<Value>& states)>;

/// Updates each tensor of weights. `decay` times the weights is added to their gradient first.
std::vector<Value> update_all(Call& call, int state_count, double decay, const Update& update) {
  const std::vector<Value> inputs = call.inputs();
  const int lists = 2 + state_count;
  const int count = static_cast<int>(inputs.size() - 2) / lists;
  if (count < 1 || 2 + count * lists != std::ssize(inputs))
    refuse("it takes 2 inputs and then {} lists of equal length, not {} inputs", lists,
           inputs.size());
  std::vector<std::vector<Value>> updated;
  for (int i = 0; i < count; ++i) {
    const auto from_list = [&](int list) { return inputs[2 + list * count + i]; };
    const Value x = from_list(0);
    if (!is_float(x.dtype())) refuse("weights must be floats, not {}", type_of(x));
    std::vector<Value> states;
    for (int list = 2; list < lists; ++list) states.push_back(from_list(list));
    updated.push_back(update(x, decay * x + from_list(1), states));
  }
  std::vector<Value> results;
  for (int list = 0; list <= state_count; ++list) {
    for (const std::vector<Value>& values : updated) results.push_back(values[list]);
  }
  return results;
}

Value learning_rate(Call& call) { return cast(scalar_input(call, 0), DType::F64); }
Value steps_so_far(Call& call) { return cast(scalar_input(call, 1), DType::F64); }

std::vector<Value> adagrad(Call& call) {
  const Value first_rate = learning_rate(call);
  const Value rate = first_rate / (1 + steps_so_far(call) * call.real("decay_factor", 0));
  const double epsilon = call.real("epsilon", 1e-6);
  const auto update = [&](const Value& x, const Value& gradient, const std::vector<Value>& states) {
    const Value squares = states[0] + gradient * gradient;
    return std::vector{x - cast(rate, x.dtype()) * gradient / (sqrt(squares) + epsilon), squares};
  };
  return update_all(call, 1, call.real("norm_coefficient", 0), update);
}

std::vector<Value> adam(Call& call) {
  const double alpha = call.real("alpha", 0.9F);
  const double beta = call.real("beta", 0.999F);
  const double epsilon = call.real("epsilon", 1e-6);
  const double kept = 1 - call.real("norm_coefficient_post", 0);
  const Value steps = steps_so_far(call);
  const Value correction = sqrt(1 - pow(beta, steps)) / (1 - pow(alpha, steps));
  const Value rate = learning_rate(call) * where(greater(steps, 0), correction, 1);
  const auto update = [&](const Value& x, const Value& gradient, const std::vector<Value>& states) {
    const Value velocity = alpha * states[0] + (1 - alpha) * gradient;
    const Value squares = beta * states[1] + (1 - beta) * (gradient * gradient);
    const Value moved = x - cast(rate, x.dtype()) * (velocity / (sqrt(squares) + epsilon));
    return std::vector{kept * moved, velocity, squares};
  };
  return update_all(call, 2, call.real("norm_coefficient", 0), update);
}

std::vector<Value> momentum(Call& call) {
  const double alpha = required_attribute<float>(call, "alpha");
  const double beta = required_attribute<float>(call, "beta");
  required_attribute<std::string_view>(call, "mode");
  const bool looks_ahead = call.choice("mode", {"standard", "nesterov"}) == "nesterov";
  const Value rate = learning_rate(call);
  const Value has_begun = greater(steps_so_far(call), 0);
  const auto update = [&](const Value& x, const Value& gradient, const std::vector<Value>& states) {
    const Value velocity = alpha * states[0] + where(has_begun, beta * gradient, gradient);
    const Value direction = looks_ahead ? gradient + alpha * velocity : velocity;
    return std::vector{x - cast(rate, x.dtype()) * direction, velocity};
  };
  return update_all(call, 1, required_attribute<float>(call, "norm_coefficient"), update);
}

constexpr Operator kOperators[] = {{"Adagrad", adagrad}, {"Adam", adam}, {"Momentum", momentum}};

}  // namespace

std::span<const Operator> optimizer_operators() { return kOperators; }

}  // namespace braze::onnx
