// Matrix products and norms.

#include <algorithm>

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/einsum.h"
#include "frontend/ops/norms.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/products.h"
#include "frontend/ops/rounding.h"

namespace braze::paddle {
namespace {

using X = const Value&;

Value product_of(Call& call) {
  const Value a = transposed_if(call.input(0), call.flag("transpose_x", false));
  return matmul(a, transposed_if(call.input(1), call.flag("transpose_y", false)));
}

Value linear(Call& call) {
  const Value weight = transposed_if(call.input(1), call.flag("transpose_weight", false));
  return matmul(call.input(0), weight) + call.input(2);
}

Value fused_linear(Call& call) {
  const Value x = transposed_if(call.input(0), call.flag("trans_x"));
  const Value sums = matmul(x, transposed_if(call.input(1), call.flag("trans_y")));
  call.choice("activation", {"none"});
  return sums + call.input(2);
}

Value kronecker_product(Call& call) {
  const int rank = std::max(call.input(0).rank(), call.input(1).rank());
  const Value a = unsqueeze(call.input(0), axis_range(0, rank - call.input(0).rank()));
  const Value b = unsqueeze(call.input(1), axis_range(0, rank - call.input(1).rank()));
  Shape outer, inner, merged;
  for (int axis = 0; axis < rank; ++axis) {
    outer.insert(outer.end(), {a.dim(axis), 1});
    inner.insert(inner.end(), {1, b.dim(axis)});
    merged.push_back(a.dim(axis) * b.dim(axis));
  }
  const Value blocks = reshape(a, outer);
  return reshape(blocks * reshape(b, inner), merged);
}

Value cross_product(Call& call) {
  const Value a = call.input(0);
  const Shape shape = a.shape();
  // Paddle's default for "axis", which means the first axis of size 3.
  constexpr int64_t kUnnamed = 9;
  const int64_t given = call.integer("axis");
  const int axis = normalize_axis(
      given == kUnnamed ? std::find(shape.begin(), shape.end(), Index(3)) - shape.begin() : given,
      a.rank());
  const Values u = split(a, axis, {1, 1, 1});
  const Values v = split(reshape(call.input(1), shape), axis, {1, 1, 1});
  Values parts;
  for (int i = 1; i <= 3; ++i) {
    const Value forward = u[i % 3] * v[(i + 1) % 3];
    parts.push_back(forward - u[(i + 1) % 3] * v[i % 3]);
  }
  return concat(parts, axis);
}

Value inner_product(Call& call) {
  return rounded_once(call.input(0), [&](X x) {
    return squeeze(reduce_sum(x * reshape(widen(call.input(1)), x.shape()), {-1}), {-1});
  });
}

Value add_product(Call& call) {
  return gemm(call.input(1), call.input(2), call.input(0), call.real("alpha"), call.real("beta"));
}

Value bilinear(Call& call) {
  const Value sums = einsum("bi,oij,bj->bo", {call.input(0), call.input(2), call.input(1)});
  const auto bias = call.optional_input(3);
  return bias ? sums + *bias : sums;
}

/// The optional operand at `position`, as `shape`.
std::optional<Value> parameter(Call& call, int position, const Shape& shape) {
  const auto given = call.optional_input(position);
  return given ? std::optional(reshape(*given, shape)) : std::nullopt;
}

/// The normalised `y`, with the scale and the bias for each channel that start at operand `first`.
Value with_channel_parameters(Call& call, X y, int first) {
  const std::optional<Value> scale = parameter(call, first, {y.dim(1)});
  return channel_affine(y, scale, parameter(call, first + 1, {y.dim(1)}));
}

/// The result, the mean and the variance.
Values layer_normalization(Call& call) {
  const Value x = call.input(0);
  const int first = call.axis("begin_norm_axis", x.rank());
  const std::vector<int> axes = axis_range(first, x.rank());
  const Normalized norm = normalized(x, axes, call.real("epsilon"));
  const std::optional<Value> scale = parameter(call, 1, sizes_from(x, first));
  const Value y = affine(norm.result, scale, parameter(call, 2, sizes_from(x, first)));
  return {cast(y, x.dtype()), squeeze(norm.mean, axes), squeeze(norm.variance, axes)};
}

/// The result, the mean and the variance.
Values group_normalization(Call& call) {
  const Value x = channels_first_input(call);
  const int64_t groups = call.positive("groups");
  const Normalized norm = group_normalized(x, groups, call.real("epsilon"));
  const Value y = cast(with_channel_parameters(call, norm.result, 1), x.dtype());
  const Shape statistics = {x.dim(0), groups};
  return {in_data_format(call, y), reshape(norm.mean, statistics),
          reshape(norm.variance, statistics)};
}

/// The result, the mean and the reciprocal of the deviation.
Values instance_normalization(Call& call) {
  const Value x = with_rank(call.input(0), 2);
  const Normalized norm = normalized(x, axis_range(2, x.rank()), call.real("epsilon"));
  return {cast(with_channel_parameters(call, norm.result, 1), x.dtype()), flat(norm.mean),
          flat(norm.scale)};
}

/// The result, the running mean and variance, and the mean and reciprocal deviation that it used.
Values batch_normalization(Call& call) {
  const Value x = channels_first_input(call);
  const Shape channels = {x.dim(1)};
  const Value stored_mean = reshape(call.input(1), channels);
  const Value stored_variance = reshape(call.input(2), channels);
  const double epsilon = call.real("epsilon");
  const double momentum = call.real("momentum");
  const bool is_test = call.flag("is_test");
  const bool always_learns = call.flag("trainable_statistics");
  const auto result = [&](X y) { return in_data_format(call, cast(y, x.dtype())); };

  if (call.flag("use_global_stats") || (is_test && !always_learns)) {
    const std::optional<Value> scale = parameter(call, 3, channels);
    const Normalized norm = folded_batch_norm(x, stored_mean, stored_variance, scale,
                                              parameter(call, 4, channels), epsilon);
    // The very operands, so that the program is seen not to overwrite them.
    return {result(norm.result), call.input(1), call.input(2), stored_mean, flat(norm.scale)};
  }
  const Normalized norm = batch_normalized(x, epsilon);
  return {result(with_channel_parameters(call, norm.result, 3)),
          moving_average(stored_mean, momentum, norm.mean, 1 - momentum),
          moving_average(stored_variance, momentum, norm.variance, 1 - momentum), flat(norm.mean),
          flat(norm.scale)};
}

constexpr Operator kOperators[] = {
    {"addmm", add_product},
    {"baddbmm", add_product},
    {"batch_norm", batch_normalization},
    {"bilinear", bilinear},
    {"bmm", product_of},
    {"cross", cross_product},
    {"dot", inner_product},
    {"einsum", [](Call& call) { return einsum(call.text("equation"), call.list(0)); }},
    {"fused_gemm_epilogue", fused_linear},
    {"group_norm", group_normalization},
    {"instance_norm", instance_normalization},
    {"kron", kronecker_product},
    {"layer_norm", layer_normalization},
    {"linear_v2", linear},
    {"matmul", product_of},
    {"mv", product_of},
};

}  // namespace

std::span<const Operator> layer_operators() { return kOperators; }

}  // namespace braze::paddle
