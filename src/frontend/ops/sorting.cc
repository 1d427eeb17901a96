// An element's rank is the number of elements that precede it, which takes n * n comparisons for a
// row of n. So a long row is first cut into blocks: its top k elements all lie within the k blocks
// that have the best leading elements.

#include "frontend/ops/sorting.h"

#include <algorithm>
#include <cmath>

#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// The length to plan for when a row's length has no upper bound.
constexpr int64_t kLongRow = 1 << 16;
constexpr int64_t kShortestBlock = 4;
/// Up to this length, comparing every pair is no slower than the extra kernels that blocks need.
constexpr int64_t kShortRow = 128;

/// Finds the positions of the first `count` elements, in sorted order, along the last axis.
class Selection {
 public:
  Selection(const Index& count, bool descending) : count_(count), descending_(descending) {}

  /// The chosen positions in each row. `length` estimates the rows' length, to size the blocks.
  [[nodiscard]] Value first(const Value& rows, int64_t length) const {
    const int64_t most = std::max<int64_t>(interval_of(count_).max, 1);
    if (length <= kShortRow || most >= length / (2 * kShortestBlock))
      return by_counting(rows, positions(rows, -1));
    const int64_t size = std::max<int64_t>(kShortestBlock, std::llround(std::sqrt(length)) / most);
    const Index blocks = max(ceil_div(rows.dim(-1), size), count_);
    const Value padded = pad(rows, -1, 0, blocks * size - rows.dim(-1), last_of_all(rows));
    const int last = rows.rank() - 1;
    const Value leaders = leader(reshape_axes(padded, last, last + 1, {blocks, size}));
    const Value chosen = unsqueeze(first(squeeze(leaders, {-1}), length / size), {-1});
    const Value places =
        reshape_axes(chosen * size + Builder::of(rows).iota(size), last, last + 2, {count_ * size});
    return by_counting(take_along_axis(padded, places, -1), places);
  }

 private:
  [[nodiscard]] Value precedes(const Value& a, const Value& b) const {
    const Value& low = descending_ ? b : a;
    const Value& high = descending_ ? a : b;
    return is_float(a.dtype()) ? ~(less_equal(high, low) | is_nan(low)) : less(low, high);
  }

  /// The first `count_` of `places`, when sorted by their `keys`.
  [[nodiscard]] Value by_counting(const Value& keys, const Value& places) const {
    const Value own = unsqueeze(keys, {-1});
    const Value other = unsqueeze(keys, {-2});
    const Value all = broadcast_to(places, keys.shape());
    const Value is_earlier = less(unsqueeze(all, {-2}), unsqueeze(all, {-1}));
    const Value is_ahead = where(is_earlier, ~precedes(own, other), precedes(other, own));

    const std::vector<int> axes = axis_range(0, keys.rank());
    std::vector<Subscript> ranks(axes.begin(), axes.end());
    ranks.back() = squeeze(reduce_sum(cast(is_ahead, DType::I32), {-1}), {-1});
    return slice(scatter(all, ranks, all), -1, 0, count_);
  }

  /// The value that comes first in each row.
  [[nodiscard]] Value leader(const Value& rows) const {
    if (descending_) return reduce_max(rows, {-1});
    if (!is_float(rows.dtype())) return reduce_min(rows, {-1});
    const Value least = reduce_min(where(is_nan(rows), kInfinity, rows), {-1});
    return where(reduce_min(is_nan(rows), {-1}), NAN, least);
  }

  /// A value that precedes no other.
  [[nodiscard]] Operand last_of_all(const Value& like) const {
    const DType dtype = like.dtype();
    if (is_float(dtype)) return descending_ ? -kInfinity : NAN;
    return descending_ ? lowest_integer(dtype) : highest_integer(dtype);
  }

  Index count_;
  bool descending_;
};

}  // namespace

Picked first_in_order(const Value& x, int axis, const Index& count, bool descending) {
  if (!Builder::of(x).facts().assume_at_most(count, x.dim(axis)))
    refuse("cannot take {} elements from an axis of {}", count, x.dim(axis));
  const Value rows = swap_axes(x.dtype() == DType::Bool ? cast(x, DType::U8) : widen(x), axis, -1);
  const int64_t longest = interval_of(x.dim(axis)).max;
  const int64_t length = longest == Interval::kNoMax ? kLongRow : longest;
  const Value indices = swap_axes(Selection(count, descending).first(rows, length), axis, -1);
  return {take_along_axis(x, indices, axis), indices};
}

}  // namespace braze
