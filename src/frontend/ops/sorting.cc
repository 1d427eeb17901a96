// Elements of every dtype become unsigned keys that sort the same way, so one primitive sorts them
// all. To select a few elements of a long row, the row is first cut into blocks: its first k
// elements all lie within the k blocks that have the least keys.

#include "frontend/ops/sorting.h"

#include <algorithm>
#include <cmath>

#include "frontend/builder/private_primitives.h"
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
/// A longer block is a multiple of this, so that it is whole vectors.
constexpr int64_t kWholeBlock = 16;
/// Up to this length, sorting the whole row is no slower than the extra kernels that blocks need.
constexpr int64_t kShortRow = 64;

/// Up to this many elements are selected one by one.
constexpr int64_t kMostRounds = 8;
constexpr int64_t kPlaces = int64_t{1} << 32;

/// Unsigned keys that rise as `x` does. Both zeros have one key, and every NaN has the greatest.
Value keys_of(const Value& x) {
  const bool is_wide = size_of(x.dtype()) == 8;
  const DType integer = is_wide ? DType::I64 : DType::I32;
  const DType key = is_wide ? DType::U64 : DType::U32;
  if (!is_float(x.dtype()) && !is_signed(x.dtype())) return cast(x, key);
  Value ordered = is_float(x.dtype()) ? bits_of(abs(x)) : cast(x, integer);
  if (is_float(x.dtype()))
    ordered =
        where(is_nan(x), highest_integer(integer), where(less(bits_of(x), 0), -ordered, ordered));
  return cast(ordered ^ lowest_integer(integer), key);
}

Value all_in_order(const Value& keys) { return cast(sorted_places(keys), DType::I64); }

/// Finds one element in each pass over a row. With its position as the low half of its key, every
/// element is distinct. Less the last one found, and one more, those found so far wrap around to
/// become the greatest.
Value least_by_rounds(const Value& keys, int64_t count) {
  const Value distinct =
      cast(keys, DType::U64) * kPlaces | cast(positions(keys, keys.rank() - 1), DType::U64);
  std::vector<Value> found = {reduce_min(distinct, {-1})};
  while (std::ssize(found) < count) {
    const Value next = found.back() + 1;
    found.push_back(reduce_min(distinct - next, {-1}) + next);
  }
  return cast(concat(found, -1) & (kPlaces - 1), DType::I64);
}

/// The positions of the `count` least keys of each row, in order. `length` estimates the rows'
/// length, to size the blocks.
Value least(const Value& keys, const Index& count, int64_t length) {
  if (const int64_t few = count.constant().value_or(0);
      few > 0 && few <= kMostRounds && keys.dtype() == DType::U32 &&
      Builder::of(keys).facts().assume_at_most(keys.dim(-1), kPlaces))
    return least_by_rounds(keys, few);
  const int64_t most = std::max<int64_t>(interval_of(count).max, 1);
  if (length <= kShortRow || most >= length / (3 * kShortestBlock))
    return slice(all_in_order(keys), -1, 0, count);
  int64_t size = std::max<int64_t>(kShortestBlock, std::llround(std::sqrt(length / most)));
  if (size > kWholeBlock / 2) size = (size + kWholeBlock / 2) / kWholeBlock * kWholeBlock;

  const int last = keys.rank() - 1;
  const Index blocks = max(ceil_div(keys.dim(-1), size), count);
  const Value greatest = ~Builder::of(keys).integer_scalar(keys.dtype(), 0);
  const Value cut = reshape_axes(pad(keys, -1, 0, blocks * size - keys.dim(-1), greatest), last,
                                 last + 1, {blocks, size});
  Value chosen = least(squeeze(reduce_min(cut, {-1}), {-1}), count, length / size);
  // The candidates have to keep their order in the row, which settles ties.
  chosen = take_along_axis(chosen, all_in_order(cast(chosen, DType::U32)), -1);
  Shape shape = chosen.shape();
  shape.push_back(size);
  const Value candidates = take_along_axis(cut, broadcast_to(unsqueeze(chosen, {-1}), shape), last);
  const Value found = least(merge_axes(candidates, last, last + 2), count, most * size);
  return take_along_axis(chosen, found / size, -1) * size + found % size;
}

}  // namespace

Picked first_in_order(const Value& x, int axis, const Index& count, bool descending) {
  if (!Builder::of(x).facts().assume_at_most(count, x.dim(axis)))
    refuse("cannot take {} elements from an axis of {}", count, x.dim(axis));
  const Value keys = keys_of(swap_axes(widen(x), axis, -1));
  const int64_t longest = interval_of(x.dim(axis)).max;
  const int64_t length = longest >= UINT32_MAX ? kLongRow : longest;
  const Value indices = swap_axes(least(descending ? ~keys : keys, count, length), axis, -1);
  return {take_along_axis(x, indices, axis), indices};
}

}  // namespace braze
