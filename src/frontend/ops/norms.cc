#include "frontend/ops/norms.h"

#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/windows.h"
#include "ir/diagnostics.h"

namespace braze {

Value per_channel(const Value& x, const Value& vector) {
  if (x.rank() < 2 || vector.rank() != 1) {
    refuse("{} does not give one value for each channel of {}", to_string(vector.shape()),
           to_string(x.shape()));
  }
  return append_axes(cast(vector, x.dtype()), x.rank() - 2);
}

Value affine(const Value& x, const std::optional<Value>& scale, const std::optional<Value>& bias) {
  const Builder::OneOperator scope(Builder::of(x));
  const auto fitted = [&](const Value& parameter) {
    return broadcast_to(cast(parameter, x.dtype()), x.shape());
  };
  const Value product = scale ? x * fitted(*scale) : x;
  return bias ? product + fitted(*bias) : product;
}

Value channel_affine(const Value& x, const std::optional<Value>& scale,
                     const std::optional<Value>& bias) {
  const auto column = [&](const std::optional<Value>& vector) {
    return vector ? std::optional(per_channel(x, *vector)) : std::nullopt;
  };
  const std::optional<Value> scales = column(scale);
  return affine(x, scales, column(bias));
}

Normalized normalized(const Value& x, const std::vector<int>& axes, double epsilon) {
  // The first mean has a rounding error, which a small epsilon would magnify to about 1 in a
  // constant row. The sweep that finds the variance also measures that error, to subtract it.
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

Normalized group_normalized(const Value& x, const Index& groups, double epsilon) {
  const Value runs = grouped(x, 1, groups);
  Normalized norm = normalized(runs, axis_range(2, runs.rank()), epsilon);
  norm.result = reshape(norm.result, x.shape());
  return norm;
}

Normalized batch_normalized(const Value& x, double epsilon) {
  std::vector<int> axes = axis_range(2, x.rank());
  axes.insert(axes.begin(), 0);
  return normalized(x, axes, epsilon);
}

Normalized folded_batch_norm(const Value& x, const Value& mean, const Value& variance,
                             const std::optional<Value>& scale, const std::optional<Value>& bias,
                             double epsilon) {
  const Builder::OneOperator scope(Builder::of(x));
  const Value wide = widen(x);
  const Value centre = per_channel(wide, mean);
  const Value spread = per_channel(wide, variance);
  const auto column = [&](const std::optional<Value>& vector, int fallback) {
    return vector ? Operand(per_channel(wide, *vector)) : fallback;
  };
  // The factor and the shift are per channel, so they fold to constants if the parameters are.
  const Value factor = column(scale, 1) / sqrt(spread + epsilon);
  const Value shift = column(bias, 0) - centre * factor;
  return {affine(wide, factor, shift), centre, spread, rsqrt(spread + epsilon)};
}

Value moving_average(const Value& stored, const Operand& kept, const Value& latest,
                     const Operand& taken) {
  const Value remembered = cast(stored, latest.dtype()) * kept;
  return narrow(remembered + reshape(latest, stored.shape()) * taken, stored.dtype());
}

Value local_response_norm(const Value& x, int64_t size, double alpha, double beta, double bias) {
  return rounded_once(x, [&](const Value& v) {
    const Value squares = swap_axes(v * v, 1, -1);
    const Value taps = windows(squares, {{size, v.dim(1), 1, 1, (size - 1) / 2, size / 2}}, 0);
    const Value energy = swap_axes(squeeze(mean(taps, {-2}), {-2}), 1, -1);
    return v / pow(bias + alpha * energy, beta);
  });
}

}  // namespace braze
