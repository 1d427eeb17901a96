#include <cmath>
#include <numbers>

#include <algorithm>

#include "braze/grad.h"
#include "frontend/composites.h"

namespace braze {

Value not_equal(const Operand& a, const Operand& b) { return ~equal(a, b); }
Value greater(const Operand& a, const Operand& b) { return less(b, a); }
Value greater_equal(const Operand& a, const Operand& b) { return less_equal(b, a); }
Value is_nan(const Value& x) { return not_equal(x, x); }

Value clamp(const Value& x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}

Value sign(const Value& x) {
  if (is_unsigned(x.dtype())) return minimum(x, 1);
  const Value unless_negative = where(greater(x, 0), 1, stop_gradient(x));
  return where(less(x, 0), -1, unless_negative);
}

Value is_negative(const Value& x) {
  if (!is_float(x.dtype())) return less(x, 0);
  Builder& builder = Builder::of(x);
  const Value bits = builder.add({.op = Op::Bitcast,
                                  .dtype = x.dtype() == DType::F64 ? DType::I64 : DType::I32,
                                  .shape = x.shape(),
                                  .operands = {builder.id(widen(x))}});
  return less(bits, 0);
}

Value copy_sign(const Value& magnitude, const Value& sign) {
  const Value positive = abs(magnitude), negative = -positive;
  return where(is_negative(sign), negative, positive);
}

Value is_infinite(const Value& x) { return equal(abs(x), kInfinity); }

Value size_divisor(const Value& a, const Value& b) {
  Builder& builder = Builder::of(a);
  const auto dividends = builder.contents(a);
  const auto divisors = builder.contents(b);
  if (!dividends || !divisors || divisors->size() != 1) return b;
  const Index& divisor = divisors->front();
  // What cancels, as in `batch*seq / batch`, is right even at 0.
  const auto cancels = [&](const Index& dividend) {
    return divide_exactly(dividend, divisor).has_value();
  };
  if (interval_of(divisor).min != 0 || std::ranges::all_of(*dividends, cancels) ||
      !builder.facts().assume_at_most(1, divisor)) {
    return b;
  }
  return cast(builder.sizes({max(divisor, 1)}, b.shape()), b.dtype());
}

Value floor_mod(const Value& a, const Value& b) {
  // The index algebra has this very remainder, so that sizes stay sizes whatever their sign.
  Builder& builder = Builder::of(a);
  auto dividends = builder.contents(a);
  const auto divisors = builder.contents(b);
  if (dividends && divisors && divisors->size() == 1 && prove_at_most(1, divisors->front()) &&
      a.dtype() == DType::I64 && b.dtype() == DType::I64) {
    for (Index& dividend : *dividends) dividend = dividend % divisors->front();
    return builder.sizes(*dividends, broadcast_shapes(builder, a.shape(), b.shape()));
  }

  Value remainder = a % b;
  if (is_unsigned(a.dtype())) return remainder;
  const Value signs_differ = less(remainder, 0) ^ less(b, 0);
  return where(signs_differ & not_equal(remainder, 0), remainder + b, remainder);
}

Value rsqrt(const Value& x) {
  return rounded_once(x, [](const Value& v) {
    return with_slope(1 / sqrt(v), v,
                      [](const Value&, const Value& y) { return -0.5 * y * y * y; });
  });
}

Value log1p(const Value& x) {
  return rounded_once(x, [](const Value& v) {
    // `kept` is the part of v that survives the addition; v / kept restores the rest.
    const Value sum = 1 + v;
    const Value kept = sum - 1;
    const Value y = where(equal(kept, 0) | equal(v, kInfinity), v, log(sum) * (v / kept));
    return with_slope(y, v, [](const Value& at, const Value&) { return 1 / (1 + at); });
  });
}

Value expm1(const Value& x) {
  return rounded_once(x, [](const Value& v) {
    // exp(v) = (1 + t) / (1 - t), and subtracting 1 from that cancels nothing.
    const Value t = tanh(v * 0.5);
    const Value y = where(less(v, 1), 2 * t / (1 - t), exp(v) - 1);
    return with_slope(y, v, [](const Value& at, const Value&) { return exp(at); });
  });
}

Value tan(const Value& x) {
  return rounded_once(x, [](const Value& v) { return sin(v) / cos(v); });
}

Value sinh(const Value& x) {
  return rounded_once(x, [](const Value& v) {
    return with_slope(tanh(v) * cosh(v), v, [](const Value& at, const Value&) { return cosh(at); });
  });
}

Value cosh(const Value& x) {
  return rounded_once(x, [](const Value& v) {
    // exp(|v|) itself overflows before its half does.
    const Value root = exp(abs(v) * 0.5);
    const Value half = root * 0.5 * root;
    const Value y = half + 0.25 / half;
    return with_slope(y, v, [](const Value& at, const Value&) { return sinh(at); });
  });
}

Value relu(const Value& x) {
  // From the result, which a next layer keeps in any case.
  const auto rule = [](const Backward& at) {
    return Gradients{where(greater(at.result, 0), at.seed, 0)};
  };
  return with_derivative(maximum(x, 0), {x}, rule, Reach::Element);
}

Value leaky_relu(const Value& x, const Operand& slope) { return where(less(x, 0), x * slope, x); }

Value elu(const Value& x, double alpha) {
  return rounded_once(x,
                      [&](const Value& v) { return where(less_equal(v, 0), alpha * expm1(v), v); });
}

Value hard_sigmoid(const Value& x, double slope, double offset) {
  return rounded_once(x, [&](const Value& v) { return clamp(v * slope + offset, 0, 1); });
}

Value silu(const Value& x) {
  return rounded_once(x, [](const Value& v) { return v * sigmoid(v); });
}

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
    // Where the gate is shut or wide open, the cube may have overflowed.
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

}  // namespace braze
