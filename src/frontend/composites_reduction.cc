#include "braze/grad.h"
#include "frontend/composites.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Where `x` has its `extreme` along `axis`. If that is NaN it equals nothing, and any NaN is it.
Value position_of(const Value& x, const Value& extreme, int axis, Tie tie) {
  if (!Builder::of(x).facts().assume(x.dim(axis) - 1, "an axis that is not empty")) {
    refuse("an empty axis has no extreme element");
  }
  Value found = equal(x, extreme);
  if (is_float(x.dtype())) found = found | is_nan(x);
  const Value position = positions(x, axis);
  if (tie == Tie::Last) return reduce_max(where(found, position, 0), {axis});
  return reduce_min(where(found, position, size_scalar(x, x.dim(axis))), {axis});
}

Shape batch_of(const Value& matrices) {
  Shape shape = matrices.shape();
  shape.resize(shape.size() - 2);
  return shape;
}

Value with_batch(const Value& matrices, Shape batch) {
  batch.insert(batch.end(), {matrices.dim(-2), matrices.dim(-1)});
  return broadcast_to(matrices, batch);
}

Value with_softmax_derivative(const Value& y, const Value& x, const std::vector<int>& axes) {
  return with_derivative(y, {x}, [axes](const Backward& at) {
    return Gradients{at.result * (at.seed - reduce_sum(at.seed * at.result, axes))};
  });
}

}  // namespace

Value mean(const Value& x, const std::vector<int>& axes) {
  Index count = 1;
  for (int axis : normalize_axes(axes, x.rank())) count = count * x.dim(axis);
  // The sum is a step of the caller's operator, if there is one, as its terms are.
  const Value sum = reduce_sum(widen(x), axes);
  // A true division, so that equal elements whose sum is exact are their own mean.
  return narrow(sum / cast(size_scalar(x, count), sum.dtype()), x.dtype());
}

Value variance(const Value& x, const std::vector<int>& axes) {
  return rounded_once(x, [&](const Value& v) {
    const Value centred = v - mean(v, axes);
    return mean(centred * centred, axes);
  });
}

Value argmax(const Value& x, int axis) { return argmax(x, axis, Tie::First); }
Value argmin(const Value& x, int axis) { return argmin(x, axis, Tie::First); }

Value argmax(const Value& x, int axis, Tie tie) {
  return position_of(x, reduce_max(x, {axis}), axis, tie);
}

Value argmin(const Value& x, int axis, Tie tie) {
  return position_of(x, reduce_min(x, {axis}), axis, tie);
}

Value log_sum_exp(const Value& x, const std::vector<int>& axes) {
  return rounded_once(x, [&](const Value& v) {
    // Shifting by an infinite maximum would turn the right answer, that infinity, into NaN.
    const Value peak = reduce_max(v, axes);
    const Value shift = stop_gradient(where(equal(abs(peak), kInfinity), 0, peak));
    return log(reduce_sum(exp(v - shift), axes)) + shift;
  });
}

Value softmax(const Value& x, int axis) { return joint_softmax(x, {axis}); }
Value log_softmax(const Value& x, int axis) { return joint_log_softmax(x, {axis}); }

Value joint_softmax(const Value& x, const std::vector<int>& axes) {
  return rounded_once(x, [&](const Value& v) {
    const Value e = exp(v - reduce_max(v, axes));
    return with_softmax_derivative(e * (1 / reduce_sum(e, axes)), v, axes);
  });
}

Value joint_log_softmax(const Value& x, const std::vector<int>& axes) {
  return rounded_once(x, [&](const Value& v) {
    const Value shifted = v - reduce_max(v, axes);
    const Value weight = exp(shifted);
    // The weights that are 1 are summed apart, so that they do not swallow the small ones.
    const Value ones = floor(weight);
    const Value ties = reduce_sum(ones, axes) - 1;
    const Value y = shifted - log1p(reduce_sum(weight - ones, axes) + ties);
    return with_derivative(y, {v}, [axes](const Backward& at) {
      return Gradients{at.seed - exp(at.result) * reduce_sum(at.seed, axes)};
    });
  });
}

Value masked_softmax(const Value& x, int axis) {
  return rounded_once(x, [&](const Value& v) {
    const Value all_masked = equal(reduce_max(v, {axis}), -kInfinity);
    return with_softmax_derivative(where(all_masked, 0, softmax(v, axis)), v, {axis});
  });
}

Normalized normalized(const Value& x, const std::vector<int>& axes, double epsilon) {
  // The mean has rounded, and a small epsilon would blow what is left of a constant row up to 1.
  // The sweep that finds the variance also finds that error.
  const Builder::OneOperator scope(Builder::of(x));
  const Value wide = widen(x);
  const Value rough = mean(wide, axes);
  const Value centred = wide - rough;
  const Value error = mean(centred, axes);
  const Value variance = maximum(mean(centred * centred, axes) - error * error, 0);
  const Value scale = rsqrt(variance + epsilon);
  const auto rule = [axes](const Backward& at) {
    const Value along_result = at.result * mean(at.seed * at.result, axes);
    return Gradients{(at.seed - mean(at.seed, axes) - along_result) * at.operands[1]};
  };
  const Value result = with_derivative((centred - error) * scale, {wide, scale}, rule);
  return {result, rough + error, variance, scale};
}

Value layer_norm(const Value& x, const std::vector<int>& axes, double epsilon) {
  return narrow(normalized(x, axes, epsilon).result, x.dtype());
}

Value rms_norm(const Value& x, const std::vector<int>& axes, double epsilon) {
  return rounded_once(x, [&](const Value& v) { return v * rsqrt(mean(v * v, axes) + epsilon); });
}

Value group_norm(const Value& x, const Index& groups, double epsilon) {
  const Value grouped = reshape_axes(x, 1, 2, {groups, exact_quotient(x, x.dim(1), groups)});
  return reshape(layer_norm(grouped, axis_range(2, grouped.rank()), epsilon), x.shape());
}

Value matmul(const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0) refuse("a matrix product cannot take a scalar");
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  // One matrix serves every row of `a`, so there is no batch to broadcast it over.
  if (b.rank() == 2) return dot(a, b);
  const Shape batch = broadcast_shapes(Builder::of(a), batch_of(a), batch_of(b));
  const Value left = with_batch(a, batch);
  return dot(left, with_batch(b, batch));
}

}  // namespace braze
