#include "frontend/ops/reductions.h"

#include <cmath>
#include <limits>

#include "braze/grad.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// The position along `axis` at which `x` equals `extreme`. A NaN extreme matches any NaN.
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

Value root_of_sum(const Value& x, double order, const std::vector<int>& axes) {
  if (order == 2) return sqrt(reduce_sum(x * x, axes));
  return pow(reduce_sum(pow(abs(x), order), axes), 1 / order);
}

Gradient norm_gradient(const Backward& at, double order) {
  const Value& x = at.operands[0];
  // Never divide by a zero norm: the infinity would spoil a second derivative, even if masked.
  const Value is_zero = equal(at.result, 0);
  const Value norm = where(is_zero, 1, at.result);
  if (order == 2) return x * where(is_zero, 0, at.seed / norm);
  const Value is_smooth = not_equal(x, 0) & ~is_zero;
  const Value share = where(is_smooth, abs(x) / norm, 1);
  return {at.seed * sign(x) * pow(share, order - 1), is_smooth};
}

/// The extreme element. Equal extremes do not share the gradient: each gets all of it.
Value extreme(const Value& x, const std::vector<int>& axes, bool is_greatest) {
  const auto rule = [](const Backward& at) {
    return Gradients{where(equal(at.operands[0], at.result), at.seed, 0)};
  };
  return with_derivative(is_greatest ? reduce_max(x, axes) : reduce_min(x, axes), {x}, rule);
}

Value scan_in_order(const Value& x, int axis, const ScanOrder& order,
                    Value (*scan)(const Value&, int), int identity) {
  const auto oriented = [&](const Value& v) { return order.is_reversed ? reversed(v, axis) : v; };
  Value terms = oriented(x);
  if (order.is_exclusive) terms = slice(pad(terms, axis, 1, 0, identity), axis, 0, x.dim(axis));
  return oriented(scan(terms, axis));
}

}  // namespace

Value total(const Value& x) { return reshape(reduce_sum(x, axis_range(0, x.rank())), {}); }

Value mean(const Value& x, const std::vector<int>& axes) {
  Index count = 1;
  for (int axis : normalize_axes(axes, x.rank())) count = count * x.dim(axis);
  // The sum stays within the caller's operator, if any, so it may share a rounding with its terms.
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

Value argmax(const Value& x, int axis) { return position_of_max(x, axis, Tie::First); }
Value argmin(const Value& x, int axis) { return position_of_min(x, axis, Tie::First); }

Value position_of_max(const Value& x, int axis, Tie tie) {
  return position_of(x, reduce_max(x, {axis}), axis, tie);
}

Value position_of_min(const Value& x, int axis, Tie tie) {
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

Value p_norm(const Value& x, double order, const std::vector<int>& axes) {
  if (order == 1) return reduce_sum(abs(x), axes);
  const auto rule = [order](const Backward& at) { return Gradients{norm_gradient(at, order)}; };
  return rounded_once(
      x, [&](const Value& v) { return with_derivative(root_of_sum(v, order, axes), {v}, rule); });
}

Value vector_norm(const Value& x, double order, const std::vector<int>& axes) {
  if (order == 0) return reduce_sum(cast(not_equal(x, 0), x.dtype()), axes);
  return std::isinf(order) ? extreme(abs(x), axes, order > 0) : p_norm(x, order, axes);
}

Value place_of_peak(const Value& x, const Value& peak, const Value& places,
                    const std::vector<int>& axes, Tie nan) {
  constexpr int64_t kNowhere = std::numeric_limits<int64_t>::max();
  if (nan == Tie::First)
    return reduce_min(where(equal(x, peak) | is_nan(x), places, kNowhere), axes);
  // One minimum serves both cases. A NaN's place is complemented, which makes it negative, so it
  // beats every number's place, and the last NaN beats the others.
  const Value least =
      reduce_min(where(is_nan(x), ~places, where(equal(x, peak), places, kNowhere)), axes);
  return maximum(least, ~least);
}

Value first_maximum(const Value& x, const std::vector<int>& axes) {
  const auto rule = [axes](const Backward& at) {
    const Value& all = at.operands[0];
    Value place = size_scalar(all, 0);
    for (const int axis : axes)
      place = place * size_scalar(all, all.dim(axis)) + positions(all, axis);
    const Value first = place_of_peak(all, at.result, place, axes);
    return Gradients{where(equal(place, first), at.seed, 0)};
  };
  return with_derivative(reduce_max(x, axes), {x}, rule);
}

Value running_sum(const Value& x, int axis, const ScanOrder& order) {
  return scan_in_order(x, axis, order, cumulative_sum, 0);
}

Value running_product(const Value& x, int axis, const ScanOrder& order) {
  return scan_in_order(x, axis, order, cumulative_prod, 1);
}

}  // namespace braze
