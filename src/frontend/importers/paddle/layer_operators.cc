// Matrix products and norms.

#include <algorithm>

#include "frontend/einsum.h"
#include "frontend/importers/paddle/operators.h"

namespace braze::paddle {
namespace {

using X = const Value&;

Value transposed_if(bool transposes, X x) {
  return transposes && x.rank() >= 2 ? swap_axes(x, -1, -2) : x;
}

Value product_of(Call& call) {
  const Value a = transposed_if(call.flag("transpose_x", false), call.input(0));
  return matmul(a, transposed_if(call.flag("transpose_y", false), call.input(1)));
}

Value linear(Call& call) {
  const Value weight = transposed_if(call.flag("transpose_weight", false), call.input(1));
  return matmul(call.input(0), weight) + call.input(2);
}

Value fused_linear(Call& call) {
  const Value x = transposed_if(call.flag("trans_x"), call.input(0));
  const Value sums = matmul(x, transposed_if(call.flag("trans_y"), call.input(1)));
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
  // This axis stands for the first one of size 3.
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
  return rounded_once(matmul(call.input(1), call.input(2)), [&](X sums) {
    Value scaled = sums * call.real("alpha");
    const Value addend = broadcast_to(widen(call.input(0)), sums.shape());
    // As in BLAS, a factor of 0 drops even NaN.
    return call.real("beta") == 0 ? scaled : scaled + addend * call.real("beta");
  });
}

Value bilinear(Call& call) {
  const Value sums = einsum("bi,oij,bj->bo", {call.input(0), call.input(2), call.input(1)});
  const auto bias = call.optional_input(3);
  return bias ? sums + *bias : sums;
}

/// `x * scale + bias`, by the optional operands at `first` and after it, each taken as `shape`.
Value affine(Call& call, Value x, int first, const Shape& shape) {
  if (const auto scale = call.optional_input(first))
    x = x * reshape(cast(*scale, x.dtype()), shape);
  if (const auto bias = call.optional_input(first + 1))
    x = x + reshape(cast(*bias, x.dtype()), shape);
  return x;
}

/// That of a number for each channel, to broadcast against `[batch, channels, ...]`.
Shape per_channel(X x) {
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.dim(1);
  return shape;
}

Shape sizes_from(X x, int first) {
  const Shape shape = x.shape();
  return {shape.begin() + first, shape.end()};
}

/// The result, the mean and the variance.
Values layer_normalization(Call& call) {
  const Value x = call.input(0);
  const int first = call.axis("begin_norm_axis", x.rank());
  const std::vector<int> axes = axis_range(first, x.rank());
  const Normalized norm = normalized(x, axes, call.real("epsilon"));
  return {cast(affine(call, norm.result, 1, sizes_from(x, first)), x.dtype()),
          squeeze(norm.mean, axes), squeeze(norm.variance, axes)};
}

/// The result, the mean and the variance.
Values group_normalization(Call& call) {
  const Value x = channels_first_input(call);
  const int64_t groups = call.positive("groups");
  const Value grouped = reshape_axes(x, 1, 2, {groups, exact_quotient(x, x.dim(1), groups)});
  const std::vector<int> axes = axis_range(2, grouped.rank());
  const Normalized norm = normalized(grouped, axes, call.real("epsilon"));
  const Value y = cast(affine(call, reshape(norm.result, x.shape()), 1, per_channel(x)), x.dtype());
  return {in_data_format(call, y), squeeze(norm.mean, axes), squeeze(norm.variance, axes)};
}

/// The result, the mean and the reciprocal of the deviation.
Values instance_normalization(Call& call) {
  const Value x = with_rank(call.input(0), 2);
  const Normalized norm = normalized(x, axis_range(2, x.rank()), call.real("epsilon"));
  const Shape flat = {x.dim(0) * x.dim(1)};
  return {cast(affine(call, norm.result, 1, per_channel(x)), x.dtype()), reshape(norm.mean, flat),
          reshape(norm.scale, flat)};
}

/// The result, the running mean and variance, and the mean and reciprocal deviation that it used.
Values batch_normalization(Call& call) {
  const Value x = channels_first_input(call);
  const Value running_mean = call.input(1);
  const Value running_variance = call.input(2);
  const double epsilon = call.real("epsilon");
  const double momentum = call.real("momentum");
  const bool is_test = call.flag("is_test");
  const bool always_learns = call.flag("trainable_statistics");
  const Shape shape = per_channel(x);
  const auto result = [&](X y) { return in_data_format(call, cast(y, x.dtype())); };

  if (call.flag("use_global_stats") || (is_test && !always_learns)) {
    const Value wide = widen(x);
    const Value mean = reshape(cast(running_mean, wide.dtype()), shape);
    const Value scale = rsqrt(reshape(cast(running_variance, wide.dtype()), shape) + epsilon);
    const auto gain = call.optional_input(3);
    const Value factor = gain ? scale * reshape(cast(*gain, wide.dtype()), shape) : scale;
    // One multiply-add for each element.
    const Value offset = affine(call, -mean * scale, 3, shape);
    return {result(wide * factor + offset), running_mean, running_variance, running_mean,
            reshape(scale, {x.dim(1)})};
  }
  std::vector<int> axes = axis_range(0, x.rank());
  axes.erase(axes.begin() + 1);
  const Normalized norm = normalized(x, axes, epsilon);
  const auto updated = [&](X running, X latest) {
    const Value row = reshape(latest, running.shape());
    return cast(cast(running, row.dtype()) * momentum + row * (1 - momentum), running.dtype());
  };
  return {result(affine(call, norm.result, 3, shape)), updated(running_mean, norm.mean),
          updated(running_variance, norm.variance), squeeze(norm.mean, axes),
          squeeze(norm.scale, axes)};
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
