#include "frontend/ops/log_scan.h"

#include "frontend/ops/arithmetic.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/math.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

Value log_add_exp(const Value& a, const Value& b) {
  const Value peak = maximum(a, b);
  return where(is_infinite(peak), peak, peak + log1p(exp(minimum(a, b) - peak)));
}

/// For each row of `x`, the total up to and including it.
Value totals_of(const Value& x) {
  const auto add = [](const std::vector<Value>& total, const std::vector<Value>& rows) {
    const Value next = log_add_exp(total[0], rows[0]);
    return Iteration{{next}, {next}};
  };
  return loop_over(Builder::of(x), x.dim(0), {filled(x, sizes_from(x, 1), -kInfinity)}, {x},
                   add)[1];
}

/// Along the first axis. One shift cannot serve every prefix, so this is a loop, not a scan.
Value running_totals(const Value& x) {
  constexpr int64_t kBlock = 16;
  const Index length = x.dim(0);
  if (prove_at_most(length, 4 * kBlock)) return totals_of(x);
  // All the blocks advance together, so that even a lone row fills vectors.
  const Index blocks = ceil_div(length, kBlock);
  const Value whole = reshape_axes(pad(x, 0, 0, blocks * kBlock - length), 0, 1, {blocks, kBlock});
  const Value within = swap_axes(totals_of(swap_axes(whole, 0, 1)), 0, 1);
  const Value before = pad(totals_of(at_position(within, 1, kBlock - 1)), 0, 1, -1, -kInfinity);
  return slice(merge_axes(log_add_exp(unsqueeze(before, {1}), within), 0, 2), 0, 0, length);
}

}  // namespace

Value running_log_sum_exp(const Value& x, int axis) {
  if (!is_float(x.dtype())) refuse("it takes floats, not {}", type_of(x));
  axis = normalize_axis(axis, x.rank());
  return rounded_once(
      x, [&](const Value& v) { return move_axis(running_totals(move_axis(v, axis, 0)), 0, axis); });
}

}  // namespace braze
