// Activations and softmaxes.

#include "frontend/importers/paddle/operators.h"

namespace braze::paddle {
namespace {

using X = const Value&;

/// An activation as `formula(call, x)`, rounded once.
template <Value (*formula)(Call&, X)>
Value of(Call& call) {
  return rounded_once(call.input(0), [&](X x) { return formula(call, x); });
}

template <Value (*function)(X)>
Value plain(Call& call) {
  return rounded_once(call.input(0), function);
}

/// A clamp that passes no gradient at its bounds.
Value saturated(X x, double low, double high) {
  return where(less_equal(x, low), low, where(greater_equal(x, high), high, x));
}

Value relu6(X x) { return saturated(x, 0, 6); }
Value hardswish(X x) { return x * saturated(x + 3, 0, 6) / 6; }
Value log_sigmoid(X x) { return -softplus(-x); }
Value softsign(X x) { return x / (1 + abs(x)); }
Value tanh_shrink(X x) { return x - tanh(x); }

Value celu(Call& call, X x) {
  const double alpha = call.real("alpha");
  return where(less(x, 0), alpha * expm1(minimum(x, 0) / alpha), x);
}

Value scaled_elu(Call& call, X x) { return call.real("scale") * elu(x, call.real("alpha")); }
Value leaky(Call& call, X x) { return leaky_relu(x, call.real("negative_slope")); }
Value hardtanh(Call& call, X x) { return saturated(x, call.real("t_min"), call.real("t_max")); }
Value stanh(Call& call, X x) { return call.real("scale_b") * tanh(x * call.real("scale_a")); }

Value hardshrink(Call& call, X x) { return where(less(abs(x), call.real("threshold")), 0, x); }

Value softshrink(Call& call, X x) {
  const double threshold = call.real("threshold");
  return where(less_equal(abs(x), threshold), 0, x - sign(x) * threshold);
}

Value thresholded_relu(Call& call, X x) {
  return where(greater(x, call.real("threshold")), x, call.real("value", 0));
}

Value mish(Call& call, X x) {
  return x * tanh(where(greater(x, call.real("lambda")), x, softplus(x)));
}

Value scaled_softplus(Call& call, X x) {
  const double beta = call.real("beta");
  return where(greater(x * beta, call.real("threshold")), x, softplus(x * beta) / beta);
}

Value prelu(Call& call) {
  const Value x = call.input(0);
  const Value slopes = call.input(1);
  const auto mode = call.choice("mode", {"all", "channel", "element"});
  const bool is_last = has_channels_last(call);
  const auto leaking = [&](X slope) { return where(greater(x, 0), x, x * slope); };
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
  const Value grouped =
      reshape_axes(x, axis, axis + 1, {exact_quotient(x, x.dim(axis), groups), groups});
  return squeeze(first_maximum(grouped, {axis + 1}), {axis + 1});
}

Value swiglu(Call& call, X x) {
  if (const auto y = call.optional_input(1)) return silu(x) * widen(*y);
  const Index half = exact_quotient(x, x.dim(-1), 2);
  const Values halves = split(x, -1, {half, half});
  return silu(halves[0]) * halves[1];
}

template <Value (*function)(X, const std::vector<int>&)>
Value distribution(Call& call) {
  const Value x = call.input(0);
  return function(x, axes_of(x, {call.integer("axis")}));
}

constexpr Operator kOperators[] = {
    {"celu", of<celu>},
    {"elu", [](Call& call) { return elu(call.input(0), call.real("alpha")); }},
    {"gelu",
     [](Call& call) { return (call.flag("approximate") ? gelu_tanh : gelu)(call.input(0)); }},
    {"hardshrink", of<hardshrink>},
    {"hardsigmoid",
     [](Call& call) {
       return hard_sigmoid(call.input(0), call.real("slope"), call.real("offset"));
     }},
    {"hardswish", plain<hardswish>},
    {"hardtanh", of<hardtanh>},
    {"leaky_relu", of<leaky>},
    {"log_softmax", distribution<joint_log_softmax>},
    {"logsigmoid", plain<log_sigmoid>},
    {"maxout", maxout},
    {"mish", of<mish>},
    {"prelu", prelu},
    {"relu", plain<relu>},
    {"relu6", plain<relu6>},
    {"selu", of<scaled_elu>},
    {"sigmoid", plain<sigmoid>},
    {"silu", plain<silu>},
    {"softmax", distribution<joint_softmax>},
    {"softplus", of<scaled_softplus>},
    {"softshrink", of<softshrink>},
    {"softsign", plain<softsign>},
    {"stanh", of<stanh>},
    {"swiglu", of<swiglu>},
    {"swish", plain<silu>},
    {"tanh_shrink", plain<tanh_shrink>},
    {"thresholded_relu", of<thresholded_relu>},
};

}  // namespace

std::span<const Operator> activation_operators() { return kOperators; }

}  // namespace braze::paddle
