// Activations and softmaxes.

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/activations.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/softmax.h"

namespace braze::paddle {
namespace {

using X = const Value&;

Value leaky(Call& call) {
  return rounded_once(call.input(0),
                      [&](X x) { return leaky_relu(x, call.real("negative_slope")); });
}

Value prelu(Call& call) {
  const Value x = call.input(0);
  const Value slopes = call.input(1);
  const auto mode = call.choice("mode", {"all", "channel", "element"});
  const bool is_last = has_channels_last(call);
  const auto leaking = [&](X slope) { return leaky_relu(x, slope, Side::Left); };
  if (mode == "all") return leaking(reshape(slopes, {}));
  Shape shape = with_rank(x, 2).shape();
  if (mode == "element") {
    shape[0] = 1;
    return leaking(reshape(slopes, shape));
  }
  const Value row = reshape(slopes, {x.dim(is_last ? -1 : 1)});
  return leaking(append_axes(row, is_last ? 0 : x.rank() - 2));
}

Value maxout(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis("axis", x.rank());
  const int64_t groups = call.positive("groups");
  const Value runs =
      reshape_axes(x, axis, axis + 1, {exact_quotient(x, x.dim(axis), groups), groups});
  return squeeze(first_maximum(runs, {axis + 1}), {axis + 1});
}

/// With one operand, the gate is its first half.
Value gated(Call& call) {
  const Value x = call.input(0);
  if (const auto y = call.optional_input(1)) return swiglu(x, *y);
  const Index half = exact_quotient(x, x.dim(-1), 2);
  const Values halves = split(x, -1, {half, half});
  return swiglu(halves[0], halves[1]);
}

template <Value (*function)(X, const std::vector<int>&)>
Value distribution(Call& call) {
  const Value x = call.input(0);
  return function(x, axes_of(x, {call.integer("axis")}));
}

constexpr Operator kOperators[] = {
    {"celu", [](Call& call) { return celu(call.input(0), call.real("alpha")); }},
    {"elu", [](Call& call) { return elu(call.input(0), call.real("alpha")); }},
    {"gelu",
     [](Call& call) { return (call.flag("approximate") ? gelu_tanh : gelu)(call.input(0)); }},
    {"hardshrink", [](Call& call) { return hard_shrink(call.input(0), call.real("threshold")); }},
    {"hardsigmoid",
     [](Call& call) {
       return hard_sigmoid(call.input(0), call.real("slope"), call.real("offset"));
     }},
    {"hardswish", unary<hard_swish>},
    {"hardtanh",
     [](Call& call) { return hard_tanh(call.input(0), call.real("t_min"), call.real("t_max")); }},
    {"leaky_relu", leaky},
    {"log_softmax", distribution<joint_log_softmax>},
    {"logsigmoid", unary<log_sigmoid>},
    {"maxout", maxout},
    {"mish", [](Call& call) { return mish(call.input(0), call.real("lambda")); }},
    {"prelu", prelu},
    {"relu", unary<relu>},
    {"relu6", [](Call& call) { return hard_tanh(call.input(0), 0, 6); }},
    {"selu", [](Call& call) { return elu(call.input(0), call.real("alpha"), call.real("scale")); }},
    {"sigmoid", unary<sigmoid>},
    {"silu", unary<silu>},
    {"softmax", distribution<joint_softmax>},
    {"softplus",
     [](Call& call) {
       return scaled_softplus(call.input(0), call.real("beta"), call.real("threshold"));
     }},
    {"softshrink", [](Call& call) { return soft_shrink(call.input(0), call.real("threshold")); }},
    {"softsign", unary<softsign>},
    {"stanh",
     [](Call& call) {
       return scaled_tanh(call.input(0), call.real("scale_b"), call.real("scale_a"));
     }},
    {"swiglu", gated},
    {"swish", unary<silu>},
    {"tanh_shrink", unary<tanh_shrink>},
    {"thresholded_relu",
     [](Call& call) {
       return thresholded_relu(call.input(0), call.real("threshold"), call.real("value", 0));
     }},
};

}  // namespace

std::span<const Operator> activation_operators() { return kOperators; }

}  // namespace braze::paddle
