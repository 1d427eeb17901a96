#include "frontend/ops/math.h"

#include <cmath>

#include "frontend/ops/rounding.h"

namespace braze {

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

Value logarithm(const Value& x, double base) {
  const auto rule = [base](const Backward& at) {
    return Gradients{at.seed / (at.operands[0] * std::log(base))};
  };
  return rounded_once(x, [&](const Value& v) {
    const Value y = log(v) / std::log(base);
    const Value whole = round(y);
    return with_derivative(where(equal(pow(base, whole), v), whole, y), {v}, rule, Reach::Element);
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

}  // namespace braze
