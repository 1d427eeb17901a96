#include "frontend/ops/activations.h"

#include <cmath>
#include <numbers>

#include "frontend/ops/arithmetic.h"
#include "frontend/ops/math.h"
#include "frontend/ops/rounding.h"

namespace braze {
namespace {

/// `x + amount`. An integer sum is truncated, and wraps.
Value shifted(const Value& x, double amount) {
  if (is_float(x.dtype())) return rounded_once(x, [&](const Value& v) { return v + amount; });
  // A whole amount is added as an integer, since float64 does not hold every int64.
  const bool is_whole = amount == std::trunc(amount);
  const Value sum = cast(x, is_whole ? DType::I64 : DType::F64) + amount;
  return cast(cast(sum, DType::I64), x.dtype());
}

}  // namespace

Value relu(const Value& x) {
  // The gradient reads the result and not `x`, since the next layer saves the result anyway.
  const auto rule = [](const Backward& at) {
    return Gradients{where(greater(at.result, 0), at.seed, 0)};
  };
  return with_derivative(maximum(x, 0), {x}, rule, Reach::Element);
}

Value leaky_relu(const Value& x, const Operand& slope, Side at_zero) {
  if (at_zero == Side::Left) return where(greater(x, 0), x, x * slope);
  return where(less(x, 0), x * slope, x);
}

Value thresholded_relu(const Value& x, double threshold, double otherwise) {
  return where(greater(widen(x), threshold), x, otherwise);
}

Value elu(const Value& x, const Operand& alpha, const Operand& scale, const Operand& input_scale) {
  return rounded_once(x, [&](const Value& v) {
    return scaled(where(less_equal(v, 0), alpha * expm1(scaled(v, input_scale)), v), scale);
  });
}

Value celu(const Value& x, double alpha) {
  return rounded_once(
      x, [&](const Value& v) { return where(less(v, 0), alpha * expm1(v / alpha), v); });
}

Value hard_tanh(const Value& x, double low, double high) {
  return rounded_once(x, [&](const Value& v) {
    return where(less_equal(v, low), low, where(greater_equal(v, high), high, v));
  });
}

Value hard_sigmoid(const Value& x, double slope, double offset) {
  return rounded_once(x, [&](const Value& v) { return clamp(v * slope + offset, 0, 1); });
}

Value hard_swish(const Value& x) {
  const auto slope = [](const Value& v, const Value&) {
    return where(less_equal(v, -3), 0, where(greater_equal(v, 3), 1, v / 3 + 0.5));
  };
  return rounded_once(
      x, [&](const Value& v) { return with_slope(v * hard_sigmoid(v, 1.0 / 6, 0.5), v, slope); });
}

Value softsign(const Value& x) {
  return rounded_once(x, [](const Value& v) { return v / (1 + abs(v)); });
}

Value scaled_tanh(const Value& x, double outer, double inner) {
  return rounded_once(x, [&](const Value& v) { return outer * tanh(inner * v); });
}

Value silu(const Value& x) { return swish(x, 1); }

Value gelu(const Value& x) {
  return rounded_once(
      x, [](const Value& v) { return v * 0.5 * (1 + erf(v * (1 / std::numbers::sqrt2))); });
}

Value gelu_tanh(const Value& x) {
  static const double kScale = 2 * std::sqrt(2 / std::numbers::pi);
  static const double kCubic = kScale * 0.044715;
  // (1 + tanh(u)) / 2 is sigmoid(2 * u), which keeps its digits where the sum would cancel.
  static constexpr auto kGate = [](const Value& v) {
    return sigmoid(v * (kScale + kCubic * (v * v)));
  };
  const auto slope = [](const Value& v, const Value&) {
    const Value gate = kGate(v);
    const Value bell = gate * (1 - gate);
    // Where the sigmoid has saturated, the cubic term may have overflowed, and 0 * inf is NaN.
    return gate + where(equal(bell, 0), 0, bell * v * (kScale + 3 * kCubic * (v * v)));
  };
  return rounded_once(x, [&](const Value& v) { return with_slope(v * kGate(v), v, slope); });
}

Value softplus(const Value& x) {
  return rounded_once(x, [](const Value& v) {
    const Value y = relu(v) + log1p(exp(-abs(v)));
    return with_slope(y, v, [](const Value& at, const Value&) { return sigmoid(at); });
  });
}

Value scaled_softplus(const Value& x, double beta, double threshold) {
  return rounded_once(x, [&](const Value& v) {
    const Value steep = scaled(v, beta);
    const Value curved = softplus(steep) / beta;
    return threshold == kInfinity ? curved : where(greater(steep, threshold), v, curved);
  });
}

Value log_sigmoid(const Value& x) {
  return rounded_once(x, [](const Value& v) { return -softplus(-v); });
}

Value mish(const Value& x, double threshold) {
  return rounded_once(x,
                      [&](const Value& v) { return v * tanh(scaled_softplus(v, 1, threshold)); });
}

Value swish(const Value& x, double alpha) {
  return rounded_once(x, [&](const Value& v) { return v * sigmoid(scaled(v, alpha)); });
}

Value swiglu(const Value& gate, const Value& x, double alpha) {
  return rounded_once(gate, [&](const Value& v) { return swish(v, alpha) * widen(x); });
}

Value shrink(const Value& x, double threshold, double bias) {
  const Value real = is_float(x.dtype()) ? widen(x) : cast(x, DType::F64);
  const Value unless_low = where(greater(real, threshold), shifted(x, -bias), 0);
  return where(less(real, -threshold), shifted(x, bias), unless_low);
}

Value hard_shrink(const Value& x, double threshold) {
  return where(less(abs(widen(x)), threshold), 0, x);
}

Value soft_shrink(const Value& x, double threshold) {
  return rounded_once(x, [&](const Value& v) {
    return where(less_equal(abs(v), threshold), 0, v - sign(v) * threshold);
  });
}

Value tanh_shrink(const Value& x) {
  return rounded_once(x, [](const Value& v) { return v - tanh(v); });
}

}  // namespace braze
