#include "frontend/ops/positions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/movement.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze {

std::vector<int> axis_range(int first, int last) {
  std::vector<int> axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape sizes_from(const Value& x, int first) {
  const Shape shape = x.shape();
  return {shape.begin() + first, shape.end()};
}

Index from_front(const Index& index, const Index& size) {
  if (prove_nonnegative(index)) return index;
  if (prove_at_most(index, -1)) return index + size;
  const Index is_negative = min(max(-index, 0), 1);
  return index + size * is_negative;
}

Index range_length(const Value& like, const Index& start, const Index& stop, const Index& step) {
  if (prove_at_most(step, -1)) return ceil_div(max(start - stop, 0), -step);
  if (!Builder::of(like).facts().assume_at_most(1, step)) refuse("the step cannot be 0");
  return ceil_div(max(stop - start, 0), step);
}

Index real_range_length(double distance, double step) {
  const double length = std::ceil(distance / step);
  // A double holds every whole number up to 2^53.
  if (!(std::abs(length) <= 0x1p53)) refuse("the range has no end");
  return static_cast<int64_t>(std::max(length, 0.0));
}

Index computed_range_length(const Value& start, const Value& stop, const Value& step) {
  const DType wide = is_float(start.dtype()) ? arithmetic_type(start.dtype()) : DType::I64;
  const Value distance = cast(stop, wide) - cast(start, wide);
  return truncated_size(maximum(ceil(cast(distance, DType::F64) / cast(step, DType::F64)), 0));
}

Index truncated_size(const Value& x) {
  // A float beyond the range of int64 has no defined cast.
  constexpr double kAbsurd = 0x1p62;
  const Value wide = cast(x, DType::F64);
  return size_from(cast(where(less(wide, kAbsurd), maximum(wide, -kAbsurd), kAbsurd), DType::I64));
}

Value linspace(const Value& first, const Value& last, const Index& count) {
  const Value start = cast(first, DType::F64);
  if (count == 1) return reshape(start, {1});
  const Value stop = cast(last, DType::F64);
  const Value position = cast(Builder::of(first).iota(count), DType::F64);
  const Value steps = cast(size_scalar(first, max(count - 1, 1)), DType::F64);
  const Value step = (stop - start) / steps;
  return where(less(2 * position, steps), start + step * position,
               stop - step * (steps - position));
}

Value size_scalar(const Value& like, const Index& size) {
  return Builder::of(like).sizes({size}, {});
}

Value arange(const Model& model, const Dim& length) { return Builder::of(model).iota(length); }

Value positions(const Value& x, int axis) {
  axis = normalize_axis(axis, x.rank());
  return append_axes(Builder::of(x).iota(x.dim(axis)), x.rank() - axis - 1);
}

Index exact_quotient(const Value& like, const Index& size, const Index& divisor) {
  if (divisor != 0) {
    if (const auto quotient = divide_exactly(size, divisor)) return *quotient;
  }
  SizeFacts& facts = Builder::of(like).facts();
  const std::string what = fmt::format("{} to be a multiple of {}", size, divisor);
  if (!facts.assume(divisor - 1, what) || !facts.assume(-(size % divisor), what)) {
    refuse("{} is not a multiple of {}", size, divisor);
  }
  return size / divisor;
}

}  // namespace braze
