#include "frontend/ops/positions.h"

#include <algorithm>
#include <numeric>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/movement.h"
#include "ir/diagnostics.h"

namespace braze {

std::vector<int> axis_range(int first, int last) {
  std::vector<int> axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<int> normalize_axes(const std::vector<int>& axes, int rank) {
  std::vector<int> result;
  for (int given : axes) {
    const int axis = normalize_axis(given, rank);
    if (std::ranges::count(result, axis) != 0) refuse("axis {} is named twice", axis);
    result.push_back(axis);
  }
  return result;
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
