#include "frontend/norms.h"

#include "frontend/composites.h"

namespace braze {
namespace {

Value root_of_sum(const Value& x, double order, const std::vector<int>& axes) {
  if (order == 2) return sqrt(reduce_sum(x * x, axes));
  return pow(reduce_sum(pow(abs(x), order), axes), 1 / order);
}

Gradient norm_gradient(const Backward& at, double order) {
  const Value& x = at.operands[0];
  // No infinity is made at a kink, where it would spoil a second derivative.
  const Value is_zero = equal(at.result, 0);
  const Value norm = where(is_zero, 1, at.result);
  if (order == 2) return x * where(is_zero, 0, at.seed / norm);
  const Value is_smooth = not_equal(x, 0) & ~is_zero;
  const Value share = where(is_smooth, abs(x) / norm, 1);
  return {at.seed * sign(x) * pow(share, order - 1), is_smooth};
}

}  // namespace

Value p_norm(const Value& x, double order, const std::vector<int>& axes) {
  if (order == 1) return reduce_sum(abs(x), axes);
  const auto rule = [order](const Backward& at) { return Gradients{norm_gradient(at, order)}; };
  return rounded_once(
      x, [&](const Value& v) { return with_derivative(root_of_sum(v, order, axes), {v}, rule); });
}

}  // namespace braze
