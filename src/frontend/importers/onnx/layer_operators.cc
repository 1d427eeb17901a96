// Matrix products, normalisation and dropout.

#include "frontend/composites.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/norms.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// A weight or bias for `x`: in its dtype, and stretched to its shape, never the other way round.
Value fitted_to(const Value& x, const Value& parameter) {
  return broadcast_to(cast(parameter, x.dtype()), x.shape());
}

/// A vector, lined up with axis 1 of `x`.
Value per_channel(const Value& x, const Value& vector) {
  if (x.rank() < 2 || vector.rank() != 1) {
    refuse("{} does not give one value for each channel of {}", to_string(vector.shape()),
           to_string(x.shape()));
  }
  return append_axes(cast(vector, x.dtype()), x.rank() - 2);
}

/// `x * scale + bias` for each channel, from inputs 1 and 2.
Value channel_affine(Call& call, const Value& x) {
  const Value scaled = x * fitted_to(x, per_channel(x, call.input(1)));
  return scaled + fitted_to(x, per_channel(x, call.input(2)));
}

double epsilon_of(Call& call) { return call.real("epsilon", 1e-5F); }

DType stash_type(Call& call) { return call.dtype("stash_type").value_or(DType::F32); }

/// Input 0 in the type that statistics are taken in, which is never narrower than float32.
Value stashed_input(Call& call) {
  const Value x = call.input(0);
  return stash_type(call) == DType::F64 ? cast(x, DType::F64) : widen(x);
}

Value scaled(const Value& x, double factor) {
  return factor == 1 ? x : rounded_once(x, [&](const Value& v) { return v * factor; });
}

/// Before opset 7, a node was in training mode unless it said otherwise.
void check_is_test(Call& call) {
  if (call.opset() < 7 && call.integer("is_test", 0) == 0)
    refuse("in operator set {} it is in training mode, so 'is_test' must be set", call.opset());
}

Value gemm(Call& call) {
  Value a = call.input(0);
  Value b = call.input(1);
  if (b.rank() != 2) refuse("input 1 must be a matrix, not {}", to_string(b.shape()));
  // Since opset 29, `a` may be a vector or have leading axes.
  if (call.flag("transA") && a.rank() > 1) a = swap_axes(a, -2, -1);
  if (call.flag("transB")) b = swap_axes(b, 0, 1);
  const Value y = scaled(matmul(a, b), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  if (call.opset() < 7) call.ignore("broadcast");  // Without it, input 2 has the whole shape.
  const auto c = call.optional_input(2);
  return c && beta != 0 ? y + broadcast_to(scaled(*c, beta), y.shape()) : y;
}

std::vector<Value> layer_normalization(Call& call) {
  const Value x = stashed_input(call);
  const std::vector<int> axes = axis_range(call.axis(x.rank(), -1), x.rank());
  const double epsilon = epsilon_of(call);
  Value y = layer_norm(x, axes, epsilon);
  y = y * fitted_to(y, call.input(1));
  if (const auto bias = call.optional_input(2)) y = y + fitted_to(y, *bias);
  y = cast(y, call.input(0).dtype());
  if (call.output_count() == 1) return {y};
  return {y, cast(mean(x, axes), stash_type(call)),
          cast(rsqrt(variance(x, axes) + epsilon), stash_type(call))};
}

Value rms_normalization(Call& call) {
  const Value x = stashed_input(call);
  const Value scale = call.input(1);
  const Value y = rms_norm(x, axis_range(call.axis(x.rank(), -1), x.rank()), epsilon_of(call));
  return cast(y * fitted_to(y, scale), scale.dtype());
}

Value instance_normalization(Call& call) {
  return rounded_once(call.input(0), [&](const Value& x) {
    return channel_affine(call, layer_norm(x, axis_range(2, x.rank()), epsilon_of(call)));
  });
}

Value group_normalization(Call& call) {
  const Value x = stashed_input(call);
  const Index groups = call.integer("num_groups");
  const Value y = group_norm(x, groups, epsilon_of(call));
  // Opset 18 had a scale and a bias for each group, not for each channel.
  const Value affected =
      call.opset() < 21 ? reshape_axes(y, 1, 2, {groups, exact_quotient(x, x.dim(1), groups)}) : y;
  return cast(reshape(channel_affine(call, affected), x.shape()), call.input(0).dtype());
}

std::vector<Value> batch_normalization(Call& call) {
  check_is_test(call);
  if (!call.flag("spatial", true)) refuse("spatial=0 is not supported");
  const Value x = widen(call.input(0));
  const double momentum = call.real("momentum", 0.9F);
  const Value running_mean = per_channel(x, call.input(3));
  const Value running_variance = per_channel(x, call.input(4));
  if (!call.flag("training_mode")) {
    // Both are computed for each channel, so that they fold when the operands are weights.
    const Value scale = per_channel(x, call.input(1)) / sqrt(running_variance + epsilon_of(call));
    const Value shift = per_channel(x, call.input(2)) - running_mean * scale;
    return {cast(x * fitted_to(x, scale) + fitted_to(x, shift), call.input(0).dtype())};
  }

  std::vector<int> axes = axis_range(2, x.rank());
  axes.push_back(0);
  const Value batch_mean = mean(x, axes);
  const Value batch_variance = variance(x, axes);
  const auto updated = [&](const Value& running, const Value& current) {
    const Value kept = running * momentum;
    return cast(reshape(kept + current * (1 - momentum), {x.dim(1)}), call.input(3).dtype());
  };
  const Value y = (x - batch_mean) * rsqrt(batch_variance + epsilon_of(call));
  return {cast(channel_affine(call, y), call.input(0).dtype()), updated(running_mean, batch_mean),
          updated(running_variance, batch_variance)};
}

/// Outside training nothing is dropped, whatever the ratio.
std::vector<Value> dropout(Call& call) {
  check_is_test(call);
  call.ignore("ratio");
  call.ignore("seed");
  call.optional_input(1);
  if (const auto training = call.optional_input(2)) {
    if (call.builder().contents(*training) != Shape{0})
      refuse("training_mode must be constant false");
  }
  const Value x = call.input(0);
  if (!call.wants_output(1)) return {x};
  const DType mask_type = call.opset() < 10 ? x.dtype() : DType::Bool;
  return {x, broadcast_to(call.builder().integer_scalar(mask_type, 1), x.shape())};
}

Value mean_variance_normalization(Call& call) {
  std::vector<int> axes = call.axis_list("axes").value_or(std::vector{0, 2, 3});
  if (axes.empty()) axes = axis_range(0, call.input(0).rank());
  return rounded_once(call.input(0), [&](const Value& x) {
    const Value centred = x - mean(x, axes);
    Index count = 1;
    for (const int axis : axes) count = count * x.dim(axis);
    const Value deviation = p_norm(centred, 2, axes) / sqrt(cast(size_scalar(x, count), x.dtype()));
    return centred / (deviation + call.real("epsilon", 1e-9F));
  });
}

/// Each row of input 0, times each of the matrices that its row of input 2 selects.
Value grouped_matmul(Call& call) {
  const Value x = call.input(0);
  Value weights = call.input(1);
  const Value groups = call.input(2);
  if (x.rank() != 2 || weights.rank() != 3 || groups.rank() != 2) {
    refuse("the inputs must have 2, 3 and 2 axes, not {}, {} and {}", x.rank(), weights.rank(),
           groups.rank());
  }
  if (!call.builder().facts().assume_equal(x.dim(1),
                                           weights.dim(call.integer("transB", 0) != 0 ? 2 : 1))) {
    refuse("the weights {} do not fit the input {}", to_string(weights.shape()),
           to_string(x.shape()));
  }
  if (call.integer("transB", 0) != 0) weights = swap_axes(weights, 1, 2);
  // As a sum of products, the selected matrices are read in place and never copied.
  const Value chosen = widen(take(weights, groups, 0));
  Value y = squeeze(reduce_sum(unsqueeze(widen(x), {1, 3}) * chosen, {2}), {2});
  if (const auto bias = call.optional_input(3)) y = y + fitted_to(y, take(*bias, groups, 0));
  return cast(y, x.dtype());
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", batch_normalization},
    {"Dropout", dropout},
    {"Gemm", gemm},
    {"GroupNormalization", group_normalization},
    {"GroupedMatMul", grouped_matmul},
    {"InstanceNormalization", instance_normalization},
    {"LayerNormalization", layer_normalization},
    {"MatMul", [](Call& call) { return matmul(call.input(0), call.input(1)); }},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", rms_normalization},
};

}  // namespace

std::span<const Operator> layer_operators() { return kOperators; }

}  // namespace braze::onnx
