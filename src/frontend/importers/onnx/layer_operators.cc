// Matrix products, normalisation and dropout.

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/norms.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/products.h"
#include "frontend/ops/random.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

double epsilon_of(Call& call) { return call.real("epsilon", 1e-5F); }

DType stash_type(Call& call) { return call.dtype("stash_type").value_or(DType::F32); }

/// Input 0 in the type that statistics are taken in, which is never narrower than float32.
Value stashed_input(Call& call) {
  const Value x = call.input(0);
  return stash_type(call) == DType::F64 ? cast(x, DType::F64) : widen(x);
}

/// Refuses training mode, which before opset 7 is the default.
void check_is_test(Call& call) {
  if (call.opset() < 7 && call.integer("is_test", 0) == 0)
    refuse("in operator set {} it is in training mode, so 'is_test' must be set", call.opset());
}

Value general_product(Call& call) {
  const Value b = call.input(1);
  if (b.rank() != 2) refuse("input 1 must be a matrix, not {}", to_string(b.shape()));
  if (call.opset() < 7) call.ignore("broadcast");  // If unset, input 2 has the full shape.
  // Since opset 29, input 0 may be a vector or have leading axes.
  const Value a = transposed_if(call.input(0), call.flag("transA"));
  return gemm(a, transposed_if(b, call.flag("transB")), call.optional_input(2),
              call.real("alpha", 1), call.real("beta", 1));
}

std::vector<Value> layer_normalization(Call& call) {
  const Value x = stashed_input(call);
  const Normalized norm =
      normalized(x, axis_range(call.axis(x.rank(), -1), x.rank()), epsilon_of(call));
  const Value y = affine(norm.result, call.input(1), call.optional_input(2));
  return {cast(y, call.input(0).dtype()), cast(norm.mean, stash_type(call)),
          cast(norm.scale, stash_type(call))};
}

Value rms_normalization(Call& call) {
  const Value x = stashed_input(call);
  const Value scale = call.input(1);
  const Value y = rms_norm(x, axis_range(call.axis(x.rank(), -1), x.rank()), epsilon_of(call));
  return cast(affine(y, scale, std::nullopt), scale.dtype());
}

Value instance_normalization(Call& call) {
  return rounded_once(call.input(0), [&](const Value& x) {
    return channel_affine(layer_norm(x, axis_range(2, x.rank()), epsilon_of(call)), call.input(1),
                          call.input(2));
  });
}

Value group_normalization(Call& call) {
  const Value x = stashed_input(call);
  const Index groups = call.integer("num_groups");
  const Value y = group_normalized(x, groups, epsilon_of(call)).result;
  // Opset 18 had a scale and a bias for each group, not for each channel.
  const Value affected =
      channel_affine(call.opset() < 21 ? grouped(y, 1, groups) : y, call.input(1), call.input(2));
  return cast(reshape(affected, x.shape()), call.input(0).dtype());
}

std::vector<Value> batch_normalization(Call& call) {
  check_is_test(call);
  if (!call.flag("spatial", true)) refuse("spatial=0 is not supported");
  const Value x = call.input(0);
  const Value scale = call.input(1), bias = call.input(2);
  const Value stored_mean = call.input(3), stored_variance = call.input(4);
  const double momentum = call.real("momentum", 0.9F);
  if (!call.flag("training_mode")) {
    return {cast(
        folded_batch_norm(x, stored_mean, stored_variance, scale, bias, epsilon_of(call)).result,
        x.dtype())};
  }
  const Normalized norm = batch_normalized(x, epsilon_of(call));
  return {cast(channel_affine(norm.result, scale, bias), x.dtype()),
          moving_average(stored_mean, momentum, norm.mean, 1 - momentum),
          moving_average(stored_variance, momentum, norm.variance, 1 - momentum)};
}

/// Outside training nothing is dropped, whatever the ratio.
std::vector<Value> drop_out(Call& call) {
  check_is_test(call);
  call.ignore("ratio");
  call.ignore("seed");
  const Value x = call.input(0);
  const auto ratio = call.optional_input(1);
  if (const auto trains = call.optional_input(2);
      trains && call.builder().contents(*trains) != Shape{0}) {
    const Value given =
        ratio ? widen(scalar_input(call, 1)) : call.builder().real_scalar(DType::F32, 0.5);
    const Value rate = where(scalar_input(call, 2), given, 0);
    const Value kept = dropout_mask(random_bits_for(call, x.shape()), rate);
    return {dropout(x, kept, rate, /*multiplies=*/true), kept};
  }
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
  if (const auto bias = call.optional_input(3)) y = affine(y, std::nullopt, take(*bias, groups, 0));
  return cast(y, x.dtype());
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", batch_normalization},
    {"Dropout", drop_out},
    {"Gemm", general_product},
    {"GroupNormalization", group_normalization},
    {"GroupedMatMul", grouped_matmul},
    {"InstanceNormalization", instance_normalization},
    {"LayerNormalization", layer_normalization},
    {"MatMul", [](Call& call) { return matmul(call.input(0), call.input(1)); }},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", rms_normalization},
    // onnxruntime's name for it, which it writes in the standard domain.
    {"SimplifiedLayerNormalization", rms_normalization},
};

}  // namespace

std::span<const Operator> layer_operators() { return kOperators; }

}  // namespace braze::onnx
